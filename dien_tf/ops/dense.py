"""A dense layer on [R, D] inputs: the fused op, its gradient and its twin."""

import tensorflow as tf

from dien_tf.ops import library


def fused_dense(inputs: tf.Tensor, matrix: tf.Tensor, bias: tf.Tensor, sigmoid: bool) -> tf.Tensor:
    return library.load().ops.dien_dense(inputs, matrix, bias, sigmoid)


@tf.RegisterGradient("DienDense")
def _dense_gradient(op: tf.Operation, d_outputs: tf.Tensor) -> list[tf.Tensor]:
    ops = library.load().ops
    return list(ops.dien_dense_grad(*op.inputs, op.outputs[0], d_outputs, op.get_attr("sigmoid")))


def twin_dense(inputs: tf.Tensor, matrix: tf.Tensor, bias: tf.Tensor, sigmoid: bool) -> tf.Tensor:
    outputs = tf.nn.bias_add(inputs @ matrix, bias)
    return tf.sigmoid(outputs) if sigmoid else outputs
