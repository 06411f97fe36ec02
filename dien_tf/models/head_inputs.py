"""What the head is given besides a model's own features. A recipe chooses among these stages.

Each stage takes the list of inputs so far, all [C, any width], and returns a longer one.
"""

import tensorflow as tf

from dien_tf.config import Recipe
from dien_tf.layers.base import KernelLayer
from dien_tf.layers.mlp import Dense
from dien_tf.models.embedded import Embedded, Summary

Inputs = list[tf.Tensor]


class Stage(KernelLayer):
    def __init__(self, kernel: str) -> None:
        super().__init__(kernel)
        self.built = True

    def extend(self, inputs: Inputs, batch: Embedded, summary: Summary) -> Inputs:
        raise NotImplementedError


def stages(recipe: Recipe, kernel: str) -> list[Stage]:
    is_wanted = {
        AttendedSteps: recipe.match_features,
        HistorySum: recipe.history_sum,
        Match: recipe.match_features,
        CandidateAndContext: True,
        Lateness: recipe.lateness,
    }
    return [stage(kernel) for stage, wanted in is_wanted.items() if wanted]


class AttendedSteps(Stage):
    """For a model with a GRU: the last interest, and the embeddings weighted by the attention."""

    def extend(self, inputs: Inputs, batch: Embedded, summary: Summary) -> Inputs:
        if summary.interests is None or summary.interests is batch.behaviours:
            return inputs
        attended = self.ops.sums(batch.behaviours, summary.attention, batch.ranges)
        return [*inputs, batch.ranges.last(summary.interests), attended]


class HistorySum(Stage):
    """For a model with attention: the history's sum, and its product with the candidate."""

    def extend(self, inputs: Inputs, batch: Embedded, summary: Summary) -> Inputs:
        if summary.interests is None:
            return inputs
        total = history_sum(self, batch)
        return [*inputs, total, batch.candidates * total]


def history_sum(layer: KernelLayer, batch: Embedded) -> tf.Tensor:
    """[C, E], on the ops that `layer` uses."""
    ones = tf.ones([tf.reduce_sum(batch.ranges.lengths)], batch.behaviours.dtype)
    return layer.ops.sums(batch.behaviours, ones, batch.ranges)


class Match(Stage):
    """The last behaviour, and each input's products with the candidate, which an MLP is slow to
    learn. An input of another width is projected first."""

    def __init__(self, kernel: str) -> None:
        super().__init__(kernel)
        self.projections: dict[str, Dense] = {}

    def extend(self, inputs: Inputs, batch: Embedded, summary: Summary) -> Inputs:
        inputs = [*inputs, batch.ranges.last(batch.behaviours)]
        products = [
            self._as_wide_as(batch.candidates, str(place), values) * batch.candidates
            for place, values in enumerate(inputs)
        ]
        inner_products = [tf.reduce_sum(product, axis=1, keepdims=True) for product in products]
        return inputs + products + inner_products

    def _as_wide_as(self, candidates: tf.Tensor, place: str, values: tf.Tensor) -> tf.Tensor:
        width = candidates.shape[-1]
        if values.shape[-1] == width:
            return values
        if place not in self.projections:
            self.projections[place] = Dense(width, use_bias=False, **self.inherited)
        return self.projections[place](values)


class CandidateAndContext(Stage):
    def extend(self, inputs: Inputs, batch: Embedded, summary: Summary) -> Inputs:
        return [*inputs, batch.candidates, *batch.context]


class Lateness(Stage):
    """1 / k for a user's kth event from the end. It is 1 unless training gives another."""

    def extend(self, inputs: Inputs, batch: Embedded, summary: Summary) -> Inputs:
        ones = tf.ones_like(batch.ranges.starts, tf.float32)
        lateness = batch.source.rows.get("lateness", ones)[:, None]
        return [*inputs, lateness, lateness * batch.candidates]
