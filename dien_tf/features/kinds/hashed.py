"""A fixed number of embeddings, shared among any number of values. It stores no value."""

from typing import Annotated

import msgspec
import pandas as pd
import tensorflow as tf

from dien_tf.features.feature import Feature
from dien_tf.features.kind import UNKNOWN, Encoded, Options, Text


class HashedOptions(Options):
    buckets: Annotated[int, msgspec.Meta(ge=1, le=2**30)] = 1_000_000


class Hashed(Text):
    name = "hashed"
    options_type = HashedOptions
    example = "any"

    def __init__(self, feature: Feature, fitted: pd.DataFrame) -> None:
        super().__init__(feature, fitted)
        self.embedding_rows = feature.options["buckets"] + 1

    def encode(self, values: tf.Tensor) -> Encoded:
        buckets = tf.strings.to_hash_bucket_fast(values, self.feature.options["buckets"])
        rows = tf.cast(buckets, tf.int32) + 1
        return Encoded.of_ids(tf.where(self.is_given(values), rows, UNKNOWN))
