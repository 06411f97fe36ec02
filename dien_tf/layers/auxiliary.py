"""The auxiliary loss: each interest must tell the next behaviour from a sampled one."""

from typing import Any

import tensorflow as tf

from dien_tf.core.ranges import Ranges, take
from dien_tf.errors import check_choice
from dien_tf.layers.base import KernelLayer, Packing, Shape, register
from dien_tf.layers.mlp import MLP, Dense
from dien_tf.ops.auxiliary import scored_losses

_SHARED_NEGATIVES = 256
_NEVER_PICKED = -1e9


@register
class AuxiliaryLoss(KernelLayer):
    """The loss that makes each interest predict the behaviour that comes next.

    With interests h, behaviours e and a probability s, a history's loss is the sum over t of
    `-log s(h[t], e[t + 1]) - log(1 - s(h[t], negative[t + 1]))`. The layer returns the loss rather
    than adding it to the model's, so that the caller can divide by a count over all replicas.

    Args:
        score: With "inner", s is the sigmoid of the inner product. With "mlp", it is the sigmoid
            of a 100-50-1 network on `[h, e]`. With "softmax", the loss is instead that of picking
            e[t + 1] by inner product from among the batch's first 256 negatives. Negatives that
            are the same item as e[t + 1] are left out.
        **kwargs: `kernel` ("auto", "fused" or "tf"), and the arguments of any Keras layer.

    Call arguments:
        inputs: The interests, `[batch, time, units]`. With `ranges`, `[rows, units]`.
        behaviours: The embedded history, `[batch, time, width]`. With `ranges`, `[rows, width]`.
        negatives: A sampled item for each behaviour, of the same shape.
        mask: `[batch, time]`, true at real steps. The default is the mask that Keras propagates.
        ranges: Each history as a range of rows, in place of padding and a mask.
        ids: With `ranges` and "softmax", the item ids of the behaviours and of the negatives, each
            `[rows]`, with 0 for unknown. Where ids are missing, equal vectors are the same item.

    Returns:
        Each history's loss, `[batch]`.

    Example:

    >>> zeros = tf.zeros([1, 3, 2])
    >>> round(float(AuxiliaryLoss()(zeros, zeros, zeros)[0]), 3)  # two steps, each 2 * log(2)
    2.773
    """

    def __init__(self, score: str = "inner", **kwargs: Any) -> None:
        super().__init__(**kwargs)
        check_choice("score", score, ("inner", "mlp", "softmax"))
        self.score = score

    def build(self, inputs_shape: Shape, behaviours_shape: Shape) -> None:
        units, width = inputs_shape[-1] or 0, behaviours_shape[-1] or 0
        if self.score == "mlp":
            self.mlp = MLP((100, 50), "sigmoid", **self.inherited)
            self.mlp.build((None, units + width))
        elif units != width:
            # An inner product needs equal widths.
            self.projection = Dense(width, use_bias=False, **self.inherited)
            self.projection.build(inputs_shape)

    def call(
        self,
        inputs: tf.Tensor,
        behaviours: tf.Tensor,
        negatives: tf.Tensor,
        *,
        mask: tf.Tensor | None = None,
        inputs_mask: tf.Tensor | None = None,
        ranges: Ranges | None = None,
        ids: tuple[tf.Tensor, tf.Tensor] | None = None,
    ) -> tf.Tensor:
        if ranges is not None:
            return self._history_sums(inputs, behaviours, negatives, ranges, ids)
        packing = Packing(inputs, inputs_mask if mask is None else mask)
        h, e, sampled = map(packing.pack, (inputs, behaviours, negatives))
        return self._history_sums(h, e, sampled, packing.ranges, None)

    def _history_sums(
        self,
        interests: tf.Tensor,
        behaviours: tf.Tensor,
        negatives: tf.Tensor,
        ranges: Ranges,
        ids: tuple[tf.Tensor, tf.Tensor] | None,
    ) -> tf.Tensor:
        h, e, sampled = map(self.to_math, (interests, behaviours, negatives))
        if self.score == "mlp":
            return scored_losses(h, e, sampled, ranges, self._mlp_scores)
        if hasattr(self, "projection"):
            h = self.to_math(self.projection(h))
        if self.score == "softmax":
            return self._sampled_softmax(h, e, sampled, ranges, ids)
        return self.ops.auxiliary(h, e, sampled, ranges)

    def _sampled_softmax(
        self,
        h: tf.Tensor,
        e: tf.Tensor,
        sampled: tf.Tensor,
        ranges: Ranges,
        ids: tuple[tf.Tensor, tf.Tensor] | None,
    ) -> tf.Tensor:
        steps = ranges.without_last_rows()
        next_rows = steps.rows + 1
        h, wanted = take(h, steps.rows), take(e, next_rows)
        shared = sampled[:_SHARED_NEGATIVES]

        # A negative that is the wanted item itself must not compete with it.
        wanted_keys, shared_keys = _keys(wanted), _keys(shared)
        if ids is not None:
            behaviour_ids, negative_ids = ids
            wanted_ids = tf.gather(behaviour_ids, next_rows)
            shared_ids = negative_ids[:_SHARED_NEGATIVES]
            wanted_keys = tf.where(wanted_ids > 0, wanted_ids, wanted_keys)
            shared_keys = tf.where(shared_ids > 0, shared_ids, shared_keys)
        same_item = tf.equal(wanted_keys[:, None], shared_keys)
        penalty = tf.cast(tf.where(same_item, _NEVER_PICKED, 0.0), h.dtype)

        negative_scores = tf.matmul(h, shared, transpose_b=True) + penalty
        wanted_scores = tf.reduce_sum(h * wanted, axis=1)
        # This is the cross-entropy of a softmax over the wanted item and the negatives.
        losses = tf.nn.softplus(tf.reduce_logsumexp(negative_scores, axis=1) - wanted_scores)
        return steps.sum(losses)

    def _mlp_scores(self, h: tf.Tensor, e: tf.Tensor) -> tf.Tensor:
        return self.to_math(self.mlp(tf.concat([h, e], axis=1)))

    def compute_mask(self, inputs: tf.Tensor, previous_mask: Any) -> None:
        return None

    def compute_output_shape(self, inputs_shape: Shape) -> Shape:
        return inputs_shape[:1]

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "score": self.score}


def _keys(vectors: tf.Tensor) -> tf.Tensor:
    """A number for each row, which equal rows share and other rows almost never do."""
    bits = tf.bitcast(tf.cast(tf.stop_gradient(vectors), tf.float32), tf.int32)
    return tf.reduce_sum(bits, axis=1)
