"""What turns a model's logits into its scores. `evaluation.calibration` fits it."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray


class Calibration(NamedTuple):
    """A probability is `sigmoid(slope * logit + offset)`."""

    slope: float = 1.0
    offset: float = 0.0

    def probabilities(self, logits: NDArray[np.floating]) -> NDArray[np.float32]:
        return sigmoid(self.slope * logits.astype(np.float64) + self.offset).astype(np.float32)


def log_odds(probability: float) -> float:
    return float(np.log(probability / (1 - probability)))


def sigmoid(logits: NDArray[np.floating]) -> NDArray[np.floating]:
    return 1 / (1 + np.exp(-np.clip(logits, -80, 80)))
