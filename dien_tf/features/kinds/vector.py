"""A pretrained vector, such as an embedding of an item's text or picture."""

from collections.abc import Iterable
from typing import Annotated, Any

import msgspec
import numpy as np
import pandas as pd
import tensorflow as tf
from numpy.typing import NDArray

from dien_tf.core.sql import literal
from dien_tf.errors import DienError
from dien_tf.features import cells
from dien_tf.features.feature import Feature
from dien_tf.features.kind import Counts, Encoded, Kind, Options

_FITTED_VECTORS = 20_000


class VectorOptions(Options):
    components: Annotated[int, msgspec.Meta(ge=1)] = 32


class Vector(Kind):
    """It is cut to its principal components in training, which keeps the shards small.

    A value is stored as its numbers joined by commas. Its id says only whether it is there.
    """

    name = "vector"
    options_type = VectorOptions
    embedding_rows = 2

    def __init__(self, feature: Feature, fitted: pd.DataFrame) -> None:
        super().__init__(feature, fitted)
        self.mean = fitted["mean"].to_numpy(np.float32)
        self.projection = fitted.drop(columns="mean").to_numpy(np.float32)
        self.shape, self.number_count = self.mean.shape, self.projection.shape[1]

    @classmethod
    def read(cls, feature: Feature, text: str) -> str:
        spaced = (
            f"if(starts_with({text}, '['), {text}, regexp_replace({text}, '[|,; ]+', '|', 'g'))"
        )
        parts = cells.entries(spaced, "|")
        numbers = f"[{cells.number('part', feature.name)} FOR part IN {parts}]"
        message = literal(f"a {feature.name} vector has some of its numbers missing: ")
        # SQL has no variables, so a list of one entry gives the parsed numbers a name.
        return f"""[CASE WHEN list_count(numbers) = 0 THEN NULL
            WHEN list_count(numbers) = len(numbers) THEN array_to_string(numbers, ',')
            ELSE error({message} || left({text}, 40)) END FOR numbers IN [{numbers}]][1]"""

    @classmethod
    def fit(
        cls, feature: Feature, counts: Counts, min_count: int, earlier: Kind | None
    ) -> pd.DataFrame:
        if earlier:  # a component must keep its meaning
            return earlier.fitted
        sample = counts.order("md5(value)").limit(_FITTED_VECTORS).select("value").fetchall()
        if not sample:
            raise DienError(f"no training row has a {feature.name} vector")
        size = len(_numbers(sample[0][0]))
        vectors = _matrix(feature, (text for (text,) in sample), size).astype(np.float64)
        mean = vectors.mean(axis=0)
        centred = vectors - mean
        variances, directions = np.linalg.eigh(centred.T @ centred / len(centred))
        kept = slice(None, -feature.options["components"] - 1, -1)  # the largest come last
        scale = np.sqrt(variances[kept].mean()) or 1.0
        return pd.DataFrame(directions[:, kept] / scale).rename(columns=str).assign(mean=mean)

    def tensor(self, values: Iterable[Any]) -> tf.Tensor:
        return tf.constant(_matrix(self.feature, values, len(self.mean)))

    def is_given(self, values: tf.Tensor) -> tf.Tensor:
        return tf.reduce_all(tf.math.is_finite(values), axis=1)

    def encode(self, values: tf.Tensor) -> Encoded:
        is_given = self.is_given(values)[:, None]
        centred = tf.where(is_given, values - self.mean, 0.0)
        return Encoded(tf.cast(is_given, tf.int32), centred @ self.projection)

    @property
    def example(self) -> Any:
        return self.mean + self.projection[:, 0]


def _numbers(value: Any) -> NDArray[np.float32]:
    return np.array(value.split(",") if isinstance(value, str) else value, np.float32)


def _matrix(feature: Feature, values: Iterable[Any], size: int) -> NDArray[np.float32]:
    """A missing vector is a row of NaN."""
    rows = []
    for value in values:
        is_missing = (pd.isna(value) or value == "") if np.ndim(value) == 0 else len(value) == 0
        rows.append(np.full(size, np.nan, np.float32) if is_missing else _numbers(value))
        if rows[-1].shape != (size,):
            raise DienError(
                f"{feature.name} vectors must all have {size} numbers, and one has {rows[-1].size}"
            )
    return np.array(rows, np.float32).reshape(-1, size)
