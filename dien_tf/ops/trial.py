"""A trial of the fused scan on a device, before it is trusted there."""

import itertools
from collections.abc import Callable

import numpy as np
import tensorflow as tf

from dien_tf.core.ranges import Ranges
from dien_tf.ops import scan

_TOLERANCE = 1e-5


def disagreement(device: str) -> str | None:
    """Compares the fused scan on `device` with its twin in float64, on a tiny batch.

    Each cell has a width of its own, so that the CUDA code for every width runs.
    """
    widths = dict(zip(scan.CELLS, (72, 112, 108, 36), strict=True))
    for cell, reset_after in itertools.product(scan.CELLS, (True, False)):
        with tf.device("/CPU:0"):
            expected = _trial(scan.twin_scan, tf.float64, cell, widths[cell], reset_after)
        try:
            with tf.device(device):
                actual = _trial(scan.fused_scan, tf.float32, cell, widths[cell], reset_after)
        except tf.errors.OpError as error:
            return f"the fused {cell} fails on {device}: {' '.join(error.message.split())}"
        for name, value in expected.items():
            scale = max(1, np.abs(value).max())
            error_size = np.abs(actual[name] - value).max() / scale
            if np.isnan(error_size) or error_size >= _TOLERANCE:
                return (
                    f"the fused {cell} differs from its twin on {device}, "
                    f"by {error_size:.2g} in the {name}"
                )
    return None


def _trial(
    run: Callable[..., tf.Tensor], dtype: tf.DType, cell: str, units: int, reset_after: bool
) -> dict[str, np.ndarray]:
    """The outputs and gradients of overlapping ranges, one of them empty."""
    random = np.random.default_rng(0)

    def uniform(low: float, high: float, *shape: int) -> tf.Tensor:
        return tf.constant(random.uniform(low, high, shape), dtype)

    inputs = uniform(-1, 1, 4, 5)
    attention = None if cell == "gru" else uniform(0, 1, 5)
    weights = scan.Weights(
        uniform(-1, 1, 5, 3 * units),
        uniform(-0.2, 0.2, units, 3 * units),
        uniform(-1, 1, 2, 3 * units) if reset_after else uniform(-1, 1, 3 * units),
    )
    ranges = Ranges(tf.constant([2, 0, 0]), tf.constant([2, 0, 3]))
    given = {"inputs": inputs, "attention": attention, **weights._asdict()}
    given = {f"gradient of {name}": value for name, value in given.items() if value is not None}
    with tf.GradientTape() as tape:
        tape.watch(given)
        outputs = run(cell, inputs, attention, weights, ranges, return_sequences=reset_after)
    gradients = tape.gradient(outputs, given, uniform(-1, 1, *outputs.shape))
    return {name: value.numpy() for name, value in {"outputs": outputs, **gradients}.items()}
