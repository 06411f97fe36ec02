"""Puts a row's counters on scales that a network can learn from."""

import dataclasses

import numpy as np
import tensorflow as tf

from dien_tf.features.counters.counting import Counting

_SMALLEST_COUNT = 0.1  # a decayed count well below this is as good as none
_LEAST_DEVIATION = 0.1  # so that an input which hardly varied in training cannot swamp the others


def standardised(counting: Counting, numbers: tf.Tensor) -> tf.Tensor:
    """[C, inputs], from the rows' [C, width]."""
    return (_logarithms(counting, numbers) - counting.means) / counting.deviations


def fitted(counting: Counting, training_rows: tf.Tensor) -> Counting:
    inputs = _logarithms(counting, training_rows).numpy().astype(np.float64)
    deviations = np.hypot(inputs.std(axis=0), _LEAST_DEVIATION)
    return dataclasses.replace(
        counting, means=inputs.mean(axis=0).tolist(), deviations=deviations.tolist()
    )


def _logarithms(counting: Counting, numbers: tf.Tensor) -> tf.Tensor:
    """A ratio of counts is a difference of these, which one layer can learn."""
    readings = tf.reshape(numbers[:, :-1], [-1, len(counting.keys), counting.reading_width])
    counts, ages = readings[:, :, :-2], readings[:, :, -2:]
    is_seen = tf.cast(ages[:, :, 1:] > 0, tf.float32)
    # An age of about a day gives 0, as does none at all.
    of_ages = is_seen * (tf.math.log(ages + 60) - 11) / 3
    parts = [tf.math.log(1 + counts / _SMALLEST_COUNT) / 4, of_ages, is_seen]
    if "impressions" in counting.measures:
        clicks, impressions = (
            counts[:, :, counting.measures.index(name) :: len(counting.measures)]
            for name in ("clicks", "impressions")
        )
        parts.append(tf.math.log((clicks + 1) / (tf.maximum(impressions - clicks, 0) + 1)))
    joined = tf.concat(parts, axis=2)

    staleness = numbers[:, -1:]
    of_staleness = [
        tf.math.log(1 + tf.maximum(staleness, 0) / 3600) / 4,
        tf.cast(staleness > 0, tf.float32),
        tf.cast(staleness < 0, tf.float32),
    ]
    return tf.concat(
        [tf.reshape(joined, [-1, joined.shape[1] * joined.shape[2]]), *of_staleness], axis=1
    )
