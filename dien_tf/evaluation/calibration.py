"""Fits a model's calibration, so that its scores match held-out rows (Platt scaling)."""

import numpy as np
from numpy.typing import NDArray

from dien_tf.models.calibration import Calibration, log_odds, sigmoid

# A few held-out clicks are weak evidence, so both numbers are drawn towards "no change".
_SLOPE_PRIOR_PRECISION = 4.0
_PRIOR_CLICKS = 10.0
_LEAST_SLOPE = 0.05  # above zero, so that calibration never changes a ranking
_MOST_ITERATIONS = 100


def fit(
    labels: NDArray[np.int8], logits: NDArray[np.float32], weights: NDArray[np.floating]
) -> Calibration:
    """The slope of a logistic regression on the logits, and the offset that gives the mean."""
    centred = logits - logits.mean(dtype=np.float64)
    inputs = np.column_stack([centred, np.ones_like(centred)])
    prior = np.diag([_SLOPE_PRIOR_PRECISION, 1e-9])
    slope_and_offset = np.array([0.0, log_odds(labels.mean())])
    for _ in range(_MOST_ITERATIONS):  # Newton's method
        scores = sigmoid(inputs @ slope_and_offset)
        gradient = inputs.T @ (weights * (scores - labels)) + prior @ (slope_and_offset - [1, 0])
        curvature = (inputs.T * weights * scores * (1 - scores)) @ inputs + prior
        step = np.linalg.solve(curvature, gradient)
        slope_and_offset -= step / max(1, np.abs(step).max())  # a long step can overshoot
        if np.abs(step).max() < 1e-6:
            break
    return fit_offset(labels, logits, weights, max(float(slope_and_offset[0]), _LEAST_SLOPE))


def fit_offset(
    labels: NDArray[np.int8],
    logits: NDArray[np.float32],
    weights: NDArray[np.floating],
    slope: float,
) -> Calibration:
    """Matches the mean score to the click rate. `weights` are the rows that each stands for."""
    expected, observed = float(weights @ sigmoid(logits)), float(weights @ labels)
    clicks = expected * (observed + _PRIOR_CLICKS) / (expected + _PRIOR_CLICKS)
    return Calibration(slope, offset_for_mean(slope * logits, clicks / weights.sum(), weights))


def offset_for_mean(
    logits: NDArray[np.floating], mean: float, weights: NDArray[np.floating] | None = None
) -> float:
    """What to add to the logits for this mean probability. It is found by bisection."""
    low, high = -40.0, 40.0
    while high - low > 1e-6:
        middle = (low + high) / 2
        if np.average(sigmoid(logits + middle), weights=weights) < mean:
            low = middle
        else:
            high = middle
    return low
