"""Notices input that changes during a run. Its shards would be cached as those of other bytes."""

import contextlib
import hashlib
import json
import os
from collections.abc import Iterator
from pathlib import Path

import tensorflow as tf

from dien_tf.data.sources.base import Source
from dien_tf.errors import DienError

_INPUT_DIGEST = "input.sha256"


@contextlib.contextmanager
def reading(source: Source) -> Iterator[None]:
    """A change is named in place of any error from the block, which it has probably caused."""
    before = source.identity()
    try:
        yield
    except Exception:
        _check_unchanged(source, before)
        raise
    _check_unchanged(source, before)


def _check_unchanged(source: Source, before: object) -> None:
    try:
        unchanged = source.current_identity() == before
    except (OSError, DienError):  # a file is gone
        unchanged = False
    if not unchanged:
        raise DienError(
            f"{source.name} changed while it was being read; run again, on a copy if it is still "
            "being written"
        )


def record(source: Source, folder: Path) -> None:
    """Notes in a prepared folder which input it was made from."""
    (folder / _INPUT_DIGEST).write_text(_digest(source))


def check_same_input(source: Source, address: str) -> None:
    """`address` is a prepared folder, maybe remote, whose held-out rows are to be read again."""
    path = os.path.join(address, _INPUT_DIGEST)
    if not tf.io.gfile.exists(path):  # an earlier release prepared it
        return
    with tf.io.gfile.GFile(path) as file:
        recorded = file.read()
    if recorded != _digest(source):
        raise DienError(
            f"{source.name} changed since it was prepared for this run, and the refit needs the "
            "same rows; run again, on a copy if it is still being written"
        )


def _digest(source: Source) -> str:
    return hashlib.sha256(json.dumps(source.identity()).encode()).hexdigest()
