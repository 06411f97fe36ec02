"""What every model shares: embeddings in, a head out. A model supplies the part between."""

import dataclasses
import threading
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import keras
import tensorflow as tf

from dien_tf import layers
from dien_tf.config import Recipe
from dien_tf.core.batch import Batch
from dien_tf.core.ranges import Ranges, take
from dien_tf.errors import DienError
from dien_tf.evaluation.calibration import Calibration


@dataclasses.dataclass
class Embedded:
    """A batch as vectors of width E: S histories of N behaviours, and C candidates."""

    behaviours: tf.Tensor  # [N, E]
    histories: Ranges  # S ranges into the behaviours
    candidates: tf.Tensor  # [C, E]
    ranges: Ranges  # C ranges into the behaviours, each a prefix of a history; P steps in all
    negatives: tf.Tensor | None  # [N, E] in training, if the model has an auxiliary loss
    lateness: tf.Tensor  # [C, 1]
    ids: Batch  # what the vectors were looked up from

    def padded(self) -> tuple[tf.Tensor, tf.Tensor]:
        """Each candidate's history as [C, T, E], zero on the right, and its mask [C, T]."""
        longest = tf.maximum(tf.reduce_max(self.ranges.lengths), 1)
        mask = tf.sequence_mask(self.ranges.lengths, longest)
        places = tf.where(mask, self.ranges.starts[:, None] + tf.range(longest) + 1, 0)
        return take(tf.pad(self.behaviours, [[1, 0], [0, 0]]), places), mask


class Summary(NamedTuple):
    """What a model makes of the histories."""

    features: list[tf.Tensor]  # each [C, any width], for the head
    logits: tf.Tensor | None = None  # [C], added to the head's
    auxiliary_losses: tf.Tensor | None = None  # [S]
    attention: tf.Tensor = None  # [P], if the model has any
    penalty: tf.Tensor | None = None  # the sum of Keras' `losses`, which the skeleton fills in


