"""One run, from raw data to a finished run folder."""

import contextlib
import dataclasses
import importlib.metadata
import json
import logging
import platform
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

import dien_tf
from dien_tf import files, models, runs, score_files
from dien_tf.config import Config, Recipe
from dien_tf.data import describe, records, remote
from dien_tf.data.manifest import Prepared
from dien_tf.data.prepare import prepare
from dien_tf.errors import DienError, InvalidOption
from dien_tf.evaluation import audit, held_out
from dien_tf.ops.choice import choose_kernel
from dien_tf.reporting.board import Board
from dien_tf.reporting.summary import aligned
from dien_tf.training.carry_over import carry_over, check_same_network
from dien_tf.training.checkpoint import Position
from dien_tf.training.cluster import Cluster
from dien_tf.training.loop import Trainer

_DATA_FACTS = (
    "name",
    "fingerprint",
    "users",
    "items",
    "events",
    "dropped",
    "joined_clicks",
    "starts_shown",
    "has_times",
    "sampled_negatives",
    "best_auc",
)
_log = logging.getLogger(__name__)


def run(config: Config) -> runs.Run:
    model_file = config.execution.model_file
    models.find(config.recipe.model, model_file)
    if files.is_remote(config.execution.out):
        raise InvalidOption("a run folder must be local")
    if config.retraining.refit and remote.is_prepared(config.source.dataset):
        raise InvalidOption("refit needs the raw files, not a prepared folder")
    cluster = Cluster(config.execution)
    earlier = (
        runs.Run(config.retraining.init_from, model_file) if config.retraining.init_from else None
    )
    if earlier:
        check_same_network(earlier.recipe, config.recipe)
    data = prepare_for_training(config, earlier.data if earlier else None)
    _log.info("Kernel: %s (%s), on %s", *choose_kernel(config.execution.kernel), cluster)

    digest = runs.digest(config, data.manifest)
    if cluster.sum(np.array(cluster.text_from_chief(digest) != digest)):
        raise DienError("the workers were given different data or options")
    folder = Path(config.execution.out or runs.default_folder(config, data.manifest))
    with contextlib.ExitStack() as stack:
        if cluster.is_chief:
            stack.enter_context(runs.claimed(folder, runs.identity(config, data.manifest)))
        finished = cluster.is_chief and (folder / runs.RESULTS).exists()
        if text := cluster.text_from_chief(
            json.dumps(runs.Run(folder).metrics) if finished else ""
        ):
            _log.info("%s is already finished", folder)
            return runs.Run(folder, model_file, json.loads(text))
        logs = folder / runs.TENSORBOARD if cluster.is_chief else None
        board = stack.enter_context(contextlib.closing(Board(logs, config.execution.profile)))
        stack.enter_context(records.reading(data))
        results = _Experiment(config, data, cluster, folder, board).complete(earlier)
    return runs.Run(folder, model_file, results)


def prepare_for_training(config: Config, earlier: Prepared | None = None) -> Prepared:
    data = prepare(config.source, config.protocol, earlier)
    held_out.check_both_classes(data)
    _log.info("%s", aligned(describe.rows(data.manifest)))
    return data


@dataclasses.dataclass
class _Experiment:
    config: Config
    data: Prepared
    cluster: Cluster
    folder: Path
    board: Board

    def complete(self, earlier: runs.Run | None) -> dict[str, Any]:
        data, folder = self.data, self.folder
        model = self._model(self.config.recipe, data)
        if earlier:
            carry_over(earlier.load_model("tf"), earlier.data, model, data)
        trainer = Trainer(model, data, self.cluster, folder / runs.CHECKPOINT)
        position = trainer.train(self.board)
        labels, scores = trainer.scorer.score("test")
        results = self._results(position, labels, scores)
        if self.config.retraining.refit:
            model, data = self._refit(model)
        if self.cluster.is_chief:
            rows = audit.evidence(self.data).rows
            options = dataclasses.asdict(self.config.recipe) | self.data.manifest.protocol
            self.board.results(results, options, rows.assign(score=scores[: len(rows)]))
            self.board.embeddings(model, data)
            self.board.flush()
            score_files.write(
                folder / runs.PREDICTIONS, held_out.scored_rows(self.data, "test", scores)
            )
            runs.finish(folder, model, data, results)
        self.cluster.sum(np.zeros(1))  # a worker that left early would look like a failure
        return results

    def _model(self, recipe: Recipe, data: Prepared) -> models.Model:
        execution = self.config.execution
        keras.utils.set_random_seed(recipe.seed)
        with self.cluster.strategy.scope():
            return models.create(recipe, data.manifest, execution.kernel, execution.model_file)

    def _refit(self, tested: models.Model) -> tuple[models.Model, Prepared]:
        """One pass over the held-out rows, with their new ids added."""
        data = prepare(self.config.source, self.config.protocol, self.data, refit=True)
        model = self._model(tested.recipe.for_refit(), data)
        carry_over(tested, self.data, model, data)
        with records.reading(data):
            Trainer(model, data, self.cluster, self.folder / runs.REFIT_CHECKPOINT).train(
                Board(None)
            )
        return model, data

    def _results(
        self, position: Position, labels: NDArray[np.int8], scores: NDArray[np.float32]
    ) -> dict[str, Any]:
        manifest, kernel = self.data.manifest, choose_kernel(self.config.execution.kernel)
        leaks = audit.report(self.data, scores)
        warnings = held_out.size_warnings(self.data) + leaks.pop("warnings")
        return {
            "test": held_out.summarize(self.data, "test", labels, scores),
            "validation": {
                "auc": position.best_auc,
                "step": position.best_step,
                "rows": manifest.total("validation"),
            },
            "metrics_before_refit": self.config.retraining.refit,
            "audit": leaks,
            "warnings": warnings,
            "kernel": kernel.kernel,
            "kernel_reason": kernel.reason,
            "replicas": self.cluster.strategy.num_replicas_in_sync,
            "steps": position.step,
            "train_seconds": position.seconds,
            "train_rows_per_second": position.rows / position.seconds,
            "data": {name: getattr(manifest, name) for name in _DATA_FACTS},
            "config": self.config.as_options() | manifest.protocol,
            "versions": _versions(),
        }


def _versions() -> dict[str, str]:
    return {
        "dien_tf": dien_tf.__version__,
        "python": platform.python_version(),
        "tensorflow": tf.__version__,
        "keras": keras.__version__,
        **{name: importlib.metadata.version(name) for name in ("numpy", "pandas", "duckdb")},
    }
