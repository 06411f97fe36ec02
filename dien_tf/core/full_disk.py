"""One message for a full disk, whichever library was writing."""

import contextlib
import errno
import os
from collections.abc import Iterator
from pathlib import Path

from dien_tf.errors import DienError

# DuckDB, Arrow and TensorFlow each raise errors of their own, but all quote the system's words.
_REASONS = [os.strerror(code) for code in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)]


@contextlib.contextmanager
def explained(folder: Path) -> Iterator[None]:
    """Turns an error that a full disk caused inside the block into advice about `folder`."""
    try:
        yield
    except Exception as error:
        # One of our own errors may have blamed the file that was being read at the time.
        said = f"{error} {error.__cause__}"
        if reasons := [reason for reason in _REASONS if reason in said]:
            raise DienError(
                f"cannot write to {folder}: {reasons[0]}; make room there, or move the cache with "
                "--cache_dir or DIEN_CACHE_DIR"
            ) from error
        raise
