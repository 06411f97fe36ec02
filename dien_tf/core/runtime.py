"""Starts TensorFlow quietly, and restates its errors. Importing this does not load it."""

import contextlib
import importlib
import os
import sys
from collections.abc import Iterator

from dien_tf.errors import DienError

_QUIET = "3"  # the log level that shows only fatal errors


@contextlib.contextmanager
def using_tensorflow() -> Iterator[None]:
    """Restates TensorFlow's errors about the machine, which come with pages of context."""
    start_tensorflow()
    from tensorflow import errors

    causes = {
        errors.ResourceExhaustedError: "out of disk space or memory",
        errors.PermissionDeniedError: "permission denied",
        errors.UnauthenticatedError: "the storage refused the credentials",
        errors.NotFoundError: "not found",
        **dict.fromkeys(
            [errors.UnavailableError, errors.AbortedError, errors.CancelledError],
            "a worker stopped, or storage is out of reach; start every worker again to resume",
        ),
    }
    try:
        yield
    except tuple(causes) as error:
        last_paragraph = error.message.rpartition("\n\n")[2] or error.message
        detail = " ".join(last_paragraph.split())[:300]
        raise DienError(f"{causes[type(error)]}: {detail}") from error


def start_tensorflow() -> None:
    """Imports TensorFlow quietly, unless TF_CPP_MIN_LOG_LEVEL asks for its messages."""
    if "tensorflow" in sys.modules:
        return
    if os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", _QUIET) != _QUIET:
        return
    # Some lines are written before TensorFlow reads its own log level.
    stderr = os.dup(2)
    try:
        with open(os.devnull, "wb") as nowhere:
            os.dup2(nowhere.fileno(), 2)
        importlib.import_module("tensorflow").get_logger().setLevel("ERROR")
    finally:
        os.dup2(stderr, 2)
        os.close(stderr)
