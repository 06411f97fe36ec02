"""The library that Bazel built, loaded into TensorFlow."""

import itertools
import unittest
from pathlib import Path
from unittest import mock

import numpy as np
import tensorflow as tf

from dien_tf.core.ranges import Ranges
from dien_tf.ops import library, scan, trial


def setUpModule():
    with mock.patch.object(library, "locate", return_value=Path("ops/dien_ops_cpu.so").resolve()):
        assert library.load().ops is not None, library.load().reason


def arguments(reset_after):
    shapes = [(4, 2), (5,), (2, 9), (3, 9), (2, 9) if reset_after else (9,)]
    random = np.random.default_rng(0)
    return [tf.constant(random.uniform(-1, 1, shape), tf.float32) for shape in shapes]


class GradientsTest(unittest.TestCase):
    def test_outputs_and_gradients_match_the_float64_twin(self):
        self.assertIsNone(trial.disagreement("/CPU:0"))

    def test_gradients_match_finite_differences(self):
        ranges = Ranges(tf.constant([2, 0, 0]), tf.constant([2, 0, 3]))
        for cell, reset_after, sequences in itertools.product(scan.CELLS, *[(True, False)] * 2):

            def run(inputs, attention, *weights, cell=cell, sequences=sequences):
                attention = None if cell == "gru" else attention
                weights = scan.Weights(*weights)
                return scan.fused_scan(cell, inputs, attention, weights, ranges, sequences, True)

            jacobians = tf.test.compute_gradient(run, arguments(reset_after), delta=2**-7)
            with self.subTest(cell=cell, reset_after=reset_after, return_sequences=sequences):
                for derived, measured in zip(*jacobians, strict=True):
                    np.testing.assert_allclose(derived, measured, atol=1e-4)

    def test_a_range_outside_the_rows_is_an_invalid_argument(self):
        inputs, attention, *weights = arguments(reset_after=True)
        ranges = Ranges(tf.constant([0]), tf.constant([5]))
        with self.assertRaisesRegex(tf.errors.InvalidArgumentError, "outside the 4 input rows"):
            scan.fused_scan("agru", inputs, attention, scan.Weights(*weights), ranges)


if __name__ == "__main__":
    unittest.main()
