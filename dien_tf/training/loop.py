"""Trains to the end of the schedule, and leaves the model at its best validation check."""

import bisect
import logging
import math
import signal
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path

import numpy as np

from dien_tf import metrics
from dien_tf.core.batch import Batch
from dien_tf.core.cluster import Cluster
from dien_tf.core.progress import progress_bar
from dien_tf.data.input import schedule
from dien_tf.data.input.reader import Reader
from dien_tf.data.store.manifest import Prepared
from dien_tf.errors import Interrupted
from dien_tf.evaluation.calibration import Calibration
from dien_tf.evaluation.scoring import SplitScorer
from dien_tf.models import Model
from dien_tf.reporting.board import Board
from dien_tf.training import interrupts
from dien_tf.training.centring import Centring
from dien_tf.training.checkpoint import Checkpoint, Position, diverged
from dien_tf.training.smoothing import Smoothing
from dien_tf.training.step import Stepper

_STEPS_PER_CALL = 100
_SECONDS_BETWEEN_SAVES = 600
_log = logging.getLogger(__name__)


class Trainer:
    def __init__(self, model: Model, data: Prepared, cluster: Cluster, checkpoint: Path) -> None:
        self.recipe = recipe = model.recipe
        self.cluster, self.validates = cluster, not data.manifest.refit
        self._has_real_non_clicks = not data.manifest.sampled_negatives
        self.schedule = schedule.for_training(data, recipe)
        self.reader = Reader(
            data,
            self.schedule,
            recipe.max_history,
            cluster.share,
            recipe.unknown_rate,
            model.needs_negatives,
            recipe.prefixes,
        )
        self.stepper = Stepper(model, cluster, self.schedule.batch_rows)
        self.scorer = SplitScorer(model, data, cluster)
        self.smoothing = Smoothing(model)
        self._centred: Callable[[], AbstractContextManager[None]] = nullcontext
        if self._has_real_non_clicks and self.validates:
            self._centred = Centring(model, data, self.scorer.logits).centred
        self.checkpoint = Checkpoint(
            checkpoint,
            cluster,
            [variable.value for variable in model.variables],
            self.stepper.variables + self.smoothing.averages,
        )

    def train(self, board: Board) -> Position:
        self.checkpoint.restore()
        position = self.checkpoint.position
        if self.checkpoint.from_other_code:
            self._go_to_epoch_start(position)
        if position.step:
            _log.info("Resuming at step %d of %d", position.step, self.schedule.steps)
        if position.step < self.schedule.steps:
            self._train_from(position, board)
        if self.validates:
            self.checkpoint.use_best()
        return position

    def _go_to_epoch_start(self, position: Position) -> None:
        """Other code may have divided an epoch into other steps, so only the rows seen count."""
        epoch = min(int(position.rows / self.schedule.epoch_rows), self.recipe.epochs)
        position.step = self.schedule.epoch_starts[epoch]
        position.best_step = min(position.best_step, position.step)

    def _train_from(self, position: Position, board: Board) -> None:
        checks = self._check_steps()
        batches = iter(self.reader.batches(position.step))
        self.stepper.warm_up(batches)
        saved_at = time.monotonic()
        with (
            interrupts.deferred() as signals,
            progress_bar("Training", self.schedule.steps, "step", position.step) as bar,
        ):
            while position.step < self.schedule.steps:
                next_check = checks[bisect.bisect_right(checks, position.step)]
                count = min(_STEPS_PER_CALL, next_check - position.step)
                with board.profiling_once():
                    self._advance(batches, count, position, board)
                bar.update(count)
                if position.step == next_check and self.validates:
                    with self.smoothing.averaged(), self._centred():
                        bar.set_postfix(validation_auc=f"{self._validate(position, board):.4f}")
                # Workers stop and save together, or the others would wait for ever.
                overdue = time.monotonic() - saved_at > _SECONDS_BETWEEN_SAVES
                stop, overdue = self.cluster.sum(np.array([len(signals), overdue]))
                if stop or overdue or position.step == next_check:
                    self.checkpoint.save()
                    board.flush()
                    saved_at = time.monotonic()
                if stop:
                    raise Interrupted(signals[0] if signals else signal.SIGTERM, position.step)

    def _check_steps(self) -> list[int]:
        """Evenly spaced, with one at the end of every epoch."""
        starts, checks = self.schedule.epoch_starts, self.recipe.checks_per_epoch
        marks = np.interp(
            np.arange(1, self.recipe.epochs * checks + 1) / checks, range(len(starts)), starts
        )
        if self._has_real_non_clicks:
            # A log with few clicks can be overfitted long before the first of those.
            marks = np.append(marks, marks[0] / np.array([2, 4, 8]))
        return sorted(set(np.ceil(marks).astype(int).tolist()))

    def _advance(
        self, batches: Iterator[Batch], count: int, position: Position, board: Board
    ) -> None:
        epoch = self.schedule.epoch_of(position.step)
        rate = self.recipe.learning_rate * self.recipe.learning_rate_decay**epoch
        started = time.perf_counter()
        epoch_steps = self.schedule.steps / self.recipe.epochs
        self.smoothing.decay(count / epoch_steps)
        losses, rows = self.stepper.run(batches, position.step, count, rate)
        self.smoothing.average(count / epoch_steps, position.step / epoch_steps)
        seconds = time.perf_counter() - started
        if not math.isfinite(losses.total):
            raise diverged("the loss", position.step + count)
        position.step += count
        position.rows += rows
        position.seconds += seconds
        scalars = {f"loss/{name}": value for name, value in losses._asdict().items()}
        scalars |= {"training/rows_per_second": rows / seconds, "training/learning_rate": rate}
        board.scalars(scalars, position.step)

    def _validate(self, position: Position, board: Board) -> float:
        labels, logits = self.scorer.score("validation")
        if np.isnan(logits).any():
            raise diverged("a validation score", position.step)
        scores = Calibration().probabilities(logits)
        auc, log_loss = metrics.auc(labels, scores), metrics.log_loss(labels, scores)
        # With few clicks the AUC is noisy, and can peak when the scores are badly overfitted.
        merit = -log_loss if self._has_real_non_clicks else auc
        if merit > position.best_merit:
            self.checkpoint.keep_as_best(auc, merit)
        board.scalars({"validation/auc": auc, "validation/log_loss": log_loss}, position.step)
        return auc
