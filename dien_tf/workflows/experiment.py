"""One run, from raw data to a finished run folder."""

import contextlib
import dataclasses
import importlib.metadata
import json
import logging
import platform
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import keras
import msgspec
import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

from dien_tf import models
from dien_tf.config import Config, Recipe
from dien_tf.core import files, stored
from dien_tf.core.cluster import Cluster
from dien_tf.data.prepare.cache import prepare
from dien_tf.data.prepare.purpose import Purpose
from dien_tf.data.store import records, remote
from dien_tf.data.store.manifest import Prepared
from dien_tf.errors import DienError, InvalidOption
from dien_tf.evaluation import audit, calibration, held_out, importance
from dien_tf.evaluation.results import Audit, DataFacts, Metrics, Results, Validation
from dien_tf.ops.choice import choose_kernel
from dien_tf.reporting import describe
from dien_tf.reporting.board import Board
from dien_tf.reporting.summary import aligned
from dien_tf.training.carry_over import carry_over, check_same_network
from dien_tf.training.checkpoint import Position
from dien_tf.training.loop import Trainer
from dien_tf.version import __version__
from dien_tf.workflows import claims, run_folder, runs, score_files

_log = logging.getLogger(__name__)


def run(config: Config) -> runs.Run:
    model_file = config.execution.model_file
    models.find(config.recipe.model, model_file)
    if files.is_remote(config.execution.out):
        raise InvalidOption("a run folder must be local")
    if config.retraining.refit and remote.is_prepared(config.source.dataset):
        raise InvalidOption("refit needs the raw files, not a prepared folder")
    cluster = Cluster(config.execution)
    earlier = None
    if config.retraining.init_from:
        earlier = runs.Run(config.retraining.init_from, model_file)
        check_same_network(earlier.recipe, config.recipe)
    purpose = Purpose(
        with_counters=config.recipe.needs_counted_data,
        earlier=earlier.data if earlier else None,
        as_version_1=run_folder.options_of_version_1(config.execution.out) is not None,
    )
    data = prepare_for_training(config, purpose)
    refit_data = None
    if config.retraining.refit:
        # This is prepared now, because a live log will have grown by the end of training.
        for_refit = dataclasses.replace(purpose, earlier=data, refit=True)
        refit_data = prepare(config.source, config.protocol, for_refit)
    _log.info("Kernel: %s (%s), on %s", *choose_kernel(config.execution.kernel), cluster)

    _check_workers_agree(cluster, claims.digest(config, data.manifest))
    folder = Path(config.execution.out or claims.default_folder(config, data.manifest))
    with contextlib.ExitStack() as stack:
        if cluster.is_chief:
            stack.enter_context(claims.claimed(folder, claims.identity(config, data.manifest)))
        if metrics := _metrics_if_finished(cluster, folder):
            _log.info("%s is already finished", folder)
            return runs.Run(folder, model_file, metrics)
        logs = folder / run_folder.TENSORBOARD if cluster.is_chief else None
        board = stack.enter_context(contextlib.closing(Board(logs, config.execution.profile)))
        stack.enter_context(records.reading(data))
        results = _Experiment(config, data, cluster, folder, board).complete(earlier, refit_data)
    return runs.Run(folder, model_file, dataclasses.asdict(results))


def prepare_for_training(config: Config, purpose: Purpose) -> Prepared:
    data = prepare(config.source, config.protocol, purpose)
    held_out.check_both_classes(data)
    _log.info("%s", aligned(describe.rows(data.manifest)))
    return data


def _check_workers_agree(cluster: Cluster, digest: str) -> None:
    differs_from_chief = cluster.text_from_chief(digest) != digest
    differing_workers = cluster.sum(np.array(1 if differs_from_chief else 0))
    if differing_workers > 0:
        raise DienError("the workers were given different data, options or code")


def _metrics_if_finished(cluster: Cluster, folder: Path) -> dict[str, Any] | None:
    """Only the chief can see the folder, so it tells the other workers."""
    metrics = None
    if cluster.is_chief and (folder / run_folder.RESULTS).exists():
        metrics = runs.Run(folder).metrics
    return json.loads(cluster.text_from_chief(json.dumps(metrics)))


