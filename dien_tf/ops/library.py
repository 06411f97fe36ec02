"""Finds, or on first use compiles, the op library that matches this TensorFlow."""

import functools
import logging
from pathlib import Path
from typing import Any, NamedTuple

import filelock
import tensorflow as tf

from dien_tf.core import files
from dien_tf.ops import build

_log = logging.getLogger(__name__)


class Library(NamedTuple):
    ops: Any  # None if the library cannot be had
    reason: str


@functools.cache
def load() -> Library:
    """The ops and their CPU code."""
    return _load("cpu")


@functools.cache
def load_gpu() -> Library:
    """Adds the CUDA code to the ops of `load`."""
    return _load("gpu")


def locate(device: build.Device = "cpu") -> Path:
    name = build.library_name(device)
    installed = Path(__file__).with_name(name)
    if installed.exists():
        return installed
    cached = files.cache_home() / "ops" / name
    if not cached.exists():
        cached.parent.mkdir(parents=True, exist_ok=True)
        with filelock.FileLock(cached.with_suffix(".lock")):
            if not cached.exists():
                _log.warning(
                    "Compiling the fused %s ops for TensorFlow %s, once",
                    device.upper(),
                    tf.__version__,
                )
                with files.atomic(cached) as draft:
                    build.compile_library(draft, device)
    return cached


def _load(device: build.Device) -> Library:
    try:
        ops = tf.load_op_library(str(locate(device)))
    except (build.BuildError, OSError, tf.errors.OpError) as error:
        return Library(None, str(error))
    return Library(ops, f"built for TensorFlow {tf.__version__}")
