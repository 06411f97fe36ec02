"""Runs the partition function here, or on a Dask cluster that shares the cache folder."""

from collections.abc import Iterator
from pathlib import Path

from dien_tf.core.progress import progress_bar
from dien_tf.data.prepare.partition import Partitioner, Written
from dien_tf.errors import DienError


def run(partitioner: Partitioner, partitions: list[Path], scheduler: str | None) -> list[Written]:
    paths = [path.resolve() for path in partitions]
    results = _on_dask(partitioner, paths, scheduler) if scheduler else map(partitioner, paths)
    written = []
    with progress_bar("Writing shards", len(paths), "partition") as bar:
        for result in results:
            written.append(result)
            bar.update()
    return written


def _on_dask(partitioner: Partitioner, paths: list[Path], scheduler: str) -> Iterator[Written]:
    try:
        import distributed
    except ImportError as error:
        raise DienError("--scheduler needs Dask: pip install '.[dask]'") from error
    with distributed.Client(scheduler, set_as_default=False) as client:
        # Each worker gets one partitioner for all its tasks, so it reads the vocabularies once.
        shared = client.scatter(partitioner, broadcast=True, hash=False)
        tasks = [client.submit(Partitioner.__call__, shared, path, pure=False) for path in paths]
        try:
            yield from (task.result() for task in tasks)
        except FileNotFoundError as error:
            raise DienError(f"Dask's workers must see the cache folder: {error}") from error
