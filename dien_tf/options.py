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
    """Declares a field of an `Options` class, with its help and the values that it allows."""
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
        rest = dict(options)
        group = cls.take(rest)
        refuse_unknown(rest, vars(group))
        return group


def refuse_unknown(names: Iterable[str], known: Iterable[str]) -> None:
    """Raises if any `names` are left over, and suggests the `known` name closest to the first."""
    unknown = list(names)
    if not unknown:
        return
    close = difflib.get_close_matches(unknown[0], known, n=1)
    hint = f"; did you mean {close[0]}?" if close else ""
    raise InvalidOption(f"there is no option {unknown[0]}{hint}")


def _checked(field: dataclasses.Field[Any], value: Any) -> Any:
    """The value, converted to the field's type."""
    if value_type(field) is not tuple:
        return _single_value(field, value)
    if typing.get_args(field.type)[0] is str:
        return _texts(value)
    return _whole_numbers(field, value)


def _texts(value: Any) -> tuple[str, ...]:
    """Accepts a list, text with commas, or a mapping, whose entries become "key=value"."""
    if isinstance(value, Mapping):
        return tuple(f"{ours}={theirs or ''}" for ours, theirs in value.items())
    if isinstance(value, str):
        return tuple(value.split(","))
    return tuple(str(part) for part in value)


def _whole_numbers(field: dataclasses.Field[Any], value: Any) -> tuple[float, ...]:
    if not isinstance(value, list | tuple) or not all(str(part).isdecimal() for part in value):
        raise InvalidOption(f"{field.name} must be a list of whole numbers, not {value!r}")
    return tuple(_bounded(field, int(part)) for part in value)


def _single_value(field: dataclasses.Field[Any], value: Any) -> Any:
    kind = value_type(field)
    if isinstance(value, os.PathLike):
        value = os.fspath(value)
    if isinstance(value, str) and value.startswith("~/"):  # shells leave --flag=~/path alone
        value = os.path.expanduser(value)
    if kind is str and isinstance(value, datetime.date | numbers.Integral):
        value = str(value)
    # NumPy's numbers are no instances of int, but they are of the abstract number types.
    accepted = {int: numbers.Integral, float: numbers.Real}.get(kind, kind)
    if not isinstance(value, accepted):
        shown = repr(value) if isinstance(value, str | numbers.Number) else type(value).__name__
        raise InvalidOption(f"{field.name} must be of type {kind.__name__}, not {shown}")
    if field.metadata["choices"]:
        check_choice(field.name, value, field.metadata["choices"])
    if kind in (int, float):
        return _bounded(field, kind(value))
    return value


def _bounded(field: dataclasses.Field[Any], value: float) -> float:
    low, high = field.metadata["low"], field.metadata["high"]
    if not (low <= value <= high and math.isfinite(value)):
        bounds = f"at least {low}" if high == math.inf else f"from {low} to {high}"
        raise InvalidOption(f"{field.name} must be {bounds}, not {value}")
    return value
