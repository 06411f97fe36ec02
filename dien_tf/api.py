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
    EvaluateOptions,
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
    from dien_tf.workflows.evaluate import Evaluation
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

    The defaults shown are those of the preset `paper`. Another preset changes some of them, and
    your own logs get `tuned`. None stands for an option's default.
    """
    options = _checked(options)
    with using_tensorflow():
        from dien_tf.workflows import defaults, experiment

        return experiment.run(defaults.resolved(options))


@shows_options(PREPARE_OPTIONS)
def prepare(**options: Any) -> Prepared:
    """Turns raw files into TFRecord shards, unless the cache already has them."""
    options = _checked(options)
    with using_tensorflow():
        from dien_tf.data.prepare import cache
        from dien_tf.data.prepare.purpose import Purpose
        from dien_tf.workflows import defaults

        config = defaults.resolved(options)
        purpose = Purpose(with_counters=config.recipe.needs_counted_data)
        return cache.prepare(config.source, config.protocol, purpose)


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
    options = _checked(options)
    with using_tensorflow():
        from dien_tf.workflows import defaults, sweep

        return sweep.table(defaults.resolved(options), sweep_options)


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


@shows_options([EvaluateOptions])
def evaluate(**options: Any) -> Evaluation:
    """Scores a raw log with a `run`, building histories and counters as the run did.

    `dataset` may also be a pandas DataFrame, or a spec as a dict.
    """
    options = {k: v for k, v in _with_frames_stored(options).items() if v is not None}
    given = EvaluateOptions.of(options)
    with using_tensorflow():
        from dien_tf.workflows import evaluate

        return evaluate.evaluate(load(given.run, given.model_file), given, options.keys())


def _is_frame(value: object) -> bool:
    """Asking pandas would mean importing it, which --help should not wait for."""
    return hasattr(value, "to_parquet")


def _checked(options: dict[str, Any]) -> dict[str, Any]:
    """Refuses a bad option before TensorFlow is loaded, which takes seconds."""
    forks.check_tensorflow_can_run()
    options = _with_frames_stored(options)
    Config.from_options(options)
    return options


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
