"""Shows the options of `config` as the keywords of a call that takes `**options`."""

import dataclasses
import inspect
import textwrap
import typing
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from dien_tf.options import REQUIRED, Options, value_type

Call = TypeVar("Call", bound=Callable[..., Any])

_TEXT_OR_PATH = "str | PathLike[str]"
_ROWS = f"{_TEXT_OR_PATH} | DataFrame"
_TIME = "str | int | date"
# In Python these options take more than their flags do.
_WIDER_TYPES = {
    "dataset": f"{_ROWS} | Mapping[str, Any]",
    "valid_files": _ROWS,
    "test_files": _ROWS,
    "input": _ROWS,
    "columns": "str | Sequence[str] | Mapping[str, str | None]",
    "start": _TIME,
    "end": _TIME,
    "valid_start": _TIME,
    "test_start": _TIME,
}
_DOCSTRING_WIDTH = 92


def shows_options(groups: Sequence[type[Options]]) -> Callable[[Call], Call]:
    """Gives a call the signature and the docstring that `help()` shows. It behaves as before.

    Editors read `__init__.pyi` instead, which `make stub` writes from these signatures.
    """
    fields = [field for group in groups for field in dataclasses.fields(group)]

    def decorate(call: Any) -> Any:
        parameters = [_parameter(field) for field in fields]
        call.__signature__ = inspect.signature(call).replace(parameters=parameters)
        arguments = "\n".join(_help(field) for field in fields)
        call.__doc__ = f"{inspect.getdoc(call)}\n\nArgs:\n{arguments}"
        return call

    return decorate


def _parameter(field: dataclasses.Field[Any]) -> inspect.Parameter:
    annotation = _accepted_type(field)
    parameter = inspect.Parameter(field.name, inspect.Parameter.KEYWORD_ONLY, annotation=annotation)
    if field.default is REQUIRED:
        return parameter
    # None stands for any option's default.
    return parameter.replace(default=field.default, annotation=f"{annotation} | None")


def _accepted_type(field: dataclasses.Field[Any]) -> str:
    """As source text, because naming pandas' DataFrame would mean importing pandas."""
    if field.name in _WIDER_TYPES:
        return _WIDER_TYPES[field.name]
    if choices := field.metadata["choices"]:
        return f"Literal[{', '.join(map(repr, choices))}]"
    kind = value_type(field)
    if kind is str:
        return _TEXT_OR_PATH
    if kind is tuple:
        element = typing.get_args(field.type)[0]
        return "str | Sequence[str | int]" if element is str else f"Sequence[{element.__name__}]"
    return str(kind.__name__)


def _help(field: dataclasses.Field[Any]) -> str:
    return textwrap.fill(
        f"{field.name}: {field.metadata['help']}",
        _DOCSTRING_WIDTH,
        initial_indent=" " * 4,
        subsequent_indent=" " * 8,
        break_on_hyphens=False,
    )
