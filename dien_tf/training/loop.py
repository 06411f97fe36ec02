"""Trains until the schedule or the patience ends, and leaves the model at its best check."""

import bisect
import logging
import math
import signal
import time
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Protocol

import numpy as np

from dien_tf.core.batch import Batch
from dien_tf.core.cluster import Cluster
from dien_tf.core.progress import progress_bar
from dien_tf.data.input import schedule
from dien_tf.data.input.hiding import Hiding
from dien_tf.data.input.reader import Reader
from dien_tf.data.store.manifest import Prepared
from dien_tf.errors import Interrupted
from dien_tf.evaluation.scoring import SplitScorer
from dien_tf.models import Model
from dien_tf.training import interrupts, validation
from dien_tf.training.checkpoint import Checkpoint, Position, diverged
from dien_tf.training.smoothing import Smoothing
from dien_tf.training.step import Stepper

_STEPS_PER_CALL = 100
_SECONDS_BETWEEN_SAVES = 600
_log = logging.getLogger(__name__)


class Listener(Protocol):
    """Is told of training's progress, as TensorBoard is."""

    def scalars(self, values: Mapping[str, float], step: int) -> None: ...

    def profiling_once(self) -> AbstractContextManager[None]: ...

    def flush(self) -> None: ...


class Trainer:
    def __init__(self, model: Model, data: Prepared, cluster: Cluster, checkpoint: Path) -> None:
        self.recipe = recipe = model.recipe
        self.cluster = cluster
        self.schedule = schedule.for_training(data, recipe)
        self.reader = Reader(
            data,
            self.schedule,
            recipe.max_history,
            cluster.share,
            recipe.unknown_rate,
            model.needs_negatives,
            weights=data.manifest.mean_weight is not None,
            hiding=Hiding.for_training(data, recipe),
        )
        batch_weight = self.schedule.batch_rows * (data.manifest.mean_weight or 1)
        self.stepper = Stepper(model, cluster, batch_weight)
        self.scorer = SplitScorer(model, data, cluster)
        self.smoothing = Smoothing(model)
        self._checks = validation.check_steps(self.schedule, recipe.checks_per_epoch, data)
        self._validator = None if data.manifest.refit else validation.Validator(self.scorer)
        self.checkpoint = Checkpoint(
            checkpoint,
            cluster,
            {name: variable.value for name, variable in model.named_variables().items()},
            self.stepper.variables | self.smoothing.averages,
        )

    def train(self, listener: Listener) -> Position:
        self.checkpoint.restore()
        position = self.checkpoint.position
        if self.checkpoint.from_other_code:
            self._go_to_epoch_start(position)
        if position.step:
            _log.info("Resuming at step %d of %d", position.step, self.schedule.steps)
        if not self._is_done(position):
            self._train_from(position, listener)
        self.checkpoint.use_best()
        return position

    def _is_done(self, position: Position) -> bool:
        if position.step >= self.schedule.steps:
            return True
        if not self.recipe.patience or not self._validator:
            return False
        since_best = [step for step in self._checks if position.best_step < step <= position.step]
        # Checks are close together at first, and a model may be slow to start.
        is_started = position.step >= self.schedule.epoch_starts[1]
        return is_started and len(since_best) >= self.recipe.patience

    def _go_to_epoch_start(self, position: Position) -> None:
        """Other code may have divided an epoch into other steps, so only the rows seen count."""
        epoch = min(int(position.rows / self.schedule.epoch_rows), self.recipe.epochs)
        position.step = self.schedule.epoch_starts[epoch]
        position.best_step = min(position.best_step, position.step)

    def _train_from(self, position: Position, listener: Listener) -> None:
        batches = iter(self.reader.batches(position.step))
        self.stepper.warm_up(batches)
        saved_at = time.monotonic()
        with (
            interrupts.deferred() as signals,
            progress_bar("Training", self.schedule.steps, "step", position.step) as bar,
        ):
            while not self._is_done(position):
                next_check = self._checks[bisect.bisect_right(self._checks, position.step)]
                count = min(_STEPS_PER_CALL, next_check - position.step)
                with listener.profiling_once():
                    self._advance(batches, count, position, listener)
                bar.update(count)
                if position.step == next_check and self._validator:
                    auc = self._validate(self._validator, position, listener)
                    bar.set_postfix(validation_auc=f"{auc:.4f}")
                # Workers stop and save together, or the others would wait for ever.
                overdue = time.monotonic() - saved_at > _SECONDS_BETWEEN_SAVES
                stop, overdue = self.cluster.sum(np.array([len(signals), overdue]))
                if stop or overdue or position.step == next_check:
                    self.checkpoint.save()
                    listener.flush()
                    saved_at = time.monotonic()
                if stop:
                    raise Interrupted(signals[0] if signals else signal.SIGTERM, position.step)

    def _advance(
        self, batches: Iterator[Batch], count: int, position: Position, listener: Listener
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
        listener.scalars(scalars, position.step)

    def _validate(
        self, validator: validation.Validator, position: Position, listener: Listener
    ) -> float:
        with self.smoothing.averaged(), validator.checked() as check:
            if check is None:
                raise diverged("a validation score", position.step)
            if check.merit > position.best_merit:
                self.checkpoint.keep_as_best(check.auc, check.merit)
        scalars = {"validation/auc": check.auc, "validation/log_loss": check.log_loss}
        listener.scalars(scalars, position.step)
        return check.auc
