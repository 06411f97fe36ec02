"""Stateless random choices inside the input pipeline."""

import numpy as np
import tensorflow as tf

from dien_tf.core.batch import Tensors, gathered
from dien_tf.core.ranges import Ranges
from dien_tf.features import Schema
from dien_tf.features.kind import UNKNOWN

RANDOM_LIMIT = 2**62
_MAX_BEHAVIOURS = 2**25
_KEY_STRIDE = 0x2545F4914F6CDD1D  # odd and large, so that its multiples lie far apart


def random_bits(counters: tf.Tensor) -> tf.Tensor:
    """An int64 below RANDOM_LIMIT for each of a vector of counters."""
    return tf.bitwise.bitwise_and(tf.bitcast(tf.fingerprint(counters), tf.int64), RANDOM_LIMIT - 1)


def key_at(keys: tf.Tensor, places: tf.Tensor) -> tf.Tensor:
    """A key of its own for each place within something that has a key."""
    return keys + tf.cast(places, tf.int64) * _KEY_STRIDE


def step_keys(keys: tf.Tensor, ranges: Ranges) -> tf.Tensor:
    """A counter for each step, from its range's random key and its place in the range."""
    starts = tf.cast(ranges.starts, tf.int64)
    return tf.gather(keys - starts * 2**16, ranges.owners) + tf.cast(ranges.rows, tf.int64) * 2**16


class PopularItems:
    """The training behaviours, laid end to end in order of item. Very many are thinned evenly."""

    def __init__(self, schema: Schema) -> None:
        items = schema.items[schema.items["behaviours"] > 0].reset_index(drop=True)
        # A draw runs off the end when there is no other item, and finds a blank one there.
        self.features = schema.encode(items.reindex(range(len(items) + 1)), "item")
        ids = self.features["item/ids"].numpy()[:-1, 0]
        order = ids.argsort(kind="stable")
        ends = items["behaviours"].to_numpy()[order].cumsum()
        scale = min(1, _MAX_BEHAVIOURS / max(1, items["behaviours"].sum()))
        repeats = np.diff((ends * scale).astype(np.int64), prepend=0)
        self.total = int(repeats.sum())
        self.entries = tf.constant(np.append(order.repeat(repeats), len(items)), tf.int32)
        rows = schema.kinds["item"].embedding_rows
        counts = np.bincount(ids[order], repeats, rows).astype(np.int32)
        self.firsts = tf.constant(counts.cumsum(dtype=np.int32) - counts)
        counts[UNKNOWN] = 0  # unknown items are not all the same one
        self.counts = tf.constant(counts)

    def other_than(self, items: tf.Tensor, bits: tf.Tensor) -> Tensors:
        """For each item's id, the `item` group of a behaviour on another item."""
        first, count = tf.gather(self.firsts, items), tf.gather(self.counts, items)
        drawn = tf.cast(bits % tf.cast(tf.maximum(self.total - count, 1), tf.int64), tf.int32)
        past_its_own = tf.where(drawn >= first, drawn + count, drawn)
        return gathered(self.features, tf.gather(self.entries, past_its_own))


def with_unknowns(ids: tf.Tensor, counters: tf.Tensor, rate: float) -> tf.Tensor:
    """Replaces each of `ids` [rows, columns] with UNKNOWN at this rate."""
    if not rate:
        return ids
    columns = ids.shape[1]
    bits = random_bits(tf.reshape(counters[:, None] + tf.range(columns, dtype=tf.int64), [-1]))
    is_kept = tf.reshape(bits, [-1, columns]) >= int(rate * RANDOM_LIMIT)
    return tf.where(is_kept, ids, UNKNOWN)
