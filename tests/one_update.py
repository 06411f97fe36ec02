"""Trains a few steps on given divisions of a batch. Workers run this file as a program."""

import sys

import numpy as np
import tensorflow as tf

from dien_tf.config import Execution
from dien_tf.core.cluster import Cluster
from dien_tf.training.step import Stepper
from tests.support import random_batch, small_model

LENGTHS = (3, 0, 7, 1, 4, 2)
# The first replica's histories in each step: even, uneven, none and all.
CUTS = (3, 1, 0, 6)


def part(batch, first, end):
    steps, rows = slice(sum(LENGTHS[:first]), sum(LENGTHS[:end])), slice(2 * first, 2 * end)
    return batch._replace(
        steps={name: values[steps] for name, values in batch.steps.items()},
        rows={name: values[rows] for name, values in batch.rows.items()},
        history_lengths=batch.history_lengths[first:end],
        starts=batch.starts[rows] - steps.start,
        lengths=batch.lengths[rows],
    )


def state_after_steps(build=small_model, **execution):
    """Weights, Dice's statistics and Adam's averages, which show a gradient's scale."""
    cluster = Cluster(Execution(**execution))
    with cluster.strategy.scope():
        model = build()
    batches = []
    for seed, cut in enumerate(CUTS):
        batch = random_batch(LENGTHS, seed)
        parts = [part(batch, 0, cut), part(batch, cut, 6)] if cluster.distributed else [batch]
        batches += parts[cluster.share.worker :: cluster.share.workers]
    spec = model.batch_spec(with_negatives=True)
    spec.rows["label"] = tf.TensorSpec([None])
    stepper = Stepper(model, cluster, batch_weight=2 * len(LENGTHS))
    dataset = tf.data.Dataset.from_generator(lambda: batches, output_signature=spec)
    losses, rows = stepper.run(iter(dataset), 0, len(CUTS), 0.01)
    variables = [*model.variables, *stepper.optimizer.variables.values()]
    return [np.array([*losses, rows]), *(variable.numpy() for variable in variables)]


if __name__ == "__main__":
    np.savez(sys.argv[1], *state_after_steps())
