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
    """`fused_scan` in stock ops. With the longest ranges first, step t runs a prefix of them."""
    units = weights.recurrent_matrix.shape[0]
    order = tf.argsort(ranges.lengths, direction="DESCENDING", stable=True)
    longest = tf.maximum(tf.reduce_max(ranges.lengths), 1)
    running = tf.searchsorted(-tf.gather(ranges.lengths, order), -tf.range(longest + 1))
    by_time = Ranges(tf.zeros([longest], tf.int32), running[:-1])
    first_steps = tf.gather(tf.cumsum(ranges.lengths, exclusive=True), order)

    projected = inputs @ weights.input_matrix + (
        weights.bias[0] if weights.reset_after else weights.bias
    )
    sources = [_Source(projected, tf.gather(ranges.starts, order), parts=3)]
    sources += [] if attention is None else [_Source(attention[:, None], first_steps, parts=1)]
    readers = [(_laid_out if training else _gathered)(source, by_time) for source in sources]

    def advance(t: tf.Tensor, state: tf.Tensor, kept: tf.TensorArray) -> tuple[object, ...]:
        state = _step(cell, weights, state, *(part for read in readers for part in read(t)))
        if return_sequences:
            return t + 1, state[: running[t + 1]], kept.write(t, state)
        going_on, ended = tf.split(state, [running[t + 1], -1])
        return t + 1, going_on, kept.write(longest - 1 - t, ended)

    *_, kept = tf.while_loop(
        lambda t, *_: t < longest,
        advance,
        (0, tf.zeros([running[0], units], inputs.dtype), _time_steps(inputs, longest, units)),
        shape_invariants=(tf.TensorShape([]), tf.TensorShape([None, units]), tf.TensorShape(None)),
    )
    states = tf.ensure_shape(kept.concat(), [None, units])
    if return_sequences:
        return take(states, tf.math.invert_permutation(_places(first_steps, by_time)))
    with_empty = tf.pad(states, [[0, ranges.count - running[0]], [0, 0]])
    return take(with_empty, tf.math.invert_permutation(order))


class _Source(NamedTuple):
    """Step t reads `values[firsts + t]` for the ranges that still run, in equal parts."""

    values: tf.Tensor
    firsts: tf.Tensor
    parts: int


_Reader = Callable[[tf.Tensor], list[tf.Tensor]]


def _gathered(source: _Source, by_time: Ranges) -> _Reader:
    """The quicker reader, but each step's gradient is as large as all the values."""
    parts = tf.split(source.values, source.parts, axis=1)
    return lambda t: [tf.gather(part, source.firsts[: by_time.lengths[t]] + t) for part in parts]


def _laid_out(source: _Source, by_time: Ranges) -> _Reader:
    rows = take(source.values, _places(source.firsts, by_time))
    steps = _time_steps(rows, by_time.count, rows.shape[1]).split(rows, by_time.lengths)
    return lambda t: tf.split(steps.read(t), source.parts, axis=1)


def _places(firsts: tf.Tensor, by_time: Ranges) -> tf.Tensor:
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
    if weights.reset_after:
        recurrent = tf.nn.bias_add(h @ weights.recurrent_matrix, weights.bias[1])
        h_z, h_r, h_c = tf.split(recurrent, 3, axis=1)
        h_c *= tf.sigmoid(_sum(x_r, h_r))
    else:
        u_z, u_r, u_c = tf.split(weights.recurrent_matrix, 3, axis=1)
        h_z, h_c = h @ u_z, (tf.sigmoid(_sum(x_r, h @ u_r)) * h) @ u_c
    z, c = tf.sigmoid(_sum(x_z, h_z)), tf.tanh(_sum(x_c, h_c))
    return _sum(h, _UPDATE_WEIGHTS[cell](z, a) * _sum(c, -h))


def _sum(*terms: tf.Tensor) -> tf.Tensor:
    """Unlike `+` it cannot broadcast, so its gradient keeps no shapes and runs no ops."""
    return tf.add_n(terms)
