"""Stateless random choices inside the input pipeline."""

import numpy as np
import tensorflow as tf

from dien_tf.core.ranges import Ranges
from dien_tf.data.store.manifest import Prepared
from dien_tf.features.fields import UNKNOWN

RANDOM_LIMIT = 2**62
_MAX_BEHAVIOURS = 2**25


def random_bits(counters: tf.Tensor) -> tf.Tensor:
    """An int64 below RANDOM_LIMIT for each of a vector of counters."""
    return tf.bitwise.bitwise_and(tf.bitcast(tf.fingerprint(counters), tf.int64), RANDOM_LIMIT - 1)


class PopularItems:
    """The training behaviours, laid end to end in order of item. Very many are thinned evenly."""

    def __init__(self, data: Prepared) -> None:
        items = data.items[data.items["behaviours"] > 0]
        ids = data.encode(items, data.manifest.item_fields)
        order = ids[:, 0].argsort(kind="stable")
        ids, ends = ids[order], items["behaviours"].to_numpy()[order].cumsum()
        scale = min(1, _MAX_BEHAVIOURS / max(1, items["behaviours"].sum()))
        repeats = np.diff((ends * scale).astype(np.int64), prepend=0)
        self.total = int(repeats.sum())
        # A draw runs off the end when there is no other item, and finds the unknown ids there.
        self.ids = tf.constant(np.pad(ids, [(0, 1), (0, 0)], constant_values=UNKNOWN))
        self.entries = tf.constant(
            np.arange(len(ids) + 1, dtype=np.int32).repeat(np.append(repeats, 1))
        )
        counts = np.bincount(ids[:, 0], repeats, data.manifest.sizes["item"]).astype(np.int32)
        self.firsts = tf.constant(counts.cumsum(dtype=np.int32) - counts)
        counts[UNKNOWN] = 0  # behaviours without an item are not all the same one
        self.counts = tf.constant(counts)

    def other_than(self, items: tf.Tensor, bits: tf.Tensor) -> tf.Tensor:
        """For each item's row, the ids of a behaviour on another item."""
        first, count = tf.gather(self.firsts, items), tf.gather(self.counts, items)
        drawn = tf.cast(bits % tf.cast(tf.maximum(self.total - count, 1), tf.int64), tf.int32)
        drawn += count * tf.cast(drawn >= first, tf.int32)
        return tf.gather(self.ids, tf.gather(self.entries, drawn))


def step_keys(keys: tf.Tensor, ranges: Ranges) -> tf.Tensor:
    """A counter for each step, from its range's random key and its place in the range."""
    starts = tf.cast(ranges.starts, tf.int64)
    return tf.gather(keys - starts * 2**16, ranges.owners) + tf.cast(ranges.rows, tf.int64) * 2**16


def with_unknowns(ids: tf.Tensor, counters: tf.Tensor, rate: float) -> tf.Tensor:
    """Replaces each of `ids` [rows, fields] with UNKNOWN, which is 0, at this rate."""
    if not rate or not ids.shape[1]:
        return ids
    limit = int(rate * RANDOM_LIMIT)
    kept = [
        tf.cast(random_bits(counters + field) >= limit, tf.int32) for field in range(ids.shape[1])
    ]
    return ids * tf.stack(kept, axis=1)
