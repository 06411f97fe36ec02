"""Writes `dien_tf/__init__.pyi`, from which editors learn each call's options: `make stub`."""

import inspect
import subprocess
import sys
import textwrap
from collections.abc import Callable
from pathlib import Path

import dien_tf

PATH = Path(dien_tf.__file__).with_suffix(".pyi")

_HEADER = """\
# Written by `make stub` from api.py and config.py. Change those, not this file.

from collections.abc import Mapping, Sequence
from datetime import date
from os import PathLike
from pathlib import Path
from typing import Any, Literal

from pandas import DataFrame

from dien_tf import layers as layers
from dien_tf import metrics as metrics
from dien_tf import models as models
from dien_tf.data.store.manifest import Prepared
from dien_tf.errors import DienError as DienError
from dien_tf.reporting.explanation import Explanation
from dien_tf.reporting.tables import Table
from dien_tf.workflows.evaluate import Evaluation
from dien_tf.workflows.predict import Predictions
from dien_tf.workflows.runs import Run

__version__: str
"""


def source() -> str:
    public = [getattr(dien_tf, name) for name in dien_tf.__all__]
    definitions = [_definition(call) for call in public if inspect.isfunction(call)]
    return _formatted("\n".join([_HEADER, f"__all__ = {dien_tf.__all__}", *definitions]))


def _definition(call: Callable[..., object]) -> str:
    """The call's annotations must be text, in the names that the header imports."""
    signature = inspect.signature(call)
    parameters = []
    for parameter in signature.parameters.values():
        if parameter.kind is parameter.KEYWORD_ONLY and "*" not in parameters:
            parameters.append("*")
        text = f"{parameter.name}: {parameter.annotation}"
        if parameter.default is not parameter.empty:
            text += f" = {parameter.default!r}"
        parameters.append(text)
    docstring = textwrap.indent(f'r"""{inspect.getdoc(call)}\n"""', "    ")
    heading = f"def {call.__name__}({', '.join(parameters)}) -> {signature.return_annotation}:"
    return f"{heading}\n{docstring}\n"


def _formatted(text: str) -> str:
    command = [sys.executable, "-m", "ruff", "format", "--stdin-filename", str(PATH)]
    return subprocess.run(command, input=text, text=True, capture_output=True, check=True).stdout


if __name__ == "__main__":
    PATH.write_text(source())
