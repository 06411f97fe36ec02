"""The auxiliary loss of each range of [N, D] rows: the fused op, its gradient and its twin."""

from collections.abc import Callable

import tensorflow as tf

from dien_tf.core.ranges import Ranges, take
from dien_tf.ops import library


def fused_auxiliary(
    interests: tf.Tensor, behaviours: tf.Tensor, negatives: tf.Tensor, ranges: Ranges
) -> tf.Tensor:
    ops = library.load().ops
    return ops.dien_auxiliary(interests, behaviours, negatives, ranges.starts, ranges.lengths)[0]


@tf.RegisterGradient("DienAuxiliary")
def _auxiliary_gradient(op: tf.Operation, d_losses: tf.Tensor, _: object) -> list[tf.Tensor | None]:
    return [
        *library.load().ops.dien_auxiliary_grad(*op.inputs, op.outputs[1], d_losses),
        None,
        None,
    ]


def _inner_products(h: tf.Tensor, e: tf.Tensor) -> tf.Tensor:
    return tf.reduce_sum(h * e, axis=1)


def twin_auxiliary(
    interests: tf.Tensor, behaviours: tf.Tensor, negatives: tf.Tensor, ranges: Ranges
) -> tf.Tensor:
    return scored_losses(interests, behaviours, negatives, ranges, _inner_products)


def scored_losses(
    interests: tf.Tensor,
    behaviours: tf.Tensor,
    negatives: tf.Tensor,
    ranges: Ranges,
    score: Callable[[tf.Tensor, tf.Tensor], tf.Tensor],
) -> tf.Tensor:
    """The loss of each range, [S], where `score` gives a logit for each (interest, item) pair."""
    steps = Ranges(ranges.starts, tf.maximum(ranges.lengths - 1, 0))
    h = take(interests, steps.rows)
    clicked, sampled = (score(h, take(items, steps.rows + 1)) for items in (behaviours, negatives))
    return steps.sum(tf.nn.softplus(-clicked) + tf.nn.softplus(sampled))
