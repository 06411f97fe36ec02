"""The recurrence over ranges of rows: the fused op, its gradient and its twin."""

from collections.abc import Callable
from typing import NamedTuple

import tensorflow as tf

from dien_tf.core.ranges import Ranges, take
from dien_tf.ops import library

# How far each cell moves its state towards the candidate, from the update gate and the attention.
_UPDATE_WEIGHTS = {
    "gru": lambda z, a: 1 - z,
    "agru": lambda z, a: a,
    "augru_paper": lambda z, a: a * (1 - z),
    "augru_released": lambda z, a: 1 - (1 - a) * z,
}
CELLS = tuple(_UPDATE_WEIGHTS)


class Weights(NamedTuple):
    """In `keras.layers.GRU`'s layout. A bias of two rows means `reset_after=True`."""

    input_matrix: tf.Tensor  # [D, 3H]
    recurrent_matrix: tf.Tensor  # [H, 3H]
    bias: tf.Tensor  # [2, 3H] or [3H]

    @property
    def reset_after(self) -> bool:
        return len(self.bias.shape) == 2


def fused_scan(
    cell: str,
    inputs: tf.Tensor,
    attention: tf.Tensor | None,
    weights: Weights,
    ranges: Ranges,
    return_sequences: bool = False,
    training: bool = False,
) -> tf.Tensor:
    """Runs `cell` from a zero state over each range of `inputs` [N, D].

    `attention` is [P], or None for "gru". Returns every state, [P, H], or each range's last,
    [S, H]. `training` keeps the gates, which a gradient otherwise has to compute again.
    """
    return library.load().ops.dien_scan(
        inputs,
        tf.zeros([0]) if attention is None else attention,
        *weights,
        ranges.starts,
        ranges.lengths,
        cell=cell,
        reset_after=weights.reset_after,
        return_sequences=return_sequences,
        save_gates=training,
    )[0]


@tf.RegisterGradient("DienScan")
def _scan_gradient(op: tf.Operation, d_outputs: tf.Tensor, _: object) -> list[tf.Tensor | None]:
    ops = library.load().ops
    options = {name: op.get_attr(name) for name in ("cell", "reset_after", "return_sequences")}
    if op.get_attr("save_gates"):
        saved = op.outputs[1]
    else:
        saved = ops.dien_scan(*op.inputs, save_gates=True, **options)[1]
    return [*ops.dien_scan_grad(*op.inputs, saved, d_outputs, **options), None, None]


def twin_scan(
    cell: str,
    inputs: tf.Tensor,
    attention: tf.Tensor | None,
    weights: Weights,
    ranges: Ranges,
    return_sequences: bool = False,
    training: bool = False,
) -> tf.Tensor:
    """`fused_scan` in stock ops.

    The ranges are sorted with the longest first. Those that still run at time t are then the first
    rows of the state, which shrinks as ranges end, so no work is spent on padding.
    """
    units = weights.recurrent_matrix.shape[0]
    order = tf.argsort(ranges.lengths, direction="DESCENDING", stable=True)
    longest = tf.maximum(tf.reduce_max(ranges.lengths), 1)
    # running[t] counts the ranges longer than t. The signs give searchsorted an ascending list.
    running = tf.searchsorted(-tf.gather(ranges.lengths, order), -tf.range(longest + 1))
    # The same steps, listed time by time: range t of `by_time` holds the ranges that run at t.
    by_time = Ranges(tf.zeros([longest], tf.int32), running[:-1])
    first_steps = tf.gather(tf.cumsum(ranges.lengths, exclusive=True), order)

    input_bias = weights.bias[0] if weights.reset_after else weights.bias
    projected = inputs @ weights.input_matrix + input_bias
    sources = [_Source(projected, tf.gather(ranges.starts, order), parts=3)]
    if attention is not None:
        sources.append(_Source(attention[:, None], first_steps, parts=1))
    make_reader = _laid_out if training else _gathered
    readers = [make_reader(source, by_time) for source in sources]

    def advance(t: tf.Tensor, state: tf.Tensor, kept: tf.TensorArray) -> tuple[object, ...]:
        step_inputs = [part for read in readers for part in read(t)]
        state = _step(cell, weights, state, *step_inputs)
        if return_sequences:
            return t + 1, state[: running[t + 1]], kept.write(t, state)
        # Short ranges end first but come last in the order, so `kept` is filled from its end.
        going_on, ended = tf.split(state, [running[t + 1], -1])
        return t + 1, going_on, kept.write(longest - 1 - t, ended)

    initial_state = tf.zeros([running[0], units], inputs.dtype)
    *_, kept = tf.while_loop(
        lambda t, *_: t < longest,
        advance,
        (0, initial_state, _time_steps(inputs, longest, units)),
        shape_invariants=(tf.TensorShape([]), tf.TensorShape([None, units]), tf.TensorShape(None)),
    )
    states = tf.ensure_shape(kept.concat(), [None, units])
    if return_sequences:
        return take(states, tf.math.invert_permutation(_places(first_steps, by_time)))
    empty_ranges = ranges.count - running[0]
    with_empty = tf.pad(states, [[0, empty_ranges], [0, 0]])
    return take(with_empty, tf.math.invert_permutation(order))


