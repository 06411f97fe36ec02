import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st

from dien_tf import layers
from dien_tf.core.ranges import Ranges
from dien_tf.ops.scan import CELLS, Weights, fused_scan, twin_scan
from tests.support import ROOT, assert_close

REFERENCE_LAYERS = {
    "gru_reset_before": (layers.GRU, {"reset_after": False}),
    "agru_reset_before": (layers.AGRU, {"reset_after": False}),
    "augru_released_reset_before": (layers.AUGRU, {"reset_after": False, "gate": "released"}),
    "augru_paper_reset_after": (layers.AUGRU, {}),
}


@pytest.mark.parametrize("name", REFERENCE_LAYERS)
def test_matches_other_peoples_cells(name, kernel):
    reference = np.load(ROOT / "tests/fixtures/cells.npz")
    kind, options = REFERENCE_LAYERS[name]
    inputs = {"inputs": tf.constant(reference["inputs"], tf.float32)}
    if kind is not layers.GRU:
        inputs["attention"] = tf.constant(reference["attention"], tf.float32)
    mask = tf.sequence_mask(reference["lengths"], 12)
    final, every = (
        kind(36, kernel=kernel, return_sequences=sequences, **options)
        for sequences in (False, True)
    )
    bias = reference["bias"]
    for layer in (final, every):
        layer.build((6, 12, 36))
        both = np.stack([bias, 0 * bias]) if layer.reset_after else bias
        layer.set_weights([reference["kernel"], reference["recurrent_kernel"], both])

    with tf.GradientTape() as tape:
        tape.watch(inputs)
        state = final(*inputs.values(), mask=mask)
        loss = tf.reduce_sum(state * reference["cotangent"].astype("float32"))
    gradients = tape.gradient(loss, inputs | {w.name: w for w in final.weights})
    if final.reset_after:
        gradients["bias"] = gradients["bias"][0]

    assert_close(state, reference[f"{name}.final"])
    states = every(*inputs.values(), mask=mask) * tf.cast(mask, tf.float32)[..., None]
    assert_close(states, reference[f"{name}.states"])
    for part, gradient in gradients.items():
        assert_close(gradient, reference[f"{name}.d_{part}"])


def problem(cell="augru_paper", reset_after=True, width=3, units=4, lengths=(2, 3), seed=0):
    random = np.random.default_rng(seed)

    def normal(*shape, scale=1.0):
        return tf.constant(random.normal(0, scale, shape), tf.float32)

    rows = max(lengths, default=0) + 3
    starts = [random.integers(0, rows - length + 1) for length in lengths]
    return {
        "cell": cell,
        "inputs": normal(rows, width),
        "attention": None if cell == "gru" else tf.sigmoid(normal(sum(lengths))),
        "weights": Weights(
            normal(width, 3 * units, scale=width**-0.5),
            normal(units, 3 * units, scale=units**-0.5),
            normal(*[2] * reset_after, 3 * units),
        ),
        "ranges": Ranges(tf.constant(starts, tf.int32), tf.constant(lengths, tf.int32)),
    }


def outputs_and_gradients(scan, arguments, **options):
    watched = [arguments["inputs"], *arguments["weights"]]
    watched += [] if arguments["attention"] is None else [arguments["attention"]]
    with tf.GradientTape() as tape:
        tape.watch(watched)
        outputs = scan(**arguments, **options)
        loss = tf.reduce_sum(tf.sin(3 * outputs + 1))
    return [outputs, *tape.gradient(loss, watched, unconnected_gradients="zero")]


@settings(max_examples=80)
@given(
    st.builds(
        problem,
        st.sampled_from(CELLS),
        st.booleans(),
        st.integers(1, 70),
        st.integers(1, 70),
        st.lists(st.integers(0, 9), max_size=30),
        st.integers(0, 99),
    ),
    st.booleans(),
    st.booleans(),
)
def test_fused_matches_twin_on_overlapping_ranges(arguments, return_sequences, training):
    fused, twin = (
        outputs_and_gradients(scan, arguments, return_sequences=return_sequences, training=training)
        for scan in (fused_scan, twin_scan)
    )
    for actual, expected in zip(fused, twin, strict=True):
        assert_close(actual, expected)


def test_threads_give_the_same_bits_on_every_run():
    arguments = problem(width=36, units=36, lengths=[50, 3, 17] * 100)
    first, *others = (outputs_and_gradients(fused_scan, arguments) for _ in range(5))
    for other in others:
        for actual, expected in zip(other, first, strict=True):
            np.testing.assert_array_equal(actual, expected)


def ranges(starts, lengths):
    return {"ranges": Ranges(tf.constant(starts), tf.constant(lengths))}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (ranges([-1, 0], [2, 3]), "outside"),
        (ranges([0, 4], [2, 3]), "outside"),
        (ranges([0, 2**31 - 1], [2, 3]), "outside"),
        (ranges([0, 0], [6, -1]), "outside"),
        (ranges([0], [2, 3]), "lengths must have shape"),
        (ranges([[0, 0]], [[2, 3]]), "starts must have shape"),
        ({"attention": np.zeros(4, "float32")}, "attention must have shape"),
        ({"inputs": np.zeros((6, 2), "float32")}, "kernel must have shape"),
        ({"inputs": np.zeros(6, "float32")}, "inputs must have shape"),
    ],
)
def test_bad_arguments_are_errors(change, message):
    with pytest.raises(tf.errors.InvalidArgumentError, match=message):
        fused_scan(**problem() | change)
