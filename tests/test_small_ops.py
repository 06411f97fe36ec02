"""Each of the other fused ops against its twin."""

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st

from dien_tf.core.ranges import Ranges
from dien_tf.ops import adam, auxiliary, dense, dice, lookup, pooling
from dien_tf.ops.choice import choose_ops
from dien_tf.training.adam import Adam
from tests.support import assert_close

WIDTHS = st.integers(1, 70)
LENGTHS = st.lists(st.integers(0, 9), max_size=20) | st.just([40, 3] * 400)
quick = settings(max_examples=25)


def normal(*shape, seed=0):
    return tf.constant(np.random.default_rng([seed, *shape]).normal(size=shape), tf.float32)


def overlapping(lengths):
    rows = max(lengths, default=0) + 3
    starts = [index % (rows - length + 1) for index, length in enumerate(lengths)]
    return rows, Ranges(tf.constant(starts, tf.int32), tf.constant(lengths, tf.int32))


def assert_twins(module, name, tensors, *others):
    results = []
    for kind in ("fused", "twin"):
        with tf.GradientTape() as tape:
            tape.watch(tensors)
            outputs = tf.nest.flatten(getattr(module, f"{kind}_{name}")(*tensors, *others))
            loss = tf.reduce_sum(outputs[0] * normal(*outputs[0].shape, seed=9))
        results.append([*outputs, *tape.gradient(loss, tensors)])
    for fused, twin in zip(*results, strict=True):
        assert_close(fused, twin)


@quick
@given(st.integers(0, 20) | st.just(1500), WIDTHS | st.just(130), WIDTHS, st.booleans())
def test_dense(rows, width, units, sigmoid):
    tensors = [normal(rows, width), normal(width, units, seed=1) / width**0.5, normal(units)]
    assert_twins(dense, "dense", tensors, sigmoid)


@quick
@given(st.sampled_from([0, 1, 9, 128, 4000]), WIDTHS, st.booleans())
def test_dice(rows, width, training):
    moments = tf.abs(normal(3, width)) + 0.1
    assert_twins(dice, "dice", [1 + normal(rows, width), normal(width)], moments, training, 0.9)


@quick
@given(LENGTHS, WIDTHS)
def test_pooling(lengths, width):
    rows, ranges = overlapping(lengths)
    assert_twins(pooling, "dots", [normal(rows, width), normal(len(lengths), width)], ranges)
    assert_twins(pooling, "sums", [normal(rows, width), normal(sum(lengths))], ranges)
    assert_twins(pooling, "softmax", [normal(sum(lengths)) + 200], ranges)


@quick
@given(LENGTHS, WIDTHS, st.sampled_from([1.0, 10.0]))
def test_auxiliary(lengths, width, scale):
    rows, ranges = overlapping(lengths)
    tensors = [normal(rows, width, seed=seed) for seed in range(3)]
    assert_twins(auxiliary, "auxiliary", [scale * tensors[0], *tensors[1:]], ranges)


@quick
@given(st.lists(st.sampled_from([0, 1, 30, 9000]), min_size=1, max_size=3), WIDTHS)
def test_lookup(counts, width):
    rows = [tf.range(count) * 7 % 11 for count in counts]
    assert_twins(lookup, "lookup", [tf.Variable(normal(11, width))], rows)


@pytest.mark.parametrize("shape", [(7, 5), (4000, 18)])
def test_adam_sums_repeated_rows_and_leaves_the_others(kernel, shape):
    expected = normal(*shape).numpy().astype(float)
    table, whole = (tf.Variable(normal(*shape)) for _ in range(2))
    optimizer = Adam({"table": table, "whole": whole}, choose_ops(kernel))
    read_before = whole.read_value()
    rows = np.append(np.random.default_rng(0).integers(1, shape[0], 3 * shape[0]), [1] * 100)
    mean, square = np.zeros((2, *shape))
    for step in (1, 2, 3):
        slices = tf.IndexedSlices(normal(len(rows), shape[1], seed=step), tf.constant(rows), shape)
        gradient = tf.convert_to_tensor(slices)
        optimizer.apply([slices, gradient], tf.constant(0.1), tf.constant(step))
        mean = 0.9 * mean + 0.1 * gradient.numpy()
        square = 0.999 * square + 0.001 * gradient.numpy() ** 2
        rate = 0.1 * (1 - 0.999**step) ** 0.5 / (1 - 0.9**step)
        expected -= rate * mean / (square**0.5 + 1e-8)
    assert_close(table, expected)
    assert_close(whole, expected)
    np.testing.assert_array_equal(table[0], normal(*shape)[0])
    np.testing.assert_array_equal(read_before, normal(*shape))


def adam_state():
    return adam.State(*(tf.Variable(tf.zeros([3, 2])) for _ in range(3)))


TWO_STEPS = Ranges(tf.constant([0]), tf.constant([2]))


@pytest.mark.parametrize(
    "call",
    [
        lambda: dense.fused_dense(normal(2, 3), normal(4, 5), normal(5), False),
        lambda: dense.fused_dense(normal(2, 3), normal(3, 5), normal(4), False),
        lambda: lookup.fused_lookup(normal(2, 3), [tf.constant([2])]),
        lambda: lookup.fused_lookup(normal(2, 3), [tf.constant([-1])]),
        lambda: dice.fused_dice(normal(2, 3), normal(3), normal(2, 3), True, 0.9),
        lambda: pooling.fused_dots(normal(1, 3), normal(1, 3), TWO_STEPS),
        lambda: pooling.fused_sums(normal(2, 3), normal(1), TWO_STEPS),
        lambda: pooling.fused_softmax(normal(3), TWO_STEPS),
        lambda: auxiliary.fused_auxiliary(normal(2, 3), normal(2, 3), normal(1, 3), TWO_STEPS),
        lambda: adam.fused_adam([adam_state()], [normal(2, 3)], 0.1),
        lambda: adam.fused_adam_rows(adam_state(), tf.IndexedSlices(normal(1, 2), [3]), 0.1),
        lambda: adam.fused_adam_rows(adam_state(), tf.IndexedSlices(normal(1, 2), [-1]), 0.1),
        lambda: adam.fused_adam_rows(adam_state(), tf.IndexedSlices(normal(1, 3), [0]), 0.1),
    ],
)
def test_bad_arguments_are_errors(call):
    with pytest.raises(tf.errors.InvalidArgumentError):
        call()
