"""Where caches live, and how files appear whole or not at all."""

import contextlib
import os
import shutil
from collections.abc import Iterator
from pathlib import Path

import platformdirs


def cache_home() -> Path:
    return Path(os.environ.get("DIEN_CACHE_DIR") or platformdirs.user_cache_dir("dien-tf"))


def is_remote(address: str | None) -> bool:
    return "://" in (address or "")


def local_cache(cache_dir: str | None) -> Path:
    return Path(cache_dir) if cache_dir and not is_remote(cache_dir) else cache_home()


@contextlib.contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yields where to write a file or folder that becomes `path` if the block succeeds.

    The caller must be the only writer of `path`. What a killed writer left behind is removed.
    """
    staging = path.with_name(f".{path.name}.partial")
    shutil.rmtree(staging, ignore_errors=True)
    staging.mkdir(parents=True)
    try:
        draft = staging / path.name
        yield draft
        for written in filter(Path.is_file, staging.rglob("*")):
            with written.open("rb") as file:
                os.fsync(file.fileno())
        draft.replace(path)
    except OSError as error:
        error.filename = error.filename or str(path)
        raise
    finally:
        shutil.rmtree(staging, ignore_errors=True)
