"""What every model shares: embeddings in, a head out. A model supplies the part between."""

import collections
import dataclasses
import re
import threading
from collections.abc import Callable
from typing import Any

import keras
import tensorflow as tf

from dien_tf import layers
from dien_tf.config import Recipe
from dien_tf.core.batch import Batch, renamed
from dien_tf.core.ranges import Ranges
from dien_tf.errors import DienError
from dien_tf.features import Schema
from dien_tf.models import head_inputs
from dien_tf.models.calibration import Calibration
from dien_tf.models.embedded import Embedded, Summary
from dien_tf.models.embedder import Embedder
from dien_tf.models.timing import TimedSteps


class Model(keras.Model):
    """A click model. Call it on a `Batch` for each candidate's probability, [C].

    A subclass creates its layers in `setup`, and uses them in `summarize`.

    Args:
        recipe: The network's options.
        schema: Its features.
        kernel: "auto", "fused" or "tf", for its layers.
        embedding: Another model's table, to share.

    Attributes:
        calibration: What turns its logits into probabilities.
        logit_offset: Undoes the sampling of non-clicks. It is added at inference.
    """

    head_activation = "dice"
    has_auxiliary_loss = False

    def __init__(
        self,
        recipe: Recipe,
        schema: Schema,
        kernel: str = "auto",
        embedding: layers.FieldEmbedding | None = None,
    ) -> None:
        super().__init__()
        self.recipe, self.schema, self.kernel = recipe, schema, kernel
        self.calibration, self.logit_offset = Calibration(), 0.0
        sizes = [kind.embedding_rows for kind in schema.kinds.values()]
        self.embedding = embedding or layers.FieldEmbedding(
            sizes, recipe.embedding_width, kernel=kernel
        )
        self.head = layers.MLP(recipe.head, self.head_activation, kernel=kernel)
        self.stages = head_inputs.stages(recipe, schema, kernel)
        self.setup()
        self.embedder = Embedder(schema, recipe.embedding_width)
        self.timed_steps = None
        if recipe.times and schema.counting:
            self.timed_steps = TimedSteps(
                kernel, recipe.embedding_width * len(schema.group("item"))
            )
        self.built = True
        self(self._blank_batch())  # creates the weights of layers that wait for their first call

    def setup(self) -> None:
        """Creates the model's own layers, from `self.recipe`."""

    def summarize(self, batch: Embedded, training: bool) -> Summary:
        """Turns each candidate's history into features for the head."""
        raise NotImplementedError

    def call(
        self, batch: Batch, training: bool = False, return_parts: bool = False
    ) -> tf.Tensor | tuple[tf.Tensor, Summary]:
        """With `return_parts`, it returns what `forward` does."""
        self._calling_thread = threading.get_ident()
        embedded = self.embed(batch)
        summary = self.summarize(embedded, training)
        if training and self.losses:
            summary = summary._replace(penalty=self._penalty())
        inputs = summary.features
        for stage in self.stages:
            inputs = stage.extend(inputs, embedded, summary)
        logits = self.head(tf.concat(inputs, axis=1), training=training)
        if summary.logits is not None:
            logits += summary.logits
        if return_parts:
            return logits, summary
        slope, offset = self.calibration
        return tf.sigmoid(slope * (logits + self.logit_offset) + offset)

    def forward(self, batch: Batch, training: bool = False) -> tuple[tf.Tensor, Summary]:
        """The logits [C] as they are trained, and what led to them."""
        return self(batch, training=training, return_parts=True)

    def embed(self, batch: Batch) -> Embedded:
        embedded = self.embedder.embed(batch, self.embedding)
        return self.timed_steps.added_to(embedded) if self.timed_steps else embedded

    def _penalty(self) -> tf.Tensor:
        """The sum of the regularizers and added losses.

        Replicas take turns at a layer that synchronises them, and Keras keeps one list of losses
        for all. So the list is read before the head, whose Dice is such a layer.
        """
        of_weights = [weight for weight in self.trainable_weights if weight.regularizer]
        if self._calling_thread != threading.get_ident() and len(self.losses) > len(of_weights):
            raise DienError(
                "on several replicas, a model cannot use add_loss or an activity regularizer "
                "together with Dice or a synchronized batch norm; use --strategy=single"
            )
        return tf.add_n([tf.reduce_sum(tf.cast(loss, tf.float32)) for loss in self.losses])

    @property
    def needs_negatives(self) -> bool:
        return self.has_auxiliary_loss and self.recipe.auxiliary_weight > 0

    def batch_spec(self, with_negatives: bool = False) -> Batch:
        """The shapes of a batch that has no labels."""
        items, vector = self.schema.spec("item"), tf.TensorSpec([None], tf.int32)
        steps = items | self.schema.spec("behaviour")
        if with_negatives:
            steps |= renamed(items, "item", "negative")
        rows = items | self.schema.spec("context")
        if counting := self.schema.counting:
            steps["time"] = rows["request_time"] = tf.TensorSpec([None], tf.int64)
            rows["counters"] = tf.TensorSpec([None, counting.width], tf.float32)
        return Batch(steps, rows, vector, vector, vector)

    def _blank_batch(self) -> Batch:
        """One candidate with a history of one step."""
        ones = tf.nest.map_structure(
            lambda spec: tf.ones([1, *spec.shape[1:]], spec.dtype),
            self.batch_spec(self.needs_negatives),
        )
        unknown = [
            {name: 0 * values if name.endswith("/ids") else values for name, values in part.items()}
            for part in (ones.steps, ones.rows)
        ]
        return ones._replace(steps=unknown[0], rows=unknown[1], starts=0 * ones.starts)

    def scoring_function(self) -> Callable[[Batch], tf.Tensor]:
        """The logits before calibration, as one graph, for batches without labels or negatives."""

        def logits(batch: Batch) -> tf.Tensor:
            return self.forward(batch)[0] + self.logit_offset

        return tf.function(logits, autograph=False).get_concrete_function(self.batch_spec())

    @property
    def output_bias(self) -> keras.Variable:
        return self.head.stages[-1].bias

    def named_variables(self) -> dict[str, keras.Variable]:
        """By names that are the same in every process, such as `augru/kernel#0`."""
        seen: collections.Counter[str] = collections.Counter()
        named = {}
        for variable in self.variables:
            # Keras numbers layers by how many the process has made before.
            path = re.sub(r"_\d+(?=/)", "", variable.path)
            named[f"{path}#{seen[path]}"] = variable
            seen[path] += 1
        return named

    def with_units(self, units: int) -> "Model":
        """A model like this one, of another width, that shares its embeddings."""
        recipe = dataclasses.replace(self.recipe, units=units)
        model = type(self)(recipe, self.schema, self.kernel, self.embedding)
        model.output_bias.assign(self.output_bias.numpy())
        return model

    def weighted_sum(self, rows: tf.Tensor, weights: tf.Tensor, ranges: Ranges) -> tf.Tensor:
        """[N, D] and [P] to [C, D]."""
        return self.head.ops.sums(rows, weights, ranges)

    def history_sum(self, batch: Embedded) -> tf.Tensor:
        """[C, E]."""
        return head_inputs.history_sum(self.head, batch)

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
