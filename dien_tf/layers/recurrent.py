"""The recurrent layers. Their weights move to and from `keras.layers.GRU` unchanged."""

from typing import Any

import keras
import tensorflow as tf

from dien_tf.core.ranges import Ranges, take
from dien_tf.errors import InvalidOption, check_choice
from dien_tf.layers import arguments
from dien_tf.layers.base import KernelLayer, Packing, Shape, register
from dien_tf.ops.scan import Weights


class _Recurrent(KernelLayer):
    cell: str
    # How many tensors a call takes. `keras.layers.GRU` would read one more as an initial state.
    positional_tensors: int

    def __init__(
        self,
        units: int,
        reset_after: bool = True,
        return_sequences: bool = False,
        kernel: str = "auto",
        recurrent_initializer: Any = "orthogonal",
        gate_bias: float = 0.0,
        **kwargs: Any,
    ) -> None:
        layer_options = arguments.without_keras_gru_options(type(self).__name__, kwargs)
        super().__init__(kernel, **layer_options)
        self.units = arguments.positive_int("units", units)
        self.reset_after = arguments.boolean("reset_after", reset_after)
        self.return_sequences = arguments.boolean("return_sequences", return_sequences)
        self.recurrent_initializer = keras.initializers.get(recurrent_initializer)
        self.gate_bias = arguments.finite_float("gate_bias", gate_bias)
        self.supports_masking = True
        self.input_spec = keras.InputSpec(min_ndim=2, max_ndim=3)

    def __call__(self, *tensors: Any, initial_state: Any = None, **kwargs: Any) -> Any:
        # Keras does not run `call` while a functional model is put together, so the check is here.
        if initial_state is not None or len(tensors) > self.positional_tensors:
            raise InvalidOption(
                f"{type(self).__name__} does not support initial_state; a mask is given as mask="
            )
        return super().__call__(*tensors, **kwargs)

    def build(self, inputs_shape: Shape) -> None:
        units = self.units
        # The variables have the names, order and layout of those in `keras.layers.GRU`.
        self.input_matrix = self.weight("kernel", (inputs_shape[-1], 3 * units), "glorot_uniform")
        self.recurrent_matrix = self.weight(
            "recurrent_kernel", (units, 3 * units), self.recurrent_initializer
        )
        bias_shape = (2, 3 * units) if self.reset_after else (3 * units,)
        self.bias = self.weight("bias", bias_shape, self._initial_bias)

    def _initial_bias(self, shape: Shape, dtype: str) -> tf.Tensor:
        gates, candidate = [self.gate_bias] * (2 * self.units), [0.0] * self.units
        input_bias = gates + candidate
        if not self.reset_after:
            return tf.constant(input_bias, dtype)
        recurrent_bias = [0.0] * (3 * self.units)
        return tf.constant([input_bias, recurrent_bias], dtype)

    def _run(
        self,
        inputs: tf.Tensor,
        attention: tf.Tensor | None,
        mask: tf.Tensor | None,
        ranges: Ranges | None,
        training: bool,
    ) -> tf.Tensor:
        if ranges is not None:
            return self._scan(inputs, attention, ranges, training)
        packing = Packing(inputs, mask)
        if attention is not None:
            if len(attention.shape) == 3:
                attention = tf.squeeze(attention, 2)
            packing.check("attention", attention)
            attention = packing.pack(attention)
        states = self._scan(packing.pack(inputs), attention, packing.ranges, training)
        if not self.return_sequences:
            return states
        if packing.mask is None:
            return packing.unpack(states)
        # As in Keras, a masked step repeats the last output, and is zero before the first.
        seen = tf.cumsum(tf.cast(packing.mask, tf.int32), axis=1)
        places = tf.where(seen > 0, packing.ranges.starts[:, None] + seen, 0)
        zeros_then_states = tf.pad(states, [[1, 0], [0, 0]])
        return take(zeros_then_states, places)

    def _scan(
        self, inputs: tf.Tensor, attention: tf.Tensor | None, ranges: Ranges, training: bool
    ) -> tf.Tensor:
        weights = Weights(
            self.to_math(self.input_matrix),
            self.to_math(self.recurrent_matrix),
            self.to_math(self.bias),
        )
        states = self.ops.scan(
            self.cell,
            self.to_math(inputs),
            None if attention is None else self.to_math(attention),
            weights,
            ranges,
            self.return_sequences,
            bool(training),
        )
        return tf.cast(states, self.compute_dtype)

    def compute_mask(self, inputs: tf.Tensor, previous_mask: Any) -> Any:
        return previous_mask if self.return_sequences else None

    def compute_output_shape(self, inputs_shape: Shape) -> Shape:
        if self.return_sequences:
            return (*inputs_shape[:2], self.units)
        return (inputs_shape[0], self.units)

    def get_config(self) -> dict[str, Any]:
        return {
            **super().get_config(),
            "units": self.units,
            "reset_after": self.reset_after,
            "return_sequences": self.return_sequences,
            "recurrent_initializer": keras.initializers.serialize(self.recurrent_initializer),
            "gate_bias": self.gate_bias,
        }


