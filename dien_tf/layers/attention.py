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
    """Weighs the steps of a history by how well each one matches a candidate.

    Each step h gets a score against the candidate e. A softmax over the history's real steps turns
    the scores into weights that sum to 1.

    Args:
        score: How a step is scored. "bilinear" is the paper's `h W e`. "mlp" is an 80-40-1 network
            on `[q, h, q - h, q * h]`, where q is e after a dense layer and PReLU. "din" is the
            same network with q = e, so the candidates must be as wide as the steps.
        **kwargs: `kernel` ("auto", "fused" or "tf"), and the arguments of any Keras layer.

    Call arguments:
        inputs: The steps, `[batch, time, width]`. With `ranges`, `[rows, width]`.
        candidates: One for each history, `[batch, features]` or `[batch, 1, features]`.
        mask: `[batch, time]`, true at real steps. The default is the mask that Keras propagates.
        ranges: Each history as a range of the rows of `inputs`, in place of padding and a mask.
        bias: Added to each step's score, for example from its age. It has the shape of the result.

    Returns:
        The weights, `[batch, time]`, which are zero at masked steps. With `ranges`, `[steps]`.

    Example:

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
        if self.score == "bilinear":
            self.to_query = Dense(width, use_bias=False, **self.inherited)
            self.to_query.build(candidates_shape)
        elif self.score == "mlp":
            self.to_query = Dense(width, "prelu", **self.inherited)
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
        bias: tf.Tensor | None = None,
    ) -> tf.Tensor:
        candidates = candidate_rows(candidates)
        if ranges is not None:
            return self._softmax(inputs, candidates, ranges, bias)
        packing = Packing(inputs, inputs_mask if mask is None else mask)
        tf.debugging.assert_equal(
            tf.shape(candidates)[0], packing.size[0], "there must be one candidate for each history"
        )
        bias = None if bias is None else packing.pack(bias)
        weights = self._softmax(packing.pack(inputs), candidates, packing.ranges, bias)
        return packing.unpack(weights)

    def _softmax(
        self, rows: tf.Tensor, candidates: tf.Tensor, ranges: Ranges, bias: tf.Tensor | None
    ) -> tf.Tensor:
        rows = self.to_math(rows)
        queries = self.to_math(candidates if self.score == "din" else self.to_query(candidates))
        if self.score == "bilinear":
            scores = self.ops.dots(rows, queries, ranges)
        else:
            h, q = take(rows, ranges.rows), take(queries, ranges.owners)
            scores = self.to_math(self.mlp(tf.concat([q, h, q - h, q * h], axis=1)))
        if bias is not None:
            scores += self.to_math(bias)
        weights = self.ops.softmax(scores, ranges)
        return tf.cast(weights, self.compute_dtype)

    def compute_output_shape(self, inputs_shape: Shape) -> Shape:
        return inputs_shape[:2]

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "score": self.score}
