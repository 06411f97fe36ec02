"""Turns the values of a counter's fields into one number, in stock ops.

The top bits are the counter's place, so that one sorted table can hold every counter.
"""

from collections.abc import Mapping, Sequence

import tensorflow as tf

from dien_tf.features.kind import Encoded, Kind, Text

NO_KEY = -1  # one of the fields has no value
HASH_BITS = 57
MOST_COUNTERS = 2 ** (63 - HASH_BITS)
_MULTIPLIER = 0x2545F4914F6CDD1D  # odd, so that multiplying by it loses no bits


def of_texts(texts: tf.Tensor) -> tf.Tensor:
    """A hash of each of one field's values. It needs no vocabulary, so new ids have one too."""
    # Callers write a flag in either way.
    texts = tf.where(tf.equal(texts, "true"), "1", tf.where(tf.equal(texts, "false"), "0", texts))
    hashes = tf.strings.to_hash_bucket_fast(texts, 2**HASH_BITS)
    return tf.where(tf.equal(texts, ""), tf.constant(NO_KEY, tf.int64), hashes)


class Counted(Text):
    """A feature as a part of counters' keys. Its one id is a hash, with no embedding."""

    def __init__(self, kind: Kind) -> None:
        assert isinstance(kind, Text)
        super().__init__(kind.feature, kind.fitted)
        self._kind = kind

    def encode(self, values: tf.Tensor) -> Encoded:
        return Encoded.of_ids(of_texts(self._kind.counted_text(values)))


def combined(place: int, fields: Sequence[str], hashes: Mapping[str, tf.Tensor]) -> tf.Tensor:
    """Each row's key in the counter at `place`, from the hashes of that counter's `fields`."""
    first, *others = (hashes[field] for field in fields)
    key, is_whole = first, first >= 0
    for part in others:
        key = key * _MULTIPLIER + part
        is_whole &= part >= 0
    key = tf.bitwise.bitwise_and(key, 2**HASH_BITS - 1) + (place << HASH_BITS)
    return tf.where(is_whole, key, tf.constant(NO_KEY, tf.int64))