@dataclasses.dataclass
class _Experiment:
    """Trains and tests one model in a claimed folder. Every worker runs it; the chief writes."""

    config: Config
    data: Prepared
    cluster: Cluster
    folder: Path
    board: Board
    warnings: list[str] = dataclasses.field(default_factory=list)

    def complete(self, earlier: runs.Run | None, refit_data: Prepared | None) -> Results:
        data, folder = self.data, self.folder
        model = self._model(self.config.recipe, data)
        if earlier:
            carry_over(earlier.load_model("tf"), model)
        trainer = Trainer(model, data, self.cluster, folder / run_folder.CHECKPOINT)
        position = trainer.train(self.board)
        if model.recipe.needs_counted_data and data.manifest.periods and not data.manifest.counting:
            self.warnings.append("these data were prepared without counters, so the model has none")
        if trainer.checkpoint.from_other_code:
            self.warnings.append("training began with other code, and was resumed with this")
        if model.recipe.always_calibrate or not data.manifest.sampled_negatives:
            weights = records.weights(data, "validation")
            model.calibration = calibration.fit(*trainer.scorer.score("validation"), weights)

        scores, test = held_out.tested(trainer.scorer)
        self.warnings += held_out.size_warnings(data)
        results = self._results(position, test, self._audit(scores))
        with self._optional("the test with frozen counters"):
            results = dataclasses.replace(results, frozen=held_out.frozen(trainer.scorer))
        with self._optional("the ranking metrics"):
            ranking = held_out.ranking_metrics(data, "test", scores)
            results = dataclasses.replace(results, ranking=ranking)
        with self._optional("the features' importance"):
            results = dataclasses.replace(
                results, importance=importance.by_shuffling(trainer.scorer)
            )

        if refit_data:
            model, data = self._refit(model, refit_data), refit_data
        if self.cluster.is_chief:
            self._draw(results, scores, model)
            score_files.write(
                folder / run_folder.PREDICTIONS, held_out.scored_rows(self.data, "test", scores)
            )
            # Drawing may have added warnings.
            results = dataclasses.replace(results, warnings=list(self.warnings))
            results = run_folder.finish(folder, model, data, results)
        # The workers wait here for the chief, which would take an early exit for a failure.
        self.cluster.sum(np.zeros(1))
        return results

    @contextlib.contextmanager
    def _optional(self, what: str) -> Iterator[None]:
        """A failure within becomes a warning, because it must not cost the trained model."""
        try:
            yield
        except Exception as error:
            cause = " ".join(f"{type(error).__name__}: {error}".split())[:200]
            self.warnings.append(f"{what} could not be made ({cause})")

    def _draw(
        self,
        results: Results,
        scores: NDArray[np.float32],
        model: models.Model,
    ) -> None:
        with self._optional("TensorBoard's test metrics"):
            options = dataclasses.asdict(self.config.recipe) | self.data.manifest.protocol
            self.board.results(results, options)
        with self._optional("TensorBoard's figures"):
            rows = audit.evidence(self.data).rows
            self.board.figures(rows.assign(score=scores[: len(rows)]), results.steps)
        with self._optional("TensorBoard's projector"):
            self.board.embeddings(model)

    def _model(self, recipe: Recipe, data: Prepared) -> models.Model:
        execution = self.config.execution
        keras.utils.set_random_seed(recipe.seed)
        with self.cluster.strategy.scope():
            return models.create(recipe, data, execution.kernel, execution.model_file)

    def _refit(self, tested: models.Model, data: Prepared) -> models.Model:
        """One pass over the held-out rows, with their new ids added."""
        model = self._model(tested.recipe.for_refit(), data)
        carry_over(tested, model)
        with records.reading(data):
            trainer = Trainer(model, data, self.cluster, self.folder / run_folder.REFIT_CHECKPOINT)
            trainer.train(Board(None))
            if model.recipe.always_calibrate or not data.manifest.sampled_negatives:
                # No unseen rows are left. Seen ones still give the mean, but would hide
                # overconfidence, so the slope stays the one from validation.
                labels, logits = trainer.scorer.score("train")
                weights = records.weights(data, "train")
                weights[labels == 0] /= data.negative_rate
                slope = tested.calibration.slope
                model.calibration = calibration.fit_offset(labels, logits, weights, slope)
        return model

    def _audit(self, scores: NDArray[np.float32]) -> Audit | None:
        found = None
        with self._optional("the audit"):
            report = audit.report(self.data, scores)
            self.warnings += report.pop("warnings")
            found = msgspec.convert(report, Audit)
        return found

    def _results(self, position: Position, test: Metrics, audited: Audit | None) -> Results:
        manifest, kernel = self.data.manifest, choose_kernel(self.config.execution.kernel)
        return Results(
            test=test,
            validation=Validation(
                auc=position.best_auc, step=position.best_step, rows=manifest.total("validation")
            ),
            metrics_before_refit=self.config.retraining.refit,
            audit=audited,
            warnings=list(self.warnings),
            kernel=kernel.kernel,
            kernel_reason=kernel.reason,
            replicas=self.cluster.strategy.num_replicas_in_sync,
            steps=position.step,
            train_seconds=position.seconds,
            train_rows_per_second=position.rows / position.seconds,
            data=msgspec.convert(manifest, DataFacts, from_attributes=True),
            config=self.config.as_options() | manifest.protocol,
            versions=_versions(),
        )


def _versions() -> dict[str, str]:
    return {
        "dien_tf": __version__,
        "code": stored.code_digest(),
        "python": platform.python_version(),
        "tensorflow": tf.__version__,
        "keras": keras.__version__,
        **{name: importlib.metadata.version(name) for name in ("numpy", "pandas", "duckdb")},
    }
