"""When a model is checked on the validation rows, and how the checks are compared."""

import contextlib
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from dien_tf import metrics
from dien_tf.data.input.schedule import Schedule
from dien_tf.data.store import records
from dien_tf.data.store.manifest import Prepared
from dien_tf.evaluation import calibration
from dien_tf.evaluation.scoring import SplitScorer
from dien_tf.models.calibration import Calibration
from dien_tf.training.centring import Centring


class Check(NamedTuple):
    auc: float
    log_loss: float
    merit: float  # the check with the highest is kept


def check_steps(schedule: Schedule, checks_per_epoch: int, data: Prepared) -> list[int]:
    """Evenly spaced, with one at the end of every epoch."""
    starts = schedule.epoch_starts
    epochs = np.arange(1, (len(starts) - 1) * checks_per_epoch + 1) / checks_per_epoch
    steps = np.interp(epochs, range(len(starts)), starts)
    if not data.manifest.sampled_negatives:
        # A log with few clicks can be overfitted long before the first of those.
        steps = np.append(steps, steps[0] / np.array([2, 4, 8]))
    return sorted(set(np.ceil(steps).astype(int).tolist()))


class Validator:
    def __init__(self, scorer: SplitScorer) -> None:
        self._scorer, manifest = scorer, scorer.data.manifest
        self._has_real_non_clicks = not manifest.sampled_negatives
        self._weights = records.weights(scorer.data, "validation")
        self._centring = None
        # Centring aims at the share of clicks, which is not what weighted rows teach.
        if self._has_real_non_clicks and manifest.mean_weight is None:
            self._centring = Centring(scorer.model, scorer.data, scorer.logits)

    @contextlib.contextmanager
    def checked(self) -> Iterator[Check | None]:
        """Within it the model has the weights that were checked. None means that a score is NaN."""
        with self._centring.centred() if self._centring else contextlib.nullcontext():
            yield self._check()

    def _check(self) -> Check | None:
        labels, logits = self._scorer.score("validation")
        if np.isnan(logits).any():
            return None
        if self._scorer.model.recipe.always_calibrate:  # so judge the scores that will be used
            scores = calibration.fit(labels, logits, self._weights).probabilities(logits)
        else:
            scores = Calibration().probabilities(logits)
        auc, log_loss = metrics.auc(labels, scores), metrics.log_loss(labels, scores, self._weights)
        # With few clicks the AUC is noisy, and can peak when the scores are badly overfitted.
        return Check(auc, log_loss, merit=-log_loss if self._has_real_non_clicks else auc)
