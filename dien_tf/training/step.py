"""The training step, the same on any number of replicas."""

import itertools
from collections.abc import Iterator

import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

from dien_tf.core.batch import Batch
from dien_tf.core.cluster import Cluster
from dien_tf.models import Model
from dien_tf.training.adam import Adam
from dien_tf.training.task import Losses, Task


class Stepper:
    """Runs many steps in one call, so that Python is not on a step's path.

    Attributes:
        variables: What training changes, besides the model, by name.
    """

    def __init__(self, model: Model, cluster: Cluster, batch_weight: float) -> None:
        self.cluster = cluster
        with cluster.strategy.scope():
            units = model.recipe.booster_units
            self.task = Task(model, batch_weight, model.with_units(units) if units else None)
            named = self.task.variables()
            trained = {name: each.value for name, each in named.items() if each.trainable}
            self.optimizer = Adam(trained, model.head.ops)
        own = model.named_variables()
        boosters = {name: each.value for name, each in named.items() if name not in own}
        self.variables = self.optimizer.variables | boosters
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
            shares = self.task.losses(batch)
        self.optimizer.apply(tape.gradient(shares.total, self.optimizer.weights), rate, step)
        return tf.cast([*shares, tf.cast(tf.size(batch.lengths), shares.total.dtype)], tf.float64)
