"""A number, as the embedding of its bucket and as its value."""

from typing import Annotated

import msgspec
import numpy as np
import pandas as pd
import tensorflow as tf

from dien_tf.features import cells
from dien_tf.features.feature import Feature
from dien_tf.features.kind import UNKNOWN, Counts, Encoded, Kind, Options

_LARGEST_SCALED = 1000.0  # a wild value must not swamp the other features


class NumericOptions(Options):
    buckets: Annotated[int, msgspec.Meta(ge=1, le=2**30)] = 32
    value: bool = True


class Numeric(Kind):
    """The buckets held equal shares of training. What is fitted is their lower edges."""

    name = "numeric"
    options_type = NumericOptions

    def __init__(self, feature: Feature, fitted: pd.DataFrame) -> None:
        super().__init__(feature, fitted)
        self.edges = fitted["value"].to_numpy(np.float32)
        self.embedding_rows = len(self.edges) + 1
        self.number_count = 1 if feature.options["value"] else 0

    @classmethod
    def read(cls, feature: Feature, text: str) -> str:
        return cells.number(text, feature.name)

    @classmethod
    def fit(
        cls, feature: Feature, counts: Counts, min_count: int, earlier: Kind | None
    ) -> pd.DataFrame:
        if earlier:  # a bucket must keep its meaning
            return earlier.fitted
        share_below = "(sum(events) OVER (ORDER BY value) - events) / sum(events) OVER ()"
        buckets = counts.select(f"value, floor({share_below} * {feature.options['buckets']}) AS i")
        return buckets.aggregate("min(value) AS value", "i").order("value").df()

    def encode(self, values: tf.Tensor) -> Encoded:
        """A value below the first edge joins the first bucket."""
        is_given = self.is_given(values)
        buckets = tf.raw_ops.Bucketize(input=values, boundaries=self.edges[1:].tolist())
        encoded = Encoded.of_ids(
            tf.where(is_given, tf.minimum(buckets + 1, len(self.edges)), UNKNOWN)
        )
        if not self.number_count:
            return encoded
        return encoded._replace(numbers=tf.where(is_given, self._scaled(values), 0.0)[:, None])

    def _scaled(self, values: tf.Tensor) -> tf.Tensor:
        """About standardised, and logarithmic far from the middle. The edges are quantiles."""
        edges = self.edges.astype(np.float64) if len(self.edges) else np.zeros(1)
        scaled = (values - np.median(edges)) / (edges.std() or 1.0)
        return tf.asinh(tf.clip_by_value(scaled, -_LARGEST_SCALED, _LARGEST_SCALED))