class Model(keras.Model):
    """Subclasses create their layers in `setup` and use them in `summarize`."""

    head_activation = "dice"
    has_auxiliary_loss = False
    logit_offset = 0.0  # undoes the sampling of non-clicks, at inference

    def __init__(
        self,
        recipe: Recipe,
        item_sizes: Sequence[int],
        context_sizes: Sequence[int],
        kernel: str,
        embedding: layers.FieldEmbedding | None = None,
    ) -> None:
        super().__init__()
        self.recipe, self.kernel = recipe, kernel
        self.calibration = Calibration()
        self.item_field_count, self.context_field_count = len(item_sizes), len(context_sizes)
        self.embedding = embedding or layers.FieldEmbedding(
            [*item_sizes, *context_sizes], recipe.embedding_width, kernel=kernel
        )
        self.head = layers.MLP(recipe.head, self.head_activation, kernel=kernel)
        if recipe.match_features:
            self.match = layers.Match(kernel=kernel)
        self.setup()
        self.built = True
        # One row of unknown ids creates the weights of the layers that wait for their first call.
        specs = [spec and tf.zeros([1, *spec.shape[1:]], spec.dtype) for spec in self.batch_spec()]
        one = tf.ones([1], tf.int32)
        self.forward(Batch(*specs)._replace(history_lengths=one, candidate_lengths=one))

    def setup(self) -> None:
        """Creates the model's own layers, from `self.recipe`."""

    def summarize(self, batch: Embedded, training: bool) -> Summary:
        raise NotImplementedError

    @property
    def needs_negatives(self) -> bool:
        return self.has_auxiliary_loss and self.recipe.auxiliary_weight > 0

    def batch_spec(self) -> Batch:
        items = tf.TensorSpec([None, self.item_field_count], tf.int32)
        context = tf.TensorSpec([None, self.context_field_count], tf.int32)
        vector = tf.TensorSpec([None], tf.int32)
        negatives = items if self.needs_negatives else None
        return Batch(items, vector, items, context, vector, vector, negatives=negatives)

    def forward(self, batch: Batch, training: bool = False) -> tuple[tf.Tensor, Summary]:
        """Returns the logits [C], and what led to them."""
        return self(batch=batch, training=training)

    def call(self, batch: Batch, training: bool = False) -> tuple[tf.Tensor, Summary]:
        self._calling_thread = threading.get_ident()
        embedded, context = self.embed(batch)
        summary = self.summarize(embedded, training)
        if training and self.losses:
            summary = summary._replace(penalty=self._penalty())
        inputs = summary.features
        if self.recipe.match_features:
            inputs = [*inputs, embedded.ranges.last(embedded.behaviours)]
            inputs += self.match(inputs, embedded.candidates)
        inputs = [*inputs, embedded.candidates, *context]
        if self.recipe.lateness:
            inputs += [embedded.lateness, embedded.lateness * embedded.candidates]
        features = tf.concat(inputs, axis=1)
        logits = self.head(features, training=training)
        return (logits if summary.logits is None else logits + summary.logits), summary

    def _penalty(self) -> tf.Tensor:
        """Replicas take turns at a layer that synchronises them, and Keras keeps one list of
        losses for all. So the list is read before the head, whose Dice is such a layer."""
        of_weights = [weight for weight in self.trainable_weights if weight.regularizer]
        if self._calling_thread != threading.get_ident() and len(self.losses) > len(of_weights):
            raise DienError(
                "on several replicas, a model cannot use add_loss or an activity regularizer "
                "together with Dice or a synchronized batch norm; use --strategy=single"
            )
        return tf.add_n([tf.reduce_sum(tf.cast(loss, tf.float32)) for loss in self.losses])

    def embed(self, batch: Batch) -> tuple[Embedded, list[tf.Tensor]]:
        """Also returns the context's vectors, in a list that is empty if there are none."""
        items = [batch.behaviours, batch.candidates]
        items += [] if batch.negatives is None else [batch.negatives]
        context = [batch.context] if self.context_field_count else []
        vectors = self.embedding(
            items + context, first_fields=[0] * len(items) + [self.item_field_count] * len(context)
        )
        lateness = (
            tf.ones_like(batch.candidate_starts, tf.float32)
            if batch.lateness is None
            else batch.lateness
        )
        embedded = Embedded(
            behaviours=vectors[0],
            histories=Ranges.consecutive(batch.history_lengths),
            candidates=vectors[1],
            ranges=Ranges(batch.candidate_starts, batch.candidate_lengths),
            negatives=None if batch.negatives is None else vectors[2],
            lateness=lateness[:, None],
            ids=batch,
        )
        return embedded, vectors[len(items) :]

    def uncalibrated_logits(self, batch: Batch) -> tf.Tensor:
        return self.forward(batch)[0] + self.logit_offset

    def probabilities(self, batch: Batch) -> tf.Tensor:
        slope, offset = self.calibration
        return tf.sigmoid(slope * self.uncalibrated_logits(batch) + offset)

    def scoring_function(self) -> Callable[[Batch], tf.Tensor]:
        """`uncalibrated_logits` as one graph, for batches without labels or negatives."""
        spec = self.batch_spec()._replace(negatives=None)
        return tf.function(self.uncalibrated_logits, autograph=False).get_concrete_function(spec)

    @property
    def output_bias(self) -> keras.Variable:
        return self.head.stages[-1].bias

    def with_units(self, units: int) -> "Model":
        """A model like this one, of another width, that shares its embeddings."""
        sizes, items = self.embedding.sizes, self.item_field_count
        recipe = dataclasses.replace(self.recipe, units=units)
        model = type(self)(recipe, sizes[:items], sizes[items:], self.kernel, self.embedding)
        model.output_bias.assign(self.output_bias.numpy())
        return model

    def weighted_sum(self, rows: tf.Tensor, weights: tf.Tensor, ranges: Ranges) -> tf.Tensor:
        """[N, D] and [P] to [C, D]."""
        return self.head.ops.sums(rows, weights, ranges)

    def history_sum(self, batch: Embedded) -> tf.Tensor:
        """[C, E]."""
        ones = tf.ones([tf.reduce_sum(batch.ranges.lengths)], batch.behaviours.dtype)
        return self.weighted_sum(batch.behaviours, ones, batch.ranges)

    def sum_features(self, batch: Embedded) -> list[tf.Tensor]:
        """The history's sum, and its product with the candidate."""
        total = self.history_sum(batch)
        return [total, batch.candidates * total]

    def recurrent(self, layer: type[keras.layers.Layer], **options: Any) -> keras.layers.Layer:
        """A recurrent layer with the recipe's settings."""
        return layer(
            self.recipe.units,
            reset_after=self.recipe.reset_after,
            kernel=self.kernel,
            recurrent_initializer="glorot_uniform",
            gate_bias=self.recipe.gate_bias,
            **options,
        )
