"""The Dice activation, from the Deep Interest Network (arXiv:1706.06978)."""

from typing import Any

import tensorflow as tf

from dien_tf.core import replicas
from dien_tf.errors import InvalidOption
from dien_tf.layers.arguments import finite_float
from dien_tf.layers.base import KernelLayer, Shape, register


@register
class Dice(KernelLayer):
    """An activation like PReLU, whose bend is smooth and follows the mean of its inputs.

    It computes `x * (p + alpha * (1 - p))`. Here p is the sigmoid of x after each feature is
    standardised, and alpha is learnt for each feature.

    Training uses the statistics of the global batch, over all replicas. Inference uses their
    moving averages, so a row's result does not depend on the other rows.

    Args:
        momentum: The share of the moving averages that each training step keeps, from 0 to below 1.
        **kwargs: `kernel` ("auto", "fused" or "tf"), and the arguments of any Keras layer.

    Call arguments:
        inputs: `[..., features]`.
        mask: True at real entries, with the leading axes of `inputs`. The default is the mask that
            Keras propagates, and it is passed on. Masked entries are transformed like the others,
            but stay out of the statistics.
        training: Whether to use this batch's statistics and update the moving averages.

    Returns:
        A tensor of the shape of `inputs`.

    Example:

    >>> Dice()(tf.zeros([4, 3])).shape
    TensorShape([4, 3])
    """

    def __init__(self, momentum: float = 0.95, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.momentum = finite_float("momentum", momentum)
        if not 0 <= self.momentum < 1:
            raise InvalidOption(f"momentum must be from 0 to below 1, not {momentum!r}")
        self.supports_masking = True

    def build(self, input_shape: Shape) -> None:
        width = input_shape[-1]
        self.alpha = self.weight("alpha", (width,), "zeros")
        # Moving averages of 1, the mean and the variance. Dividing by the first removes the pull
        # of the starting values, which would swamp the small variances of a young network.
        self.moments = self.weight("moments", (3, width), _initial_moments, trainable=False)

    def call(
        self, inputs: tf.Tensor, *, mask: tf.Tensor | None = None, training: bool = False
    ) -> tf.Tensor:
        training = bool(training and self.trainable)
        real = None
        if training and mask is not None:
            real = _as_matrix(_real_entries(inputs, mask))
        outputs, moments = self.ops.dice(
            self.to_math(_as_matrix(inputs)),
            self.to_math(self.alpha),
            self.to_math(self.moments),
            training,
            self.momentum,
            real,
        )
        if training:
            replicas.assign(self.moments.value, tf.cast(moments, self.moments.dtype))
        if len(inputs.shape) != 2:
            outputs = tf.reshape(outputs, tf.shape(inputs))
        return tf.cast(outputs, self.compute_dtype)

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return input_shape

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "momentum": self.momentum}


def _initial_moments(shape: Shape, dtype: str) -> tf.Tensor:
    """A mean of 0 and a variance of 1, with so little weight that the first batch replaces them."""
    weight = 1e-12
    return tf.constant([[weight], [0], [weight]], dtype) * tf.ones(shape, dtype)


def _as_matrix(values: tf.Tensor) -> tf.Tensor:
    return values if len(values.shape) == 2 else tf.reshape(values, [-1, values.shape[-1]])


def _real_entries(inputs: tf.Tensor, mask: tf.Tensor) -> tf.Tensor:
    """The mask, repeated along the axes of the inputs that it lacks."""
    real = tf.cast(mask, tf.bool)
    tf.debugging.assert_equal(
        tf.shape(real),
        tf.shape(inputs)[: len(real.shape)],
        "mask must have the leading axes of the inputs",
    )
    while len(real.shape) < len(inputs.shape):
        real = real[..., None]
    return tf.ensure_shape(tf.broadcast_to(real, tf.shape(inputs)), inputs.shape)
