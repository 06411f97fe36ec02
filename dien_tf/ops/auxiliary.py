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
    gradients = library.load().ops.dien_auxiliary_grad(*op.inputs, op.outputs[1], d_losses)
    return [*gradients, None, None]  # the starts and the lengths have no gradient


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
    steps = ranges.without_last_rows()
    h = take(interests, steps.rows)
    clicked = score(h, take(behaviours, steps.rows + 1))
    sampled = score(h, take(negatives, steps.rows + 1))
    return steps.sum(tf.nn.softplus(-clicked) + tf.nn.softplus(sampled))
