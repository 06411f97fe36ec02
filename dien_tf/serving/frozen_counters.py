"""The counters that were saved with a model, looked up in stock ops."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import tensorflow as tf

from dien_tf.features.counters import keys, state
from dien_tf.features.counters.counting import UNKNOWN_STALENESS, Counting, file_name
from dien_tf.features.times import NO_TIME


class FrozenCounters:
    def __init__(self, counting: Counting, folder: Path) -> None:
        self.counting = counting
        entries = np.load(folder / file_name(counting.frozen_at))
        # The last row is for keys that are not there. Constants would not fit in an export.
        readings = np.pad(state.readings(entries, counting.frozen_at), [(0, 1), (0, 0)])
        self._keys = tf.Variable(np.append(entries["key"], np.iinfo(np.int64).max), trainable=False)
        self._readings = tf.Variable(readings, trainable=False)

    def read(self, hashes: Mapping[str, tf.Tensor], times: tf.Tensor) -> tf.Tensor:
        """[C, width], from each row's hash of each field, and its request's time."""
        counting = self.counting
        of_counters = [keys.combined(*each, hashes) for each in enumerate(counting.keys)]
        wanted = tf.reshape(tf.stack(of_counters, axis=1), [-1])
        places = tf.searchsorted(self._keys, wanted)
        is_found = tf.equal(tf.gather(self._keys, places), wanted)
        readings = tf.gather(self._readings, tf.where(is_found, places, self._keys.shape[0] - 1))
        seconds = counting.frozen_staleness(times)
        staleness = tf.where(tf.equal(times, NO_TIME), UNKNOWN_STALENESS, seconds)
        return tf.concat(
            [tf.reshape(readings, [-1, counting.width - 1]), staleness[:, None]], axis=1
        )
