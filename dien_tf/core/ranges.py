"""Ragged data without padding: `(start, length)` ranges into shared rows."""

import functools

import tensorflow as tf


class Ranges:
    """S ranges of rows, which may overlap. Their P steps are listed range by range.

    Args:
        starts: [S] int32, each range's first row.
        lengths: [S] int32, from 0.
    """

    def __init__(self, starts: tf.Tensor, lengths: tf.Tensor) -> None:
        self.starts = starts
        self.lengths = lengths

    @classmethod
    def consecutive(cls, lengths: tf.Tensor) -> "Ranges":
        """Ranges that follow one another from row 0."""
        return cls(tf.cumsum(lengths, exclusive=True), lengths)

    @functools.cached_property
    def count(self) -> tf.Tensor:
        return tf.size(self.lengths)

    @functools.cached_property
    def rows(self) -> tf.Tensor:
        """[P], the row that each step reads."""
        return self._row_ranges.rt_dense_values

    @functools.cached_property
    def owners(self) -> tf.Tensor:
        """[P], the range that each step belongs to."""
        # A step's range is the number of ranges that end at or before it.
        ends = self._row_ranges.rt_nested_splits[1:]
        steps = tf.size(self.rows)
        return tf.cumsum(tf.math.unsorted_segment_sum(tf.ones_like(ends), ends, steps + 1))[:-1]

    @functools.cached_property
    def _row_ranges(self) -> tf.Tensor:
        return tf.raw_ops.RaggedRange(
            starts=self.starts, limits=self.starts + self.lengths, deltas=1, Tsplits=tf.int32
        )

    def last(self, rows: tf.Tensor) -> tf.Tensor:
        """[N, D] to [S, D]: each range's last row, or zeros if it is empty."""
        places = (self.starts + self.lengths) * tf.sign(self.lengths)
        return take(tf.pad(rows, [[1, 0], [0, 0]]), places)

    def sum(self, values: tf.Tensor) -> tf.Tensor:
        """[P, ...] to [S, ...]. An empty range sums to zero."""
        return tf.math.unsorted_segment_sum(values, self.owners, self.count)


def take(values: tf.Tensor, indices: tf.Tensor) -> tf.Tensor:
    """`tf.gather` whose gradient is dense at once, as an activation's should be."""

    @tf.custom_gradient
    def gather(values: tf.Tensor) -> tuple[tf.Tensor, object]:
        def gradient(upstream: tf.Tensor) -> tf.Tensor:
            return tf.math.unsorted_segment_sum(upstream, indices, tf.shape(values)[0])

        return tf.gather(values, indices), gradient

    return gather(values)
