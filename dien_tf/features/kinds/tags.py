"""Several ids, as a list or as joined text. Their embeddings are averaged."""

import re
from collections.abc import Iterable
from typing import Annotated, Any

import keras
import msgspec
import numpy as np
import pandas as pd
import tensorflow as tf

from dien_tf.core.sql import literal
from dien_tf.features import cells, ids
from dien_tf.features.feature import Feature
from dien_tf.features.kind import Counts, Encoded, Kind
from dien_tf.features.kinds.categorical import Categorical, CategoricalOptions

_BETWEEN = "\x1f"  # text never holds it


class TagsOptions(CategoricalOptions):
    separator: Annotated[str, msgspec.Meta(min_length=1)] | None = None  # by default | or , or ;
    most: Annotated[int, msgspec.Meta(ge=1, le=256)] = 16  # later tags are left out


class Tags(Categorical):
    """A value is stored and sent as joined text. Its one number is the count of its tags."""

    name = "tags"
    options_type = TagsOptions
    number_count = 1

    def __init__(self, feature: Feature, fitted: pd.DataFrame) -> None:
        super().__init__(feature, fitted)
        self.id_count = int(fitted["longest"].max()) if len(fitted) else 1

    @classmethod
    def read(cls, feature: Feature, text: str) -> str:
        separator = feature.options["separator"] or "|"
        tags = f"[nfc_normalize(tag) FOR tag IN {cells.entries(text, separator)}]"
        return f"nullif(array_to_string({tags}, {literal(separator)}), '')"

    @classmethod
    def fit(
        cls, feature: Feature, counts: Counts, min_count: int, earlier: Kind | None
    ) -> pd.DataFrame:
        lists = counts.df()
        tags = _split(feature, tf.constant(lists["value"].tolist(), tf.string))
        lengths = tags.row_lengths().numpy()
        names = [tag.decode() for tag in tags.flat_values.numpy()]
        support = pd.Series(np.repeat(lists["support"].to_numpy(), lengths)).groupby(names).sum()
        frequent = support.index[support >= (feature.options["min_count"] or min_count)]
        vocabulary = cls._vocabulary(feature, frequent.to_series(), earlier)
        return vocabulary.assign(longest=lengths.max(initial=earlier.id_count if earlier else 1))

    def tensor(self, values: Iterable[Any]) -> tf.Tensor:
        return super().tensor(map(self._joined, values))

    def _joined(self, value: Any) -> Any:
        if isinstance(value, str) and value.startswith(("['", '["')):
            raise TypeError(f"give a list or joined text, not the printed list {value!r:.40}")
        if not isinstance(value, list | tuple | set | np.ndarray):
            return value
        return (self.feature.options["separator"] or "|").join(map(ids.as_text, value))

    def clean(self, values: tf.Tensor) -> tf.Tensor:
        return values  # each tag is cleaned once it is split off

    def encode(self, values: tf.Tensor) -> Encoded:
        tags = _split(self.feature, values)[:, : self.id_count]
        rows = tags.with_flat_values(self.table.lookup(tags.flat_values))
        padded = rows.to_tensor(shape=[None, self.id_count])
        # A value with no tags reads its first place, which holds the unknown id.
        return Encoded(padded, tf.cast(tf.maximum(tags.row_lengths(), 1), tf.float32)[:, None])

    def counted_text(self, values: tf.Tensor) -> tf.Tensor:
        return _split(self.feature, values).to_tensor(shape=[None, 1])[:, 0]

    def layer(self, width: int) -> keras.layers.Layer:
        return _MeanOfTags(self.id_count, width)


def _split(feature: Feature, texts: tf.Tensor) -> tf.RaggedTensor:
    separator = feature.options["separator"]
    pattern = re.escape(separator) if separator else "[|,;]"
    marked = tf.strings.regex_replace(texts, pattern, _BETWEEN)
    tags = tf.strings.split(marked, _BETWEEN)
    tags = tags.with_flat_values(ids.cleaned(tags.flat_values))
    return tf.ragged.boolean_mask(tags, tf.not_equal(tags, ""))[:, : feature.options["most"]]


class _MeanOfTags(keras.layers.Layer):
    def __init__(self, places: int, width: int) -> None:
        super().__init__()
        self.places, self.width = places, width

    def call(self, embeddings: tf.Tensor, counts: tf.Tensor) -> tf.Tensor:
        shares = tf.where(tf.range(self.places, dtype=tf.float32) < counts, 1 / counts, 0.0)
        tags = tf.reshape(embeddings, [-1, self.places, self.width])
        return tf.reduce_sum(tags * shares[:, :, None], axis=1)
