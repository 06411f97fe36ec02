"""A table's rows for several vectors of row numbers: the fused op, its gradient and its twin."""

import tensorflow as tf

from dien_tf.ops import library


def fused_lookup(table: tf.Variable, rows: list[tf.Tensor]) -> list[tf.Tensor]:
    return list(library.load().ops.dien_lookup(table, rows))


@tf.RegisterGradient("DienLookup")
def _lookup_gradient(op: tf.Operation, *upstream: tf.Tensor) -> list[tf.IndexedSlices | None]:
    table, *rows = op.inputs
    # Asking for the table's shape at run time would keep it in use, and its update would copy it.
    shape = tf.constant(table.shape.as_list())
    slices = tf.IndexedSlices(tf.concat(upstream, axis=0), tf.concat(rows, axis=0), shape)
    no_gradients = [None] * len(rows)
    return [slices, *no_gradients]


def twin_lookup(table: tf.Variable, rows: list[tf.Tensor]) -> list[tf.Tensor]:
    vectors = tf.gather(table, tf.concat(rows, axis=0))
    return tf.split(vectors, [tf.size(part) for part in rows])
