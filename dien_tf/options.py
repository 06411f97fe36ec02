"""Groups of checked options. A field holds its own help, so flags and keywords share it."""

import dataclasses
import datetime
import difflib
import math
import numbers
import os
import types
import typing
from collections.abc import Iterable, Mapping
from typing import Any, TypeVar

from dien_tf.errors import InvalidOption, check_choice

T = TypeVar("T", bound="Options")
REQUIRED: Any = object()


def option(
    default: Any,
    help: str,
    choices: tuple[str, ...] = (),
    low: float = -math.inf,
    high: float = math.inf,
) -> Any:
    metadata = {"help": help, "choices": choices, "low": low, "high": high}
    return dataclasses.field(default=default, metadata=metadata)


def value_type(field: dataclasses.Field[Any]) -> Any:
    """int for `int | None`, tuple for `tuple[int, ...]`."""
    if isinstance(field.type, types.UnionType):
        return typing.get_args(field.type)[0]
    return typing.get_origin(field.type) or field.type


@dataclasses.dataclass(frozen=True)
class Options:
    """Checks each field against its type, choices and bounds."""

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            value = getattr(self, field.name)
            if value is REQUIRED:
                raise InvalidOption(f"{field.name} must be given")
            if value is not None:
                object.__setattr__(self, field.name, _checked(field, value))

    @classmethod
    def take(cls: type[T], options: dict[str, Any]) -> T:
        """Builds one from the entries that name its fields, and removes them from `options`."""
        names = [field.name for field in dataclasses.fields(cls) if field.name in options]
        given = {name: options.pop(name) for name in names}
        return cls(**{name: value for name, value in given.items() if value is not None})

    @classmethod
    def of(cls: type[T], options: Mapping[str, Any]) -> T:
        """Builds one from all the entries."""
        group = cls.take(rest := dict(options))
        refuse_unknown(rest, vars(group))
        return group


def refuse_unknown(names: Iterable[str], known: Iterable[str]) -> None:
    for name in names:
        close = difflib.get_close_matches(name, known, n=1)
        hint = f"; did you mean {close[0]}?" if close else ""
        raise InvalidOption(f"there is no option {name}{hint}")


def _checked(field: dataclasses.Field[Any], value: Any) -> Any:
    kind, rules = value_type(field), field.metadata
    if kind is tuple and typing.get_args(field.type)[0] is str:
        if isinstance(value, Mapping):
            return tuple(f"{ours}={theirs or ''}" for ours, theirs in value.items())
        return tuple(value.split(",") if isinstance(value, str) else map(str, value))
    if kind is tuple:
        if not isinstance(value, list | tuple) or not all(str(part).isdecimal() for part in value):
            raise InvalidOption(f"{field.name} must be a list of whole numbers, not {value!r}")
        return tuple(_bounded(field, int(part)) for part in value)
    if isinstance(value, os.PathLike):
        value = os.fspath(value)
    if isinstance(value, str) and value.startswith("~/"):  # shells leave --flag=~/path alone
        value = os.path.expanduser(value)
    if kind is str and isinstance(value, datetime.date | numbers.Integral):
        value = str(value)
    if not isinstance(value, {int: numbers.Integral, float: numbers.Real}.get(kind, kind)):
        shown = repr(value) if isinstance(value, str | numbers.Number) else type(value).__name__
        raise InvalidOption(f"{field.name} must be of type {kind.__name__}, not {shown}")
    if rules["choices"]:
        check_choice(field.name, value, rules["choices"])
    return _bounded(field, kind(value)) if kind in (int, float) else value


def _bounded(field: dataclasses.Field[Any], value: float) -> float:
    low, high = field.metadata["low"], field.metadata["high"]
    if not (low <= value <= high and math.isfinite(value)):
        bounds = f"at least {low}" if high == math.inf else f"from {low} to {high}"
        raise InvalidOption(f"{field.name} must be {bounds}, not {value}")
    return value
