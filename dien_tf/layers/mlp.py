"""The multi-layer perceptron behind the head, the attention and the auxiliary score."""

from collections.abc import Sequence
from typing import Any

import keras
import tensorflow as tf

from dien_tf.errors import check_choice
from dien_tf.layers.arguments import positive_ints
from dien_tf.layers.base import KernelLayer, Shape, register
from dien_tf.layers.dice import Dice


class Dense(KernelLayer):
    """[rows, D] to [rows, units], with activation None, "sigmoid", "prelu" or "dice"."""

    def __init__(
        self, units: int, activation: str | None = None, use_bias: bool = True, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.units, self.activation, self.use_bias = units, activation, use_bias
        self.supports_masking = True

    def build(self, input_shape: Shape) -> None:
        # Stored files and weight decay know the variable by the name that Keras gives it.
        self.matrix = self.weight("kernel", (input_shape[-1], self.units), "glorot_uniform")
        if self.use_bias:
            self.bias = self.weight("bias", (self.units,), "zeros")
        if self.activation == "prelu":
            self.alpha = self.weight("alpha", (self.units,), keras.initializers.Constant(0.1))
        if self.activation == "dice":
            self.dice = Dice(**self.inherited)
            self.dice.build((None, self.units))

    def call(
        self, inputs: tf.Tensor, *, mask: tf.Tensor | None = None, training: bool = False
    ) -> tf.Tensor:
        outputs = self.ops.dense(
            self.to_math(inputs),
            self.to_math(self.matrix),
            self.to_math(self.bias if self.use_bias else tf.zeros(self.units)),
            self.activation == "sigmoid",
        )
        if self.activation == "prelu":
            positive = tf.nn.relu(outputs)
            outputs = positive + self.to_math(self.alpha) * (outputs - positive)
        outputs = tf.cast(outputs, self.compute_dtype)
        if self.activation == "dice":
            return self.dice(outputs, mask=mask, training=training)
        return outputs


@register
class MLP(KernelLayer):
    """A stack of dense layers that ends in one logit for each row.

    Args:
        widths: The width of each hidden layer. With none, the logit is linear in the inputs.
        activation: "dice", "prelu" or "sigmoid". It follows each hidden layer.
        **kwargs: `kernel` ("auto", "fused" or "tf"), and the arguments of any Keras layer.

    Call arguments:
        inputs: `[rows, features]`.
        mask: `[rows]`, false for rows that must stay out of Dice's statistics.
        training: Whether Dice uses this batch's statistics and updates its moving averages.

    Returns:
        The logits, `[rows]`.

    Example:

    >>> MLP([8, 4], "dice")(tf.ones([5, 3])).shape
    TensorShape([5])
    """

    def __init__(self, widths: Sequence[int], activation: str, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        check_choice("activation", activation, ("dice", "prelu", "sigmoid"))
        self.widths, self.activation = positive_ints("widths", widths), activation
        self.stages = [Dense(width, activation, **self.inherited) for width in self.widths]
        self.stages.append(Dense(1, **self.inherited))
        self.input_spec = keras.InputSpec(ndim=2)
        self.supports_masking = True

    def build(self, input_shape: Shape) -> None:
        for stage in self.stages:
            stage.build(input_shape)
            input_shape = (None, stage.units)

    def call(
        self, inputs: tf.Tensor, *, mask: tf.Tensor | None = None, training: bool = False
    ) -> tf.Tensor:
        for stage in self.stages:
            inputs = stage(inputs, mask=mask, training=training)
        return tf.reshape(inputs, [-1])

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return input_shape[:1]

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "widths": self.widths, "activation": self.activation}
