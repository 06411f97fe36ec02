"""Takes the noise of the last few steps out of the model's mean score.

Where a batch holds one click or none, each step jolts every logit alike, and the mean score
wanders by tens of percent. The best output bias for the training rows can be solved for directly.
"""

import contextlib
from collections.abc import Callable, Iterator

import tensorflow as tf

from dien_tf.core.batch import Batch
from dien_tf.data.input import schedule
from dien_tf.data.input.reader import Reader
from dien_tf.data.store.manifest import Prepared
from dien_tf.evaluation import calibration
from dien_tf.models import Model

_SAMPLE_STEPS = 400_000  # if every history were full
_MOST_SAMPLE_ROWS = 4096


class Centring:
    """Holds a random sample of training rows, the same on every worker."""

    def __init__(self, model: Model, data: Prepared, logits: Callable[[Batch], tf.Tensor]) -> None:
        self.model, self._logits = model, logits
        manifest, longest = data.manifest, model.recipe.max_history
        rows = max(1, min(_SAMPLE_STEPS // longest, _MOST_SAMPLE_ROWS))
        single_rows = schedule.Pieces(rows=1)
        plan = schedule.Schedule(manifest.shards_of("train"), single_rows, rows, seed=0)
        self._sample = next(iter(Reader(data, plan, longest).batches()))._replace(labels=None)
        self._click_rate = manifest.total("train", "positives") / manifest.total("train")

    @contextlib.contextmanager
    def centred(self) -> Iterator[None]:
        """Within it, the mean score of the training rows is their click rate."""
        logits = self._logits(self._sample).numpy() - self.model.logit_offset
        bias = self.model.output_bias
        trained = bias.numpy()
        bias.assign(trained + calibration.offset_for_mean(logits, self._click_rate))
        try:
            yield
        finally:
            bias.assign(trained)
