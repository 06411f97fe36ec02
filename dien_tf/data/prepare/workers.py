"""Runs the partitioner's stages here, or on a Dask cluster that shares the cache folder."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

from dien_tf.core.progress import progress_bar
from dien_tf.data.prepare.partition import Partitioner, Written
from dien_tf.errors import DienError

Stage = Callable[[Partitioner, int], Any]
Mapper = Callable[[Stage], Iterator[Any]]  # gives a stage's result for each partition


def run(partitioner: Partitioner, scheduler: str | None) -> list[Written]:
    stages: dict[str, Stage] = {"Writing shards": Partitioner.write_shards}
    if partitioner.counters:
        counting = {
            "Sorting events": Partitioner.ask_counters,
            "Counting": Partitioner.answer_counters,
        }
        stages = {**counting, **stages}
    with _on_dask(partitioner, scheduler) if scheduler else _here(partitioner) as each_partition:
        for title, stage in stages.items():
            results = []
            with progress_bar(title, len(partitioner.partitions), "partition") as bar:
                for result in each_partition(stage):
                    results.append(result)
                    bar.update()
    return results


@contextlib.contextmanager
def _here(partitioner: Partitioner) -> Iterator[Mapper]:
    places = range(len(partitioner.partitions))
    yield lambda stage: (stage(partitioner, place) for place in places)


@contextlib.contextmanager
def _on_dask(partitioner: Partitioner, scheduler: str) -> Iterator[Mapper]:
    try:
        import distributed
    except ImportError as error:
        raise DienError("--scheduler needs Dask: pip install '.[dask]'") from error
    with distributed.Client(scheduler, set_as_default=False) as client:
        # Each worker gets one partitioner for all its tasks, so it reads the vocabularies once.
        shared = client.scatter(partitioner, broadcast=True, hash=False)

        def each_partition(stage: Stage) -> Iterator[Any]:
            places = range(len(partitioner.partitions))
            tasks = [client.submit(stage, shared, place, pure=False) for place in places]
            return (task.result() for task in tasks)

        try:
            yield each_partition
        except FileNotFoundError as error:
            raise DienError(f"Dask's workers must see the cache folder: {error}") from error
