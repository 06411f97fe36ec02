"""What a model makes of times: each behaviour's gap and age, and the hour and the weekday."""

import dataclasses
import math

import tensorflow as tf

from dien_tf.core.ranges import take
from dien_tf.features.times import NO_TIME
from dien_tf.layers.base import KernelLayer
from dien_tf.models.embedded import Embedded, Summary
from dien_tf.models.stage import Inputs, Stage

_BUCKETS = 16  # unknown, under a second, and then each four times as long as the last
_DAY_MS = 86_400_000


class TimedSteps(KernelLayer):
    """Adds each step's gap to its embedding, and lets its age raise or lower its attention."""

    def __init__(self, kernel: str, width: int) -> None:
        super().__init__(kernel)
        self.of_gap = self.weight("of_gap", (_BUCKETS, width), "zeros")
        self.of_age = self.weight("of_age", (_BUCKETS,), "zeros")
        self.built = True

    def added_to(self, batch: Embedded) -> Embedded:
        times, ranges = batch.source.steps["time"], batch.ranges
        steps = tf.range(tf.size(times))
        is_first = tf.equal(steps, tf.gather(batch.histories.starts, batch.histories.owners))
        earlier = tf.where(is_first, tf.constant(NO_TIME, tf.int64), tf.roll(times, 1, axis=0))
        now = tf.gather(batch.source.rows["request_time"], ranges.owners)
        ages = _bucket(tf.gather(times, ranges.rows), now)
        return dataclasses.replace(
            batch,
            behaviours=batch.behaviours + take(self.to_math(self.of_gap), _bucket(earlier, times)),
            attention_bias=take(self.to_math(self.of_age), ages),
        )


class RequestTime(Stage):
    """The hour and the weekday in UTC, and the age of the last behaviour."""

    def extend(self, inputs: Inputs, batch: Embedded, summary: Summary) -> Inputs:
        now = batch.source.rows["request_time"]
        last = batch.ranges.last(batch.source.steps["time"][:, None])[:, 0]
        turns = tf.stack([now % period / period for period in (_DAY_MS, 7 * _DAY_MS)], axis=1)
        angles = 2 * math.pi * tf.cast(turns, tf.float32)
        clock = tf.concat([tf.sin(angles), tf.cos(angles)], axis=1)
        clock = tf.where(tf.not_equal(now, NO_TIME)[:, None], clock, 0.0)
        return [*inputs, clock, tf.one_hot(_bucket(last, now), _BUCKETS)]


def _bucket(earlier: tf.Tensor, later: tf.Tensor) -> tf.Tensor:
    """Of the time between, with 0 where either is unknown."""
    edges = [1000.0 * 4**power for power in range(_BUCKETS - 2)]
    buckets = tf.raw_ops.Bucketize(input=later - earlier, boundaries=edges) + 1
    return tf.where(tf.equal(earlier, NO_TIME) | tf.equal(later, NO_TIME), 0, buckets)
