"""Starts a table's worker process. It is apart from `sweep`, whose imports load TensorFlow."""

import os
import threading
import time

from dien_tf.core import runtime

_SECONDS_BETWEEN_LOOKS = 0.5


def start(parent_id: int) -> None:
    threading.Thread(target=_end_with_parent, args=(parent_id,), daemon=True).start()
    runtime.start_tensorflow()


def _end_with_parent(parent_id: int) -> None:
    """A parent that is killed cannot stop its workers. They notice by getting another parent."""
    while os.getppid() == parent_id:
        time.sleep(_SECONDS_BETWEEN_LOOKS)
    os._exit(1)
