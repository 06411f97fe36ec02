"""What the head is given besides a model's own features. A recipe chooses among these stages."""

import tensorflow as tf

from dien_tf.config import Recipe
from dien_tf.features import Schema
from dien_tf.features.counters import scaling
from dien_tf.features.counters.counting import Counting
from dien_tf.layers.base import KernelLayer
from dien_tf.layers.mlp import Dense
from dien_tf.models.embedded import Embedded, Summary
from dien_tf.models.stage import Inputs, Stage
from dien_tf.models.timing import RequestTime


def stages(recipe: Recipe, schema: Schema, kernel: str) -> list[Stage]:
    is_wanted = {
        AttendedSteps: recipe.match_features,
        HistorySum: recipe.history_sum,
        Match: recipe.match_features,
        CandidateAndContext: True,
        LastingMatch: recipe.lasting_match,
        Lateness: recipe.lateness,
        RequestTime: recipe.times and schema.counting,
    }
    chosen = [stage(kernel) for stage, wanted in is_wanted.items() if wanted]
    if recipe.counters and schema.counting:
        chosen.append(Counters(kernel, schema.counting))
    return chosen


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
        return inputs + self._products(inputs, batch.candidates)

    def _products(self, inputs: Inputs, candidates: tf.Tensor) -> Inputs:
        """Each input's product with the candidates, and then the sum of each."""
        products = [
            self._as_wide_as(candidates, str(place), values) * candidates
            for place, values in enumerate(inputs)
        ]
        return products + [tf.reduce_sum(product, axis=1, keepdims=True) for product in products]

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


class LastingMatch(Match):
    """The candidate's products with what changes slowly: the whole history, and the user with the
    context, as in a matrix factorisation."""

    def extend(self, inputs: Inputs, batch: Embedded, summary: Summary) -> Inputs:
        # A sum of unrelated vectors grows with the root of their number.
        size = tf.sqrt(tf.cast(batch.ranges.lengths, tf.float32) + 1)
        whole = history_sum(self, batch) / size[:, None]
        return [*inputs, whole, *self._products([whole, *batch.context], batch.candidates)]


class Lateness(Stage):
    """1 / k for a user's kth event from the end. It is 1 unless training gives another."""

    def extend(self, inputs: Inputs, batch: Embedded, summary: Summary) -> Inputs:
        ones = tf.ones_like(batch.ranges.starts, tf.float32)
        lateness = batch.source.rows.get("lateness", ones)[:, None]
        return [*inputs, lateness, lateness * batch.candidates]


class Counters(Stage):
    def __init__(self, kernel: str, counting: Counting) -> None:
        super().__init__(kernel)
        self.counting = counting

    def extend(self, inputs: Inputs, batch: Embedded, summary: Summary) -> Inputs:
        return [*inputs, scaling.standardised(self.counting, batch.source.rows["counters"])]
