"""Takes the noise of the last few steps out of the model's mean score.

Where a batch holds one click or none, each step jolts every logit alike, and the mean score
wanders by tens of percent. The best output bias for the training rows can be solved for directly.
"""

import contextlib
import math
from collections.abc import Callable, Iterator

import numpy as np
import tensorflow as tf

from dien_tf.core.batch import Batch, gathered
from dien_tf.core.ranges import Ranges
from dien_tf.data.input import schedule
from dien_tf.data.input.pieces import Pieces
from dien_tf.data.input.reader import Reader
from dien_tf.data.store.manifest import Prepared
from dien_tf.evaluation import calibration
from dien_tf.models import Model

_SAMPLE_ROWS = 8192
_SAMPLE_STEPS = 800_000  # if every history were full
_LATEST_SHARE = 0.25
_PRIOR_CLICKS = 400  # how many clicks the latest rows need for their own rate to count by half


class _TimedRows(Pieces):
    needs = ("time",)


class Centring:
    """Holds a random sample of training rows, the same on every worker.

    Under the time split it keeps the latest of them. Histories grow as a log goes on, so those
    are the most like the rows to come.
    """

    def __init__(self, model: Model, data: Prepared, logits: Callable[[Batch], tf.Tensor]) -> None:
        self.model, self._logits = model, logits
        manifest, longest = data.manifest, model.recipe.max_history
        size = max(1, min(_SAMPLE_STEPS // longest, _SAMPLE_ROWS))
        plan = schedule.Schedule(manifest.shards_of("train"), _TimedRows(rows=1), size, seed=0)
        sample = next(iter(Reader(data, plan, longest).batches()))
        times = sample.rows.pop("time").numpy()
        order = times.argsort(kind="stable") if manifest.periods else np.arange(len(times))
        if manifest.counting:  # held-out rows have fresh counters
            is_fresh = sample.rows["counters"].numpy()[order, -1] == 0
            order = order[is_fresh] if is_fresh.any() else order
        sample = _rows_of(sample, tf.constant(order[-math.ceil(_LATEST_SHARE * len(order)) :]))
        self._sample = sample.without_labels()

        self._click_rate = manifest.total("train", "positives") / manifest.total("train")
        if manifest.periods:
            labels = sample.rows["label"].numpy()
            prior_rows = _PRIOR_CLICKS / self._click_rate
            self._click_rate = (labels.sum() + _PRIOR_CLICKS) / (len(labels) + prior_rows)

    @contextlib.contextmanager
    def centred(self) -> Iterator[None]:
        """Within it, the mean score of the sample is its click rate."""
        logits = self._logits(self._sample).numpy() - self.model.logit_offset
        bias = self.model.output_bias
        trained = bias.numpy()
        bias.assign(trained + calibration.offset_for_mean(logits, self._click_rate))
        try:
            yield
        finally:
            bias.assign(trained)


def _rows_of(batch: Batch, places: tf.Tensor) -> Batch:
    """Some of a batch's rows, each with a history of its own."""
    histories = Ranges(tf.gather(batch.starts, places), tf.gather(batch.lengths, places))
    return Batch(
        steps=gathered(batch.steps, histories.rows),
        rows=gathered(batch.rows, places),
        history_lengths=histories.lengths,
        starts=tf.cumsum(histories.lengths, exclusive=True),
        lengths=histories.lengths,
    )
