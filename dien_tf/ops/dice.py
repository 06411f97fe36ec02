"""Dice on [R, W] inputs: the fused op, its gradient and its twin."""

import tensorflow as tf

from dien_tf.core import replicas
from dien_tf.ops import library

_EPSILON = 1e-8


def fused_dice(
    inputs: tf.Tensor, alpha: tf.Tensor, moments: tf.Tensor, training: bool, momentum: float
) -> tuple[tf.Tensor, tf.Tensor]:
    """Returns the outputs and the next `moments`, [3, W]: averages of 1, mean and variance."""
    return library.load().ops.dien_dice(inputs, alpha, moments, training, momentum)[:2]


@tf.RegisterGradient("DienDice")
def _dice_gradient(op: tf.Operation, d_outputs: tf.Tensor, *_: object) -> list[tf.Tensor | None]:
    gradients = library.load().ops.dien_dice_grad(
        op.inputs[0], op.inputs[1], op.outputs[2], d_outputs, op.get_attr("training")
    )
    return [*gradients, None]


def twin_dice(
    inputs: tf.Tensor,
    alpha: tf.Tensor,
    moments: tf.Tensor,
    training: bool,
    momentum: float,
    real: tf.Tensor | None = None,
) -> tuple[tf.Tensor, tf.Tensor]:
    """`real`, [R, W], marks the entries that enter the statistics. By default all do."""

    def column_sums(values: tf.Tensor) -> tf.Tensor:
        if real is not None:
            values = tf.where(real, values, tf.zeros_like(values))
        return replicas.total(tf.reduce_sum(values, axis=0))

    if training:
        count = column_sums(tf.ones_like(inputs))
        divisor = tf.maximum(count, 1)
        mean = column_sums(inputs) / divisor
        variance = column_sums(tf.square(inputs - mean)) / divisor
        latest = tf.stack([tf.ones_like(mean), mean, variance])
        if real is not None:
            # A batch that is all padding must leave the averages as they are.
            latest = tf.where(count > 0, latest, moments)
        moments += (1 - momentum) * (tf.stop_gradient(latest) - moments)
    else:
        # The average of 1 is the total weight of the batches so far, so this gives weighted means.
        mean, variance = tf.unstack(moments[1:] / moments[0])
    p = tf.sigmoid((inputs - mean) * tf.math.rsqrt(variance + _EPSILON))
    return inputs * (p + alpha * (1 - p)), moments
