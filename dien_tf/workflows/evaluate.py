"""Scores a raw log with a finished run, which says how to read it."""

import dataclasses
import logging
from collections.abc import Collection
from pathlib import Path
from typing import Any

import msgspec
import pandas as pd

from dien_tf.config import EvaluateOptions, Execution, Protocol, SourceOptions
from dien_tf.core import files
from dien_tf.core.cluster import Cluster
from dien_tf.data import sources
from dien_tf.data.prepare import cache
from dien_tf.data.prepare.purpose import Purpose
from dien_tf.data.store import records, remote
from dien_tf.data.store.manifest import Manifest, Prepared
from dien_tf.errors import DienError
from dien_tf.evaluation import held_out
from dien_tf.evaluation.results import DataFacts, Tested
from dien_tf.evaluation.scoring import SplitScorer
from dien_tf.reporting import describe, summary
from dien_tf.workflows import run_folder, score_files
from dien_tf.workflows.runs import Run

_OF_ONE_LOG = ("valid_files", "test_files", "start", "end")
_OF_ONE_MACHINE = ("cache_dir", "scheduler")
_log = logging.getLogger(__name__)


@dataclasses.dataclass
class Evaluation:
    """A finished run's scores on a log.

    Attributes:
        results: What it found, for example `results.test.auc`.
        predictions: The scored rows, with the columns of a run's.
        folder: Where both were written, if anywhere.
    """

    results: Tested
    predictions: pd.DataFrame
    folder: Path | None

    @property
    def metrics(self) -> dict[str, Any]:
        return dataclasses.asdict(self.results)

    def __str__(self) -> str:
        return summary.evaluation_summary(self.results, self.folder)


def evaluate(run: Run, options: EvaluateOptions, given: Collection[str]) -> Evaluation:
    """`given` names the options that the caller set. The others come from the run."""
    folder = Path(options.out) if options.out else None
    if folder and folder.exists() and any(folder.iterdir()):
        raise DienError(f"{folder} holds other files; choose another --out")
    model = run.load_model(options.kernel)
    is_own_log = _is_own_log(run, options)
    data = _prepared(run, options, given, is_own_log)
    _log.info("%s", summary.aligned(describe.rows(data.manifest, ["test"])))
    held_out.check_both_classes(data, ["test"])

    scorer = SplitScorer(model, data, Cluster(Execution(strategy="single")))
    with records.reading(data):
        scores, test = held_out.tested(scorer)
        rows = pd.concat(held_out.scored_rows(data, "test", scores), ignore_index=True)
        warnings = held_out.size_warnings(data)
        if _may_have_trained_on(rows, run.data.manifest, is_own_log and not options.test_start):
            warnings.append(
                "the run may have trained on some of these rows, which would flatter it"
            )
        results = Tested(
            test=test,
            ranking=held_out.ranking_metrics(data, "test", scores),
            frozen=held_out.frozen(scorer),
            data=msgspec.convert(data.manifest, DataFacts, from_attributes=True),
            config=run.results.config | {"dataset": options.dataset},
            warnings=warnings,
        )
    if folder:
        with files.atomic(folder.resolve()) as draft:
            score_files.write(draft / run_folder.PREDICTIONS, [rows])
            run_folder.write_json(draft / run_folder.RESULTS, dataclasses.asdict(results))
    return Evaluation(results, rows, folder)


def _is_own_log(run: Run, options: EvaluateOptions) -> bool:
    own, spec = run.results.config["dataset"], run.data.manifest.spec
    path = Path(options.data_dir or "", options.dataset).resolve()
    return options.dataset == own or bool(spec and Path(spec["folder"], own).resolve() == path)


def _prepared(
    run: Run, options: EvaluateOptions, given: Collection[str], is_own_log: bool
) -> Prepared:
    if remote.is_prepared(options.dataset):
        raise DienError(f"{options.dataset} is already prepared, and evaluate needs the raw files")
    manifest, config = run.data.manifest, run.results.config
    is_version_1 = not manifest.checksums
    own_flags = {name: getattr(options, name) for name in given}
    if manifest.spec and not is_own_log and sources.is_event_files(options.dataset):
        source_options = SourceOptions.take(own_flags)
        source = sources.like_earlier(manifest.spec, source_options)
    else:
        left_out = _OF_ONE_MACHINE if is_own_log else _OF_ONE_MACHINE + _OF_ONE_LOG
        source_options = SourceOptions.take(config | dict.fromkeys(left_out) | own_flags)
        source = sources.find_source(source_options, manifest.protocol["data_seed"], is_version_1)

    protocol = Protocol(**manifest.protocol)
    # Only a pinned test period of so many days has an end, and it belongs to the run's own log.
    has_end = is_own_log and protocol.test_start and not options.test_start and not manifest.refit
    protocol = dataclasses.replace(
        protocol,
        valid_start=None,
        test_start=options.test_start,
        held_out_days=protocol.held_out_days if has_end else None,
    )
    if options.counter_delay is not None:
        protocol = dataclasses.replace(protocol, counter_delay=options.counter_delay)
    purpose = Purpose(
        with_counters=True,
        earlier=run.data,
        only_test=True,
        as_version_1=is_version_1,
    )
    return cache.prepare_source(source, source_options, protocol, purpose)


def _may_have_trained_on(rows: pd.DataFrame, trained: Manifest, are_own_test_rows: bool) -> bool:
    if trained.trained_until is None:  # the split is not by time
        return trained.refit
    if are_own_test_rows and not trained.refit:
        return False
    return "time" in rows and bool(rows["time"].min() < trained.trained_until)
