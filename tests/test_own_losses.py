"""A user's model keeps its regularizers and added losses, on any number of replicas."""

import keras
import numpy as np
import pytest
import tensorflow as tf

import dien_tf
from dien_tf import layers
from dien_tf.config import Config
from dien_tf.models import Summary
from dien_tf.models.dien import Dien
from tests.one_update import state_after_steps
from tests.support import assert_close, losses, random_batch, small_schema


class Regularized(Dien):
    def setup(self):
        super().setup()
        self.dense = keras.layers.Dense(2, kernel_regularizer=keras.regularizers.L2(0.5))

    def summarize(self, batch, training):
        summary = super().summarize(batch, training)
        self.add_loss(tf.reduce_mean(tf.square(batch.candidates)))
        return Summary([self.dense(summary.features[0])], None, summary.auxiliary_losses)


class Synchronized(Regularized):
    def setup(self):
        super().setup()
        self.dice = layers.Dice()

    def summarize(self, batch, training):
        summary = super().summarize(batch, training)
        return summary._replace(features=[self.dice(summary.features[0], training=training)])


def build(kind=Regularized):
    keras.utils.set_random_seed(0)
    recipe = Config.from_options({"embedding_width": 3, "units": 6, "head": (7, 5)}).recipe
    return kind(recipe, small_schema(), "fused")


def test_each_is_paid_once_in_every_step():
    model, batch = build(), random_batch()
    expected = 0.5 * np.square(model.dense.kernel.numpy()).sum()
    expected += np.square(model.embed(batch).candidates).mean()
    for _ in range(2):
        found = losses(model, batch)
        assert_close(found.total - found.click - found.auxiliary, expected)


def test_uneven_and_empty_replicas_make_the_same_updates():
    alone = state_after_steps(build, strategy="single")
    for actual, expected in zip(state_after_steps(build, cpu_replicas=2), alone, strict=True):
        assert_close(actual, expected)


def test_losses_that_replicas_would_mix_up_are_refused():
    with pytest.raises(dien_tf.DienError, match="add_loss"):
        state_after_steps(lambda: build(Synchronized), cpu_replicas=2)
