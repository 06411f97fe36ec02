"""The Deep Interest Evolution Network (arXiv:1809.03672) on TensorFlow, with fused ops.

Importing the package is quick: TensorFlow loads when something first needs it.
"""

import importlib
from types import ModuleType

from dien_tf.api import describe, evaluate, explain, export, load, predict, prepare, run, table
from dien_tf.errors import DienError
from dien_tf.version import __version__

__all__ = [
    "DienError",
    "__version__",
    "describe",
    "evaluate",
    "explain",
    "export",
    "load",
    "predict",
    "prepare",
    "run",
    "table",
]


def __getattr__(name: str) -> ModuleType:
    if name in ("layers", "metrics", "models"):
        return importlib.import_module(f"dien_tf.{name}")
    raise AttributeError(f"module 'dien_tf' has no attribute {name!r}")
