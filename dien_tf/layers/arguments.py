"""Checks of a layer's arguments. They return plain Python values, which a config can hold."""

import inspect
import math
import numbers
from collections.abc import Iterable
from typing import Any

import keras
import tensorflow as tf

from dien_tf.errors import InvalidOption, check_choice


def positive_int(name: str, value: Any) -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or int(value) < 1:
        raise InvalidOption(f"{name} must be a whole number from 1, not {value!r}")
    return int(value)


def positive_ints(name: str, values: Any) -> tuple[int, ...]:
    if not isinstance(values, Iterable):
        raise InvalidOption(f"{name} must be a list of whole numbers, not {values!r}")
    return tuple(positive_int(f"each of {name}", value) for value in values)


def finite_float(name: str, value: Any) -> float:
    if not isinstance(value, numbers.Real) or not math.isfinite(value):
        raise InvalidOption(f"{name} must be a finite number, not {value!r}")
    return float(value)


def boolean(name: str, value: Any) -> bool:
    check_choice(name, value, (True, False))
    return bool(value)


def without_keras_gru_options(layer_name: str, options: dict[str, Any]) -> dict[str, Any]:
    """Removes the options that only `keras.layers.GRU` has.

    Our layers behave as it does by default, so any other value of such an option is an error.
    """
    of_gru = inspect.signature(keras.layers.GRU.__init__).parameters
    of_any_layer = inspect.signature(keras.layers.Layer.__init__).parameters
    remaining = {}
    for name, value in options.items():
        if name in of_any_layer or name not in of_gru:
            remaining[name] = value
        elif value != of_gru[name].default:
            raise InvalidOption(
                f"{layer_name} does not support {name}={value!r}, only {of_gru[name].default!r}"
            )
    return remaining


def candidate_rows(candidates: tf.Tensor) -> tf.Tensor:
    """Returns [batch, width]. An `Embedding` of a column of ids gives [batch, 1, width]."""
    if len(candidates.shape) == 2:
        return candidates
    if candidates.shape.is_compatible_with([None, 1, None]):
        return tf.squeeze(candidates, axis=1)
    raise InvalidOption(
        f"candidates must be [batch, width] or [batch, 1, width], not {candidates.shape}"
    )