class _Source(NamedTuple):
    """An input of the cell.

    Time t reads `values[firsts + t]` for the ranges that still run, and splits the columns into
    `parts` tensors of equal width.
    """

    values: tf.Tensor
    firsts: tf.Tensor
    parts: int


_Reader = Callable[[tf.Tensor], list[tf.Tensor]]


def _gathered(source: _Source, by_time: Ranges) -> _Reader:
    """Gathers each step's rows as they are needed.

    This is the quicker reader for inference. In training, every step would make a gradient as
    large as all the values.
    """
    parts = tf.split(source.values, source.parts, axis=1)
    return lambda t: [tf.gather(part, source.firsts[: by_time.lengths[t]] + t) for part in parts]


def _laid_out(source: _Source, by_time: Ranges) -> _Reader:
    """Sorts the rows by time once, so that each step's gradient is only as large as its rows."""
    rows = take(source.values, _places(source.firsts, by_time))
    steps = _time_steps(rows, by_time.count, rows.shape[1]).split(rows, by_time.lengths)
    return lambda t: tf.split(steps.read(t), source.parts, axis=1)


def _places(firsts: tf.Tensor, by_time: Ranges) -> tf.Tensor:
    """The row that each step reads, with the steps listed time by time."""
    return tf.gather(firsts, by_time.rows) + by_time.owners


def _time_steps(like: tf.Tensor, size: tf.Tensor, width: int) -> tf.TensorArray:
    return tf.TensorArray(like.dtype, size, infer_shape=False, element_shape=[None, width])


def _step(
    cell: str,
    weights: Weights,
    h: tf.Tensor,
    x_z: tf.Tensor,
    x_r: tf.Tensor,
    x_c: tf.Tensor,
    a: tf.Tensor | None = None,
) -> tf.Tensor:
    """The next state, from the state `h`, the projected input `x` and the attention `a`.

    z is the update gate, r the reset gate and c the candidate state.
    """
    if weights.reset_after:
        recurrent = tf.nn.bias_add(h @ weights.recurrent_matrix, weights.bias[1])
        h_z, h_r, h_c = tf.split(recurrent, 3, axis=1)
        h_c *= tf.sigmoid(_sum(x_r, h_r))
    else:
        u_z, u_r, u_c = tf.split(weights.recurrent_matrix, 3, axis=1)
        h_z = h @ u_z
        r = tf.sigmoid(_sum(x_r, h @ u_r))
        h_c = (r * h) @ u_c
    z = tf.sigmoid(_sum(x_z, h_z))
    c = tf.tanh(_sum(x_c, h_c))
    return _sum(h, _UPDATE_WEIGHTS[cell](z, a) * _sum(c, -h))


def _sum(*terms: tf.Tensor) -> tf.Tensor:
    """Unlike `+` it cannot broadcast, so its gradient keeps no shapes and runs no ops."""
    return tf.add_n(terms)
