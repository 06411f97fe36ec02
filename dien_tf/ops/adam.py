"""Adam's update: the fused ops and their twins. `rate` already has the bias correction."""

from collections.abc import Sequence
from typing import NamedTuple

import tensorflow as tf

from dien_tf.ops import library

BETA_1, BETA_2, EPSILON = 0.9, 0.999, 1e-8


class State(NamedTuple):
    """A weight, with the moving averages of its gradient and of the gradient's square."""

    weight: tf.Variable
    mean: tf.Variable
    square: tf.Variable


def fused_adam(states: Sequence[State], gradients: Sequence[tf.Tensor], rate: tf.Tensor) -> None:
    """Updates every weight from its dense gradient."""
    weights = [state.weight.handle for state in states]
    means = [state.mean.handle for state in states]
    squares = [state.square.handle for state in states]
    library.load().ops.dien_adam(
        rate, weights, means, squares, list(gradients), BETA_1, BETA_2, EPSILON
    )


def twin_adam(states: Sequence[State], gradients: Sequence[tf.Tensor], rate: tf.Tensor) -> None:
    for state, gradient in zip(states, gradients, strict=True):
        tf.raw_ops.ResourceApplyAdam(
            var=state.weight.handle,
            m=state.mean.handle,
            v=state.square.handle,
            beta1_power=0.0,  # powers of zero turn off this op's own bias correction
            beta2_power=0.0,
            lr=rate,
            beta1=BETA_1,
            beta2=BETA_2,
            epsilon=EPSILON,
            grad=gradient,
        )


def fused_adam_rows(state: State, gradient: tf.IndexedSlices, rate: tf.Tensor) -> None:
    """Sums the slices of a repeated row, and moves only the rows named."""
    handles = (variable.handle for variable in state)
    rows = tf.cast(gradient.indices, tf.int32)
    library.load().ops.dien_adam_rows(
        rate, *handles, gradient.values, rows, BETA_1, BETA_2, EPSILON
    )


def twin_adam_rows(state: State, gradient: tf.IndexedSlices, rate: tf.Tensor) -> None:
    rows, places = tf.unique(gradient.indices)
    summed = tf.math.unsorted_segment_sum(gradient.values, places, tf.size(rows))
    mean = BETA_1 * tf.gather(state.mean, rows) + (1 - BETA_1) * summed
    square = BETA_2 * tf.gather(state.square, rows) + (1 - BETA_2) * tf.square(summed)
    change = rate * mean / (tf.sqrt(square) + EPSILON)
    tf.raw_ops.ResourceScatterUpdate(resource=state.mean.handle, indices=rows, updates=mean)
    tf.raw_ops.ResourceScatterUpdate(resource=state.square.handle, indices=rows, updates=square)
    tf.raw_ops.ResourceScatterSub(resource=state.weight.handle, indices=rows, updates=change)
