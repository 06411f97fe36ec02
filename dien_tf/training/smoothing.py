"""Weight decay and a moving average of the weights.

Both are applied between calls of many steps, so a step still touches only the rows that it uses.
Both are measured in epochs, in which an id comes up as often in a small data set as in a large one.
"""

import contextlib
import math
from collections.abc import Iterator

import tensorflow as tf

from dien_tf.models import Model

_DECAYED = ("table", "kernel", "recurrent_kernel")  # by Keras' names for them


class Smoothing:
    def __init__(self, model: Model) -> None:
        self.recipe = model.recipe
        self.matrices = [w.value for w in model.trainable_weights if w.name in _DECAYED]
        self.weights: list[tf.Variable] = []
        self.averages: dict[str, tf.Variable] = {}
        for name, weight in model.named_variables().items():
            # The others are the states of random generators.
            if self.recipe.average_epochs and weight.dtype.startswith("float"):
                self.weights.append(weight.value)
                self.averages[f"average/{name}"] = tf.Variable(weight.numpy(), trainable=False)

    def decay(self, epochs: float) -> None:
        """Comes before those epochs' steps: just after it, the scores are off their scale."""
        if not self.recipe.weight_decay:
            return
        for weight in self.matrices:
            weight.assign(weight * (1 - self.recipe.weight_decay) ** epochs)

    def average(self, epochs: float, epochs_before: float) -> None:
        if self.averages:
            # Dividing by the weight of all the past keeps the initial values out of the average.
            span = self.recipe.average_epochs
            share = math.expm1(-epochs / span) / math.expm1(-(epochs_before + epochs) / span)
            for average, weight in zip(self.averages.values(), self.weights, strict=True):
                average.assign_add(share * (weight - average))

    @contextlib.contextmanager
    def averaged(self) -> Iterator[None]:
        """Within it the model has the averages as its weights."""
        self._swap()
        try:
            yield
        finally:
            self._swap()

    def _swap(self) -> None:
        for average, weight in zip(self.averages.values(), self.weights, strict=True):
            latest = weight.numpy()
            weight.assign(average)
            average.assign(latest)
