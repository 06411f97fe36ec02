"""Attention and pooling over ranges: the fused ops, their gradients and their twins.

`rows` is [N, D], `vectors` has one row for each range, and `scores` and `weights` are [P].
"""

import tensorflow as tf

from dien_tf.core.ranges import Ranges, take
from dien_tf.ops import library


def fused_dots(rows: tf.Tensor, vectors: tf.Tensor, ranges: Ranges) -> tf.Tensor:
    """[P]: each step's row times its range's vector."""
    return _contract("dots", rows, vectors, ranges.starts, ranges.lengths, tf.shape(rows)[0])


def twin_dots(rows: tf.Tensor, vectors: tf.Tensor, ranges: Ranges) -> tf.Tensor:
    return tf.reduce_sum(take(rows, ranges.rows) * take(vectors, ranges.owners), axis=1)


def fused_sums(rows: tf.Tensor, weights: tf.Tensor, ranges: Ranges) -> tf.Tensor:
    """[S, D]: each range's weighted sum of rows."""
    return _contract("sums", rows, weights, ranges.starts, ranges.lengths, tf.shape(rows)[0])


def twin_sums(rows: tf.Tensor, weights: tf.Tensor, ranges: Ranges) -> tf.Tensor:
    return ranges.sum(take(rows, ranges.rows) * weights[:, None])


def _contract(contraction: str, *inputs: tf.Tensor) -> tf.Tensor:
    return library.load().ops.dien_contract(*inputs, contraction)


@tf.RegisterGradient("DienContract")
def _contract_gradient(op: tf.Operation, upstream: tf.Tensor) -> list[tf.Tensor | None]:
    """Each gradient is another contraction. "spread" adds weighted vectors to their rows."""
    rows, other, *layout = op.inputs
    if op.get_attr("contraction") == b"dots":
        d_rows = _contract("spread", other, upstream, *layout)
        d_other = _contract("sums", rows, upstream, *layout)
    else:
        d_rows = _contract("spread", upstream, other, *layout)
        d_other = _contract("dots", rows, upstream, *layout)
    return [d_rows, d_other, None, None, None]


def fused_softmax(scores: tf.Tensor, ranges: Ranges) -> tf.Tensor:
    """[P], within each range."""
    return library.load().ops.dien_softmax(scores, ranges.starts, ranges.lengths)


@tf.RegisterGradient("DienSoftmax")
def _softmax_gradient(op: tf.Operation, d_weights: tf.Tensor) -> list[tf.Tensor | None]:
    _, starts, lengths = op.inputs
    d_scores = library.load().ops.dien_softmax_grad(op.outputs[0], starts, lengths, d_weights)
    return [d_scores, None, None]


def twin_softmax(scores: tf.Tensor, ranges: Ranges) -> tf.Tensor:
    highest = tf.math.unsorted_segment_max(tf.stop_gradient(scores), ranges.owners, ranges.count)
    weights = tf.exp(scores - tf.gather(highest, ranges.owners))
    return weights / take(ranges.sum(weights), ranges.owners)
