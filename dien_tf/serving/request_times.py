"""A request's times, which the encoder takes like the values of a feature."""

import numbers
import re
from collections.abc import Iterable
from typing import Any

import pandas as pd
import tensorflow as tf

from dien_tf.features import Feature, Kind
from dien_tf.features.feature import Scope
from dien_tf.features.times import NO_TIME

_ISO = r"\d{4}-\d\d-\d\d([T ][\d:.]+ ?(Z|[-+][\d:]+)?)?"


class Time(Kind):
    """Epoch milliseconds, or 0 for none. Other units are told by their size, as in files."""

    dtype = tf.int64

    def __init__(self, scope: Scope, zone: str, example: int) -> None:
        super().__init__(Feature("time", scope, "a time"), pd.DataFrame({"value": [example]}))
        self._zone = zone

    def tensor(self, values: Iterable[Any]) -> tf.Tensor:
        return tf.constant([v if type(v) is int else self._epoch(v) for v in values], tf.int64)

    def _epoch(self, value: Any) -> int:
        if pd.isna(value) or value == "":
            return NO_TIME
        if isinstance(value, numbers.Real) or (isinstance(value, str) and value.isdecimal()):
            number = float(value)
            # `clean` would scale epoch seconds too, but their fraction would be lost by then.
            return round(number * 1000 if 1e8 <= number < 1e11 else number)
        if isinstance(value, str) and not re.fullmatch(_ISO, value):
            raise ValueError(f"{value!r:.40} is neither ISO 8601 nor an epoch time")
        moment = pd.Timestamp(value)
        if moment.tzinfo is None:
            moment = moment.tz_localize(self._zone, ambiguous=False, nonexistent="shift_forward")
        return int(moment.value // 1_000_000)

    def clean(self, values: tf.Tensor) -> tf.Tensor:
        size = tf.abs(values)
        finer = tf.where(size < 10**17, values // 1000, values // 1_000_000)
        return tf.where(size < 10**11, values * 1000, tf.where(size < 10**14, values, finer))
