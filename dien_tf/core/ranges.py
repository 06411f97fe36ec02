"""Ragged data without padding: `(start, length)` ranges into shared rows."""

import functools

import tensorflow as tf


class Ranges:
    """Sequences of different lengths, each given as a range of the rows of one tensor.

    Ranges may overlap, so histories with a common beginning can share their rows. A step is one
    row of one range, and steps are listed range by range. In the shapes noted in this package, N
    counts the rows, S the ranges and P the steps.

    Args:
        starts: Each range's first row, `[S]` int32.
        lengths: Each range's number of rows, `[S]` int32. A range may be empty.

    Example:

    >>> Ranges(tf.constant([0, 1]), tf.constant([3, 2])).rows.numpy()
    array([0, 1, 2, 1, 2], dtype=int32)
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
        ending_here = tf.math.unsorted_segment_sum(tf.ones_like(ends), ends, steps + 1)
        return tf.cumsum(ending_here)[:-1]

    @functools.cached_property
    def _row_ranges(self) -> tf.Tensor:
        return tf.raw_ops.RaggedRange(
            starts=self.starts, limits=self.starts + self.lengths, deltas=1, Tsplits=tf.int32
        )

    def last(self, rows: tf.Tensor) -> tf.Tensor:
        """[N, D] to [S, D]: each range's last row, or zeros if it is empty."""
        zeros_then_rows = tf.pad(rows, [[1, 0], [0, 0]])
        places = tf.where(self.lengths > 0, self.starts + self.lengths, 0)
        return take(zeros_then_rows, places)

    def without_last_rows(self) -> "Ranges":
        """The steps that have a next step in their range."""
        return Ranges(self.starts, tf.maximum(self.lengths - 1, 0))

    def sum(self, values: tf.Tensor) -> tf.Tensor:
        """[P, ...] to [S, ...]. An empty range sums to zero."""
        return tf.math.unsorted_segment_sum(values, self.owners, self.count)


def take(values: tf.Tensor, indices: tf.Tensor) -> tf.Tensor:
    """`tf.gather` with a dense gradient.

    The sparse gradient of `tf.gather` suits an embedding table. For a computed tensor it would
    only have to be converted.
    """

    @tf.custom_gradient
    def gather(values: tf.Tensor) -> tuple[tf.Tensor, object]:
        def gradient(upstream: tf.Tensor) -> tf.Tensor:
            return tf.math.unsorted_segment_sum(upstream, indices, tf.shape(values)[0])

        return tf.gather(values, indices), gradient

    return gather(values)
