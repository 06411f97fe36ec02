"""Attention of a candidate over the steps of its history."""

from typing import Any

import tensorflow as tf

from dien_tf.core.ranges import Ranges, take
from dien_tf.errors import InvalidOption, check_choice
from dien_tf.layers.arguments import candidate_rows
from dien_tf.layers.base import KernelLayer, Packing, Shape, register
from dien_tf.layers.mlp import MLP, Dense


@register
class Attention(KernelLayer):
    """Softmax over a history's steps of a score between each step h and the candidate e.

    Args:
        score: "bilinear" is the paper's `h W e`. "mlp" is an 80-40-1 network on
            `[q, h, q - h, q * h]`, where q is e after a dense layer and PReLU. "din" is the same
            with q = e.

    Call it on `inputs` [B, T, H] and `candidates` [B, E] or [B, 1, E] for weights [B, T], which
    are zero where masked. With `ranges`, `inputs` is [N, H], `candidates` is [S, E] and the weights
    are [P].

    >>> Attention()(tf.ones([1, 4, 3]), tf.ones([1, 2])).numpy()
    array([[0.25, 0.25, 0.25, 0.25]], dtype=float32)
    """

    def __init__(self, score: str = "bilinear", **kwargs: Any) -> None:
        super().__init__(**kwargs)
        check_choice("score", score, ("bilinear", "mlp", "din"))
        self.score = score
        self.supports_masking = True

    def build(self, inputs_shape: Shape, candidates_shape: Shape) -> None:
        width = inputs_shape[-1] or 0
        if self.score == "din" and candidates_shape[-1] != width:
            raise InvalidOption(
                f"score='din' needs candidates as wide as the inputs, {width}, "
                f"not {candidates_shape[-1]}"
            )
        if self.score != "din":
            linear = self.score == "bilinear"
            self.to_query = Dense(width, None if linear else "prelu", not linear, **self.inherited)
            self.to_query.build(candidates_shape)
        if self.score != "bilinear":
            self.mlp = MLP((80, 40), "sigmoid", **self.inherited)
            self.mlp.build((None, 4 * width))

    def call(
        self,
        inputs: tf.Tensor,
        candidates: tf.Tensor,
        *,
        mask: tf.Tensor | None = None,
        inputs_mask: tf.Tensor | None = None,
        ranges: Ranges | None = None,
    ) -> tf.Tensor:
        candidates = candidate_rows(candidates)
        if ranges is not None:
            return self._softmax(inputs, candidates, ranges)
        packing = Packing(inputs, inputs_mask if mask is None else mask)
        tf.debugging.assert_equal(
            tf.shape(candidates)[0], packing.size[0], "there must be one candidate for each history"
        )
        return packing.unpack(self._softmax(packing.pack(inputs), candidates, packing.ranges))

    def _softmax(self, rows: tf.Tensor, queries: tf.Tensor, ranges: Ranges) -> tf.Tensor:
        rows = self.to_math(rows)
        queries = self.to_math(queries if self.score == "din" else self.to_query(queries))
        if self.score == "bilinear":
            scores = self.ops.dots(rows, queries, ranges)
        else:
            h, q = take(rows, ranges.rows), take(queries, ranges.owners)
            scores = self.to_math(self.mlp(tf.concat([q, h, q - h, q * h], axis=1)))
        weights = self.ops.softmax(scores, ranges)
        return tf.cast(weights, self.compute_dtype)

    def compute_output_shape(self, inputs_shape: Shape) -> Shape:
        return inputs_shape[:2]

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "score": self.score}
