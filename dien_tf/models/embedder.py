"""Turns a batch's ids and numbers into vectors, whatever its features are."""

import keras
import tensorflow as tf

from dien_tf import layers
from dien_tf.core.batch import Batch, Tensors, renamed
from dien_tf.core.ranges import Ranges
from dien_tf.features import Schema
from dien_tf.models.embedded import Embedded


class Embedder(keras.layers.Layer):
    """Every feature becomes one vector of `width`, and a group's features lie side by side."""

    def __init__(self, schema: Schema, width: int) -> None:
        super().__init__()
        self.schema, self.width = schema, width
        own = {name: kind.layer(width) for name, kind in schema.kinds.items()}
        self.of_features = {name: layer for name, layer in own.items() if layer is not None}
        if schema.group("behaviour"):
            item_width = width * len(schema.group("item"))
            self.scale_and_shift = keras.layers.Dense(2 * item_width, use_bias=False)
        self.built = True

    def embed(self, batch: Batch, table: layers.FieldEmbedding) -> Embedded:
        wanted = {
            "items": ("item", batch.steps, "item"),
            "candidates": ("item", batch.rows, "item"),
            "negatives": ("item", batch.steps, "negative"),
            "context": ("context", batch.rows, "context"),
            "behaviour": ("behaviour", batch.steps, "behaviour"),
        }
        present = {
            name: (group, renamed(tensors, prefix, group))
            for name, (group, tensors, prefix) in wanted.items()
            if f"{prefix}/ids" in tensors
        }
        vectors = dict(zip(present, self.vectors(list(present.values()), table), strict=True))
        behaviours = vectors["items"]
        if "behaviour" in vectors:
            # Scaling lets a view and a purchase of one item differ by more than a constant.
            scale, shift = tf.split(self.scale_and_shift(vectors["behaviour"]), 2, axis=1)
            behaviours = behaviours * (1 + scale) + shift
        return Embedded(
            behaviours=behaviours,
            items=vectors["items"],
            histories=Ranges.consecutive(batch.history_lengths),
            candidates=vectors["candidates"],
            ranges=Ranges(batch.starts, batch.lengths),
            context=[vectors["context"]] if "context" in vectors else [],
            negatives=vectors.get("negatives"),
            source=batch,
        )

    def vectors(
        self, groups: list[tuple[str, Tensors]], table: layers.FieldEmbedding
    ) -> list[tf.Tensor]:
        """[rows, features * width] for each (group, its tensors), from one lookup for them all."""
        ids = [tensors[f"{group}/ids"] for group, tensors in groups]
        embeddings = table(ids, fields=[self._field_of_each_column(group) for group, _ in groups])
        return [
            self._by_feature(group, looked_up, tensors.get(f"{group}/numbers"))
            for (group, tensors), looked_up in zip(groups, embeddings, strict=True)
        ]

    def _field_of_each_column(self, group: str) -> list[int]:
        return [
            field
            for field, kind in enumerate(self.schema.kinds.values())
            if kind.feature.group == group
            for _ in range(kind.id_count)
        ]

    def _by_feature(
        self, group: str, embeddings: tf.Tensor, numbers: tf.Tensor | None
    ) -> tf.Tensor:
        kinds = self.schema.group(group)
        if not any(kind.feature.name in self.of_features for kind in kinds):
            return embeddings
        if numbers is None:
            numbers = embeddings[:, :0]
        own_embeddings = tf.split(
            embeddings, [kind.id_count * self.width for kind in kinds], axis=1
        )
        own_numbers = tf.split(numbers, [kind.number_count for kind in kinds], axis=1)
        vectors = []
        for kind, embedding, values in zip(kinds, own_embeddings, own_numbers, strict=True):
            layer = self.of_features.get(kind.feature.name)
            vectors.append(embedding if layer is None else layer(embedding, values))
        return tf.concat(vectors, axis=1)
