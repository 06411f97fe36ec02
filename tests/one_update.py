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
        behaviours=batch.behaviours[steps],
        negatives=batch.negatives[steps],
        history_lengths=batch.history_lengths[first:end],
        candidate_starts=batch.candidate_starts[rows] - steps.start,
        **{
            name: getattr(batch, name)[rows]
            for name in ("candidates", "context", "candidate_lengths", "labels", "lateness")
        },
    )


def state_after_steps(build=small_model, **execution):
    """Weights, Dice's statistics and Adam's averages, which show a gradient's scale."""
    cluster = Cluster(Execution(**execution))
    with cluster.strategy.scope():
        model = build()
    batches = []
    for seed, cut in enumerate(CUTS):
        batch = random_batch(LENGTHS, seed)
        batch = batch._replace(lateness=tf.ones_like(batch.labels))
        parts = [part(batch, 0, cut), part(batch, cut, 6)] if cluster.distributed else [batch]
        batches += parts[cluster.share.worker :: cluster.share.workers]
    floats = tf.TensorSpec([None])
    spec = model.batch_spec()._replace(labels=floats, lateness=floats)
    stepper = Stepper(model, cluster, batch_rows=2 * len(LENGTHS))
    dataset = tf.data.Dataset.from_generator(lambda: batches, output_signature=spec)
    losses, rows = stepper.run(iter(dataset), 0, len(CUTS), 0.01)
    variables = [*model.variables, *stepper.optimizer.variables]
    return [np.array([*losses, rows]), *(variable.numpy() for variable in variables)]


if __name__ == "__main__":
    np.savez(sys.argv[1], *state_after_steps())
