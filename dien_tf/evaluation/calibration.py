"""Turns a model's logits into click probabilities that match held-out rows (Platt scaling)."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

# A few held-out clicks are weak evidence, so both numbers are drawn towards "no change".
_SLOPE_PRIOR_PRECISION = 4.0
_PRIOR_CLICKS = 10.0
_LEAST_SLOPE = 0.05  # above zero, so that calibration never changes a ranking
_MOST_ITERATIONS = 100


class Calibration(NamedTuple):
    """A probability is `sigmoid(slope * logit + offset)`."""

    slope: float = 1.0
    offset: float = 0.0

    def probabilities(self, logits: NDArray[np.floating]) -> NDArray[np.float32]:
        return _sigmoid(self.slope * logits.astype(np.float64) + self.offset).astype(np.float32)


def fit(labels: NDArray[np.int8], logits: NDArray[np.float32]) -> Calibration:
    """The slope of a logistic regression on the logits, and the offset that gives the mean."""
    centred = logits - logits.mean(dtype=np.float64)
    inputs = np.column_stack([centred, np.ones_like(centred)])
    prior = np.diag([_SLOPE_PRIOR_PRECISION, 1e-9])
    weights = np.array([0.0, log_odds(labels.mean())])
    for _ in range(_MOST_ITERATIONS):  # Newton's method
        scores = _sigmoid(inputs @ weights)
        gradient = inputs.T @ (scores - labels) + prior @ (weights - [1, 0])
        curvature = (inputs.T * scores * (1 - scores)) @ inputs + prior
        step = np.linalg.solve(curvature, gradient)
        weights -= step / max(1, np.abs(step).max())  # a long step can overshoot
        if np.abs(step).max() < 1e-6:
            break
    return fit_offset(labels, logits, slope=max(float(weights[0]), _LEAST_SLOPE))


def fit_offset(
    labels: NDArray[np.int8], logits: NDArray[np.float32], slope: float, negative_rate: float = 1
) -> Calibration:
    """Matches the mean score to the click rate. The rows hold `negative_rate` of the non-clicks."""
    stands_for = np.where(labels == 1, 1, 1 / negative_rate)
    expected = float(stands_for @ _sigmoid(logits))
    clicks = expected * (int(labels.sum()) + _PRIOR_CLICKS) / (expected + _PRIOR_CLICKS)
    mean = clicks / stands_for.sum()
    return Calibration(slope, offset_for_mean(slope * logits, mean, stands_for))


def offset_for_mean(
    logits: NDArray[np.floating], mean: float, weights: NDArray[np.floating] | None = None
) -> float:
    """What to add to the logits for this mean probability. It is found by bisection."""
    low, high = -40.0, 40.0
    while high - low > 1e-6:
        middle = (low + high) / 2
        if np.average(_sigmoid(logits + middle), weights=weights) < mean:
            low = middle
        else:
            high = middle
    return low


def log_odds(probability: float) -> float:
    return float(np.log(probability / (1 - probability)))


def _sigmoid(logits: NDArray[np.floating]) -> NDArray[np.floating]:
    return 1 / (1 + np.exp(-np.clip(logits, -80, 80)))
