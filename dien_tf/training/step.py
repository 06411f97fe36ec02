"""The loss and the training step, the same on any number of replicas."""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

from dien_tf.core import replicas
from dien_tf.core.batch import Batch
from dien_tf.core.cluster import Cluster
from dien_tf.models import Model
from dien_tf.training.adam import Adam


class Losses(NamedTuple):
    """One replica's share of the global batch's losses: the shares add up to the means."""

    click: tf.Tensor
    auxiliary: tf.Tensor
    total: tf.Tensor


def losses(model: Model, batch: Batch, batch_rows: float, booster: Model | None = None) -> Losses:
    """With a booster, `total` is that of Rocket Launching (arXiv:1708.04106).

    `batch_rows` is the mean size of the global batches. Dividing by a batch's own size instead
    would give the rows of small batches more weight.
    """
    recipe = model.recipe
    if recipe.auxiliary_mean == "histories":
        terms = tf.size(batch.history_lengths)
    else:
        terms = tf.reduce_sum(tf.maximum(batch.history_lengths - 1, 0))
    own_counts = tf.cast(tf.stack([tf.size(batch.labels), terms]), tf.float32)
    rows, terms = tf.unstack(tf.maximum(replicas.total(own_counts), 1))

    def of(network: Model) -> tuple[tf.Tensor, Losses]:
        logits, summary = network.forward(batch, training=True)
        click = tf.reduce_sum(tf.nn.softplus((1 - 2 * batch.labels) * logits)) / batch_rows
        total, auxiliary = click, tf.zeros_like(click)
        if summary.auxiliary_losses is not None:
            auxiliary = tf.reduce_sum(summary.auxiliary_losses) / terms
            total += recipe.auxiliary_weight * auxiliary
        if summary.penalty is not None:
            # A replica pays in proportion to its rows. With none, a mean over them is NaN.
            total += tf.math.multiply_no_nan(summary.penalty, own_counts[0] / rows)
        return logits, Losses(click, auxiliary, total)

    logits, own = of(model)
    if booster is None:
        return own
    guide, boosted = of(booster)
    hint = tf.reduce_sum(tf.square(logits - tf.stop_gradient(guide))) / batch_rows
    return own._replace(total=own.total + boosted.total + recipe.hint_weight * hint)


class Stepper:
    """Runs many steps in one call, so that Python is not on a step's path."""

    def __init__(self, model: Model, cluster: Cluster, batch_rows: float) -> None:
        self.model, self.cluster, self.batch_rows = model, cluster, batch_rows
        with cluster.strategy.scope():
            units = model.recipe.booster_units
            self.booster = model.with_units(units) if units else None
            extra = [
                w
                for w in (self.booster.weights if self.booster else [])
                if w is not model.embedding.table
            ]
            trained = [weight.value for weight in model.weights + extra if weight.trainable]
            self.optimizer = Adam(trained, model.head.ops)
        # What training changes, beside the model.
        self.variables = self.optimizer.variables + [weight.value for weight in extra]
        self._graph = tf.function(self._steps, autograph=False)

    def _run(
        self, batches: Iterator[Batch], first: int, end: int, rate: float
    ) -> NDArray[np.float64]:
        # The fused ops share out their own work. Passing ops between threads as well only costs.
        in_order = not tf.config.get_visible_devices("GPU") and not self.cluster.distributed
        with tf.experimental.function_executor_type("SINGLE_THREADED_EXECUTOR" if in_order else ""):
            return self._graph(
                batches, tf.constant(first), tf.constant(end), tf.constant(rate)
            ).numpy()

    def warm_up(self, batches: Iterator[Batch]) -> None:
        """Builds the graph, and takes no step."""
        self._run(batches, 0, 0, 0.0)

    def run(
        self, batches: Iterator[Batch], first: int, count: int, rate: float
    ) -> tuple[Losses, int]:
        """Trains on `count` batches of an iterator. Returns the mean losses and the rows."""
        # A collective's shape cannot change within one call, and sparse gradients change theirs.
        bounds = (
            range(first, first + count + 1) if self.cluster.distributed else (first, first + count)
        )
        calls = [self._run(batches, start, end, rate) for start, end in itertools.pairwise(bounds)]
        *sums, rows = np.sum(calls, axis=0)
        return Losses(*(float(total) / count for total in sums)), int(rows)

    def _steps(
        self, batches: Iterator[Batch], first: tf.Tensor, end: tf.Tensor, rate: tf.Tensor
    ) -> tf.Tensor:
        cluster = self.cluster

        def advance(step: tf.Tensor, sums: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            batch = cluster.by_replica([next(batches) for _ in range(cluster.share.replicas)])
            shares = cluster.strategy.run(self._step, (batch, rate, step + 1))
            return step + 1, sums + cluster.strategy.reduce("SUM", shares, axis=None)

        start = (first, tf.zeros([len(Losses._fields) + 1], tf.float64))
        return tf.while_loop(lambda step, _: step < end, advance, start, parallel_iterations=1)[1]

    @tf.autograph.experimental.do_not_convert
    def _step(self, batch: Batch, rate: tf.Tensor, step: tf.Tensor) -> tf.Tensor:
        with tf.GradientTape() as tape:
            shares = losses(self.model, batch, self.batch_rows, self.booster)
        self.optimizer.apply(tape.gradient(shares.total, self.optimizer.weights), rate, step)
        return tf.cast([*shares, tf.cast(tf.size(batch.labels), shares.total.dtype)], tf.float64)
