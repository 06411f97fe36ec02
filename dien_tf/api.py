"""One call for each command. Each takes the command's flags as keywords.

Each imports its workflow when it is called, so that importing the package stays quick.
"""

from __future__ import annotations

from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dien_tf.config import (
    Config,
    Execution,
    ExplainOptions,
    ExportOptions,
    PredictOptions,
    Protocol,
    Recipe,
    Retraining,
    Shortcuts,
    SourceOptions,
    TableOptions,
)
from dien_tf.core import forks
from dien_tf.core.runtime import using_tensorflow
from dien_tf.signatures import shows_options

if TYPE_CHECKING:
    from dien_tf.data.store.manifest import Prepared
    from dien_tf.reporting.explanation import Explanation
    from dien_tf.reporting.tables import Table
    from dien_tf.workflows.predict import Predictions
    from dien_tf.workflows.runs import Run

# The keywords of these calls, and the flags of their commands.
PREPARE_OPTIONS = (SourceOptions, Protocol, Shortcuts)
RUN_OPTIONS = (SourceOptions, Protocol, Recipe, Shortcuts, Retraining, Execution)
TABLE_OPTIONS = (TableOptions, SourceOptions, Protocol, Recipe, Shortcuts, Execution)


@shows_options(RUN_OPTIONS)
def run(**options: Any) -> Run:
    """Prepares the data if need be, trains, and scores the test rows once.

    `dataset` may also be a pandas DataFrame, or a spec as a dict whose files may be DataFrames.
    An unfinished `out` is resumed, and a finished one is returned as it is.

    The defaults shown are those of the preset `paper`. Another `preset`, or a `protocol`, changes
    some of them. None stands for an option's default.
    """
    config = _config(options)
    with using_tensorflow():
        from dien_tf.workflows import experiment

        is_preset_chosen = options.get("preset") or options.get("protocol")
        if config.retraining.init_from and not is_preset_chosen:
            earlier = load(config.retraining.init_from)
            config = _config(options | {"preset": earlier.results.config["preset"]})
        return experiment.run(config)


@shows_options(PREPARE_OPTIONS)
def prepare(**options: Any) -> Prepared:
    """Turns raw files into TFRecord shards, unless the cache already has them."""
    config = _config(options)
    with using_tensorflow():
        from dien_tf.data.prepare import cache

        return cache.prepare(config.source, config.protocol)


def describe(data: Prepared) -> str:
    """What prepared data hold, with a few decoded rows."""
    from dien_tf.reporting import describe
    from dien_tf.reporting.summary import aligned

    return aligned(describe.describe(data))


@shows_options(TABLE_OPTIONS)
def table(**options: Any) -> Table[Run]:
    """Runs each of `models` with `seeds` seeds, and writes the paper's tables. It resumes."""
    options.setdefault("models", options.get("model"))
    sweep_options = TableOptions.take(options)
    config = _config(options)
    with using_tensorflow():
        from dien_tf.workflows import sweep

        return sweep.table(config, sweep_options)


def load(folder: str | PathLike[str], model_file: str | None = None) -> Run:
    """Opens a finished run. One of your own model needs its `model_file`."""
    with using_tensorflow():
        from dien_tf.workflows.runs import Run

        return Run(folder, model_file)


@shows_options([ExplainOptions])
def explain(**options: Any) -> Explanation:
    """Draws the attention and the interest's path for a `history` and `candidates` of a `run`."""
    given = ExplainOptions.of(options)
    with using_tensorflow():
        from dien_tf.workflows import explain

        path = Path(given.out or Path(given.run, "explain.png"))
        return explain.explain(
            load(given.run, given.model_file), given.history, given.candidates, path
        )


@shows_options([ExportOptions])
def export(**options: Any) -> Path:
    """Writes a `run` as the next SavedModel version under `out`, and returns that folder."""
    given = ExportOptions.of(options)
    with using_tensorflow():
        from dien_tf.serving import export

        run = load(given.run, given.model_file)
        return export.export(run.load_model(given.kernel), run.load_model(), Path(given.out))


@shows_options([PredictOptions])
def predict(**options: Any) -> Predictions:
    """Scores each row of `input`, a file or a DataFrame, with a `run`, and writes any `out`."""
    frame = None
    if _is_frame(options.get("input")):
        frame = options["input"]
        options["input"] = "DataFrame"  # what messages will call it
    given = PredictOptions.of(options)
    with using_tensorflow():
        from dien_tf.workflows import predict

        return predict.predict(load(given.run, given.model_file), given, frame)


def _is_frame(value: object) -> bool:
    """Asking pandas would mean importing it, which --help should not wait for."""
    return hasattr(value, "to_parquet")


def _config(options: dict[str, Any]) -> Config:
    forks.check_tensorflow_can_run()
    return Config.from_options(_with_frames_stored(options))


def _with_frames_stored(options: dict[str, Any]) -> dict[str, Any]:
    """Writes each DataFrame, and a spec that is a dict, to the cache, and gives its path."""
    names = [
        name for name in ("dataset", "valid_files", "test_files") if _is_frame(options.get(name))
    ]
    is_spec = isinstance(options.get("dataset"), Mapping)
    if names or is_spec:
        from dien_tf.data.sources import frames

        options, cache_dir = dict(options), options.get("cache_dir")
        if is_spec:
            options["dataset"] = frames.stored_spec(options["dataset"], cache_dir)
        for name in names:
            options[name] = frames.stored(options[name], cache_dir).resolve()
    return options
