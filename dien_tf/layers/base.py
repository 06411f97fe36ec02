"""What the layers share."""

from collections.abc import Sequence
from typing import Any

import keras
import tensorflow as tf

from dien_tf.core import forks
from dien_tf.core.ranges import Ranges
from dien_tf.errors import InvalidOption
from dien_tf.ops.choice import Ops, choose_ops

Shape = Sequence[int | None]
register = keras.saving.register_keras_serializable("dien_tf")


class KernelLayer(keras.layers.Layer):
    """A layer that runs on a fused op or on its twin. The weights are the same either way."""

    def __init__(self, kernel: str = "auto", **kwargs: Any) -> None:
        forks.check_tensorflow_can_run()  # here, because any model or scorer first makes a layer
        super().__init__(**kwargs)
        self.kernel_choice = kernel
        # Rounding errors add up along a sequence, so half-precision policies compute in float32.
        self.math_dtype = "float64" if self.compute_dtype == "float64" else "float32"
        choose_ops(kernel, self.math_dtype)  # a choice that cannot work fails now, not in a call
        self.supports_jit = False  # XLA has no custom ops, and needs static shapes

    @property
    def ops(self) -> Ops:
        """The fused ops or their twins, whichever a call made now must use."""
        return choose_ops(self.kernel_choice, self.math_dtype)

    @property
    def inherited(self) -> dict[str, Any]:
        """The arguments that a layer inside this one shares with it."""
        return {"kernel": self.kernel_choice, "dtype": self.dtype_policy}

    def weight(self, name: str, shape: Shape, initializer: Any, trainable: bool = True) -> Any:
        """Adds a weight that Keras does not round to half precision when it is read."""
        return self.add_weight(
            name=name, shape=shape, initializer=initializer, trainable=trainable, autocast=False
        )

    def to_math(self, value: Any) -> tf.Tensor:
        """The value in the dtype that the ops compute in."""
        return tf.cast(tf.convert_to_tensor(value), self.math_dtype)

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "kernel": self.kernel_choice}


class Packing:
    """Moves between padded [batch, time, ...] tensors and their real steps, [steps, ...]."""

    def __init__(self, padded: tf.Tensor, mask: tf.Tensor | None) -> None:
        if len(padded.shape) != 3:
            raise InvalidOption(f"inputs must be [batch, time, width], not {padded.shape}")
        self.size = tf.shape(padded)[:2]
        self.static_size = padded.shape[:2]
        self.mask = None if mask is None else tf.cast(mask, tf.bool)
        if self.mask is None:
            self.ranges = Ranges.consecutive(tf.fill(self.size[:1], self.size[1]))
        else:
            self.check("mask", self.mask)
            self.ranges = Ranges.consecutive(tf.reduce_sum(tf.cast(self.mask, tf.int32), axis=1))
            self.places = tf.cast(tf.where(self.mask), tf.int32)

    def check(self, name: str, tensor: tf.Tensor) -> None:
        tf.debugging.assert_equal(
            tf.shape(tensor), self.size, f"{name} must be [batch, time], as the inputs are"
        )

    def pack(self, padded: tf.Tensor) -> tf.Tensor:
        """Lists the real steps, sequence by sequence."""
        tf.debugging.assert_equal(
            tf.shape(padded)[:2],
            self.size,
            "a sequence must be [batch, time, ...], as the inputs are",
        )
        if self.mask is None:
            return tf.reshape(padded, [-1, *padded.shape[2:]])
        return tf.gather_nd(padded, self.places)

    def unpack(self, steps: tf.Tensor) -> tf.Tensor:
        """Puts the steps back in their places, with zeros at masked steps."""
        shape = tf.concat([self.size, tf.shape(steps)[1:]], axis=0)
        if self.mask is None:
            padded = tf.reshape(steps, shape)
        else:
            padded = tf.scatter_nd(self.places, steps, shape)
        return tf.ensure_shape(padded, self.static_size + steps.shape[1:])