@register
class GRU(_Recurrent):
    """A gated recurrent unit, which runs a whole sequence in one op.

    It gives the results of `keras.layers.GRU`, from a state that starts at zero.

    Args:
        units: The width of the state.
        reset_after: Whether the reset gate acts after the recurrent product, as in Keras and cuDNN.
        return_sequences: Whether to return every state, not only the last.
        kernel: "fused", "tf" for the pure-TensorFlow twin, or "auto" for the first that works.
        recurrent_initializer: The initializer of the recurrent matrix.
        gate_bias: The initial bias of the update and reset gates.
        **kwargs: The arguments of any Keras layer. Other options of `keras.layers.GRU` must have
            their default values.

    Call arguments:
        inputs: `[batch, time, features]`. With `ranges`, `[rows, features]`.
        mask: `[batch, time]`, true at real steps. The default is the mask that Keras propagates.
        ranges: Each sequence as a range of the rows of `inputs`, in place of padding and a mask.
        training: Whether to keep the gates, which makes the gradient quicker to compute.

    Returns:
        Each sequence's last state, `[batch, units]`. With `return_sequences`, every state:
        `[batch, time, units]`, or `[steps, units]` with `ranges`.

    Example:

    >>> GRU(8)(tf.ones([2, 5, 3])).shape
    TensorShape([2, 8])
    """

    cell = "gru"
    positional_tensors = 1

    def call(
        self,
        inputs: tf.Tensor,
        *,
        mask: tf.Tensor | None = None,
        ranges: Ranges | None = None,
        training: bool = False,
    ) -> tf.Tensor:
        return self._run(inputs, None, mask, ranges, training)


class _Attentional(_Recurrent):
    positional_tensors = 2

    def call(
        self,
        inputs: tf.Tensor,
        attention: tf.Tensor,
        *,
        mask: tf.Tensor | None = None,
        inputs_mask: tf.Tensor | None = None,
        ranges: Ranges | None = None,
        training: bool = False,
    ) -> tf.Tensor:
        return self._run(inputs, attention, inputs_mask if mask is None else mask, ranges, training)


@register
class AGRU(_Attentional):
    """A GRU whose update gate is replaced by the attention.

    A step with attention 0 leaves the state as it is, and one with attention 1 replaces it.

    Args:
        units: The width of the state.
        **kwargs: The other arguments of `GRU`.

    Call arguments:
        inputs: `[batch, time, features]`. With `ranges`, `[rows, features]`.
        attention: A weight for each step, `[batch, time]`. With `ranges`, `[steps]`.
        mask: `[batch, time]`, true at real steps. The default is the mask that Keras propagates.
        ranges: Each sequence as a range of the rows of `inputs`, in place of padding and a mask.
        training: Whether to keep the gates, which makes the gradient quicker to compute.

    Returns:
        Each sequence's last state, `[batch, units]`. With `return_sequences`, every state:
        `[batch, time, units]`, or `[steps, units]` with `ranges`.

    Example:

    >>> AGRU(8)(tf.ones([2, 5, 3]), tf.fill([2, 5], 0.2)).shape
    TensorShape([2, 8])
    """

    cell = "agru"


@register
class AUGRU(_Attentional):
    """A GRU whose update gate is scaled by the attention.

    Args:
        units: The width of the state.
        gate: With "paper", a step with attention 0 leaves the state as it is. With "released", as
            in the authors' code, such a step is a plain GRU step.
        **kwargs: The other arguments of `GRU`.

    Call arguments:
        inputs: `[batch, time, features]`. With `ranges`, `[rows, features]`.
        attention: A weight for each step, `[batch, time]`. With `ranges`, `[steps]`.
        mask: `[batch, time]`, true at real steps. The default is the mask that Keras propagates.
        ranges: Each sequence as a range of the rows of `inputs`, in place of padding and a mask.
        training: Whether to keep the gates, which makes the gradient quicker to compute.

    Returns:
        Each sequence's last state, `[batch, units]`. With `return_sequences`, every state:
        `[batch, time, units]`, or `[steps, units]` with `ranges`.

    Example:

    >>> AUGRU(8, return_sequences=True)(tf.ones([2, 5, 3]), tf.fill([2, 5], 0.2)).shape
    TensorShape([2, 5, 8])
    """

    def __init__(self, units: int, *args: Any, gate: str = "paper", **kwargs: Any) -> None:
        super().__init__(units, *args, **kwargs)
        check_choice("gate", gate, ("paper", "released"))
        self.gate = gate
        self.cell = f"augru_{gate}"

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "gate": self.gate}
