"""Notices a fork that left TensorFlow without its threads, for which it would wait for ever."""

import os
import sys

from dien_tf.errors import DienError

_lost_threads = False


def check_tensorflow_can_run() -> None:
    if _lost_threads:
        raise DienError(
            "TensorFlow cannot run in a process that was forked after it started; create the "
            "scorer or model only after the fork, with no use of TensorFlow before it, or start "
            'processes with multiprocessing\'s "spawn" method'
        )


def _note_fork() -> None:
    global _lost_threads
    # Importing TensorFlow is harmless. Its threads start with its context, on first use.
    module = sys.modules.get("tensorflow.python.eager.context")
    if module is not None and module.context_safe() is not None:
        _lost_threads = module.context_safe()._initialized


os.register_at_fork(after_in_child=_note_fork)
