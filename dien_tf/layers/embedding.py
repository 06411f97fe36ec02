"""Every field's embedding in one table, so that a step has one lookup and one update."""

import itertools
from collections.abc import Sequence
from typing import Any

import keras
import tensorflow as tf

from dien_tf.layers.arguments import positive_int, positive_ints
from dien_tf.layers.base import KernelLayer, register


@register
class FieldEmbedding(KernelLayer):
    """Embeds ids of several fields, and joins each row's fields.

    Args:
        sizes: Each field's number of ids.
        width: Of each field's embedding.

    Call it on a list of id matrices [rows, columns], with `fields` giving the field of each one's
    columns. It returns a list of [rows, columns * width].

    >>> FieldEmbedding([10, 4], 3)([tf.constant([[9, 0]])], fields=[[0, 1]])[0].shape
    TensorShape([1, 6])
    """

    def __init__(self, sizes: Sequence[int], width: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.sizes, self.width = positive_ints("sizes", sizes), positive_int("width", width)
        self.offsets = tuple(itertools.accumulate(self.sizes, initial=0))
        self.table = self.weight("table", (self.offsets[-1], self.width), self._glorot_by_field)
        self.built = True

    def _glorot_by_field(self, shape: tuple[int, int], dtype: str) -> tf.Tensor:
        parts = [
            keras.initializers.GlorotUniform()((size, self.width), dtype) for size in self.sizes
        ]
        return tf.concat(parts, axis=0)

    def call(self, ids: list[tf.Tensor], fields: list[list[int]]) -> list[tf.Tensor]:
        rows = []
        for part, of_columns in zip(ids, fields, strict=True):
            offsets = [self.offsets[field] for field in of_columns]
            rows.append(tf.reshape(tf.nn.bias_add(tf.cast(part, tf.int32), offsets), [-1]))
        vectors = self.ops.lookup(self.table.value, rows)
        return [
            tf.reshape(values, [-1, part.shape[1] * self.width])
            for values, part in zip(vectors, ids, strict=True)
        ]

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "sizes": self.sizes, "width": self.width}
