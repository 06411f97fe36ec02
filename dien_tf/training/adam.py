"""Adam that moves only the embedding rows a step used."""

from collections.abc import Mapping, Sequence
from typing import TypeAlias

import tensorflow as tf

from dien_tf.core import replicas
from dien_tf.ops import adam
from dien_tf.ops.choice import Ops

Gradient: TypeAlias = tf.Tensor | tf.IndexedSlices


class Adam:
    """Keras' Adam squares a repeated id's slices before summing them, and pays for every row."""

    def __init__(self, weights: Mapping[str, tf.Variable], ops: Ops) -> None:
        self.weights, self.ops = list(weights.values()), ops
        self.states = []
        self.variables: dict[str, tf.Variable] = {}  # its own, by name
        for name, weight in weights.items():
            mean, square = (tf.Variable(tf.zeros(weight.shape), trainable=False) for _ in range(2))
            self.states.append(adam.State(weight, mean, square))
            self.variables |= {f"adam_mean/{name}": mean, f"adam_square/{name}": square}

    def apply(self, gradients: Sequence[Gradient | None], rate: tf.Tensor, step: tf.Tensor) -> None:
        """Sums the replicas' gradients and makes update number `step`, counted from 1."""
        count = tf.cast(step, tf.float32)
        rate *= tf.sqrt(1 - adam.BETA_2**count) / (1 - adam.BETA_1**count)
        dense = []
        for state, gradient in zip(self.states, _summed(gradients), strict=True):
            if isinstance(gradient, tf.IndexedSlices):
                self.ops.adam_rows(state, gradient, rate)
            elif gradient is not None:
                dense.append((state, gradient))
        if dense:
            states, whole = zip(*dense, strict=True)
            self.ops.adam(states, whole, rate)


def _summed(gradients: Sequence[Gradient | None]) -> list[Gradient | None]:
    """Dense gradients travel as one vector, and sparse ones stay sparse."""
    summed = list(gradients)
    if replicas.count() == 1:
        return summed
    dense = {i: g for i, g in enumerate(gradients) if isinstance(g, tf.Tensor)}
    flat = [tf.reshape(gradient, [-1]) for gradient in dense.values()]
    totals = tf.split(replicas.total(tf.concat(flat, axis=0)), [tf.size(part) for part in flat])
    for (index, gradient), total in zip(dense.items(), totals, strict=True):
        summed[index] = tf.reshape(total, tf.shape(gradient))
    for index, gradient in enumerate(gradients):
        if isinstance(gradient, tf.IndexedSlices):
            parts = map(replicas.concatenated, (gradient.values, gradient.indices))
            summed[index] = tf.IndexedSlices(*parts)
    return summed
