"""One call for each command. Each takes the command's flags as keywords."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dien_tf.config import Config, ExplainOptions, ExportOptions, PredictOptions, TableOptions
from dien_tf.core import forks
from dien_tf.core.runtime import using_tensorflow

if TYPE_CHECKING:
    from dien_tf.data.store.manifest import Prepared
    from dien_tf.reporting.explanation import Explanation
    from dien_tf.reporting.tables import Table
    from dien_tf.workflows.predict import Predictions
    from dien_tf.workflows.runs import Run


def run(**options: Any) -> "Run":
    """Prepares the data if need be, trains, and scores the test rows once.

    `dataset` may also be a pandas DataFrame, or a spec as a dict whose files may be DataFrames.
    An unfinished `out` is resumed, and a finished one is
    returned as it is.
    """
    config = _config(options)
    with using_tensorflow():
        from dien_tf.workflows import experiment

        if config.retraining.init_from and not (options.get("preset") or options.get("protocol")):
            earlier = load(config.retraining.init_from).metrics["config"]
            config = _config(options | {"preset": earlier["preset"]})
        return experiment.run(config)


def prepare(**options: Any) -> "Prepared":
    """Turns raw files into TFRecord shards, unless the cache already has them."""
    config = _config(options)
    with using_tensorflow():
        from dien_tf.data.prepare import cache

        return cache.prepare(config.source, config.protocol)


def describe(data: "Prepared") -> str:
    """What prepared data hold, with a few decoded rows."""
    from dien_tf.reporting import describe
    from dien_tf.reporting.summary import aligned

    return aligned(describe.describe(data))


def table(**options: Any) -> "Table[Run]":
    """Runs each of `models` with `seeds` seeds, and writes the paper's tables. It resumes."""
    options.setdefault("models", options.get("model"))
    sweep_options = TableOptions.take(options)
    config = _config(options)
    with using_tensorflow():
        from dien_tf.workflows import sweep

        return sweep.table(config, sweep_options)


def load(folder: str | os.PathLike[str], model_file: str | None = None) -> "Run":
    """Opens a finished run. One of your own model needs its `model_file`."""
    with using_tensorflow():
        from dien_tf.workflows.runs import Run

        return Run(folder, model_file)


def explain(**options: Any) -> "Explanation":
    """Draws the attention and the interest's path for a `history` and `candidates` of a `run`."""
    given = ExplainOptions.of(options)
    with using_tensorflow():
        from dien_tf.workflows import explain

        path = Path(given.out or Path(given.run, "explain.png"))
        return explain.explain(
            load(given.run, given.model_file), given.history, given.candidates, path
        )


def export(**options: Any) -> Path:
    """Writes a `run` as the next SavedModel version under `out`, and returns that folder."""
    given = ExportOptions.of(options)
    with using_tensorflow():
        from dien_tf.serving import export

        return export.export(load(given.run, given.model_file), Path(given.out), given.kernel)


def predict(**options: Any) -> "Predictions":
    """Scores each row of `input`, a file or a DataFrame, with a `run`, and writes any `out`."""
    frame = options["input"] if _is_frame(options.get("input")) else None
    given = PredictOptions.of(options if frame is None else options | {"input": "DataFrame"})
    with using_tensorflow():
        from dien_tf.workflows import predict

        return predict.predict(load(given.run, given.model_file), given, frame)


def _is_frame(value: object) -> bool:
    """Asking pandas would mean importing it, which --help should not wait for."""
    return hasattr(value, "to_parquet")


def _config(options: dict[str, Any]) -> Config:
    forks.check_tensorflow_can_run()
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
    return Config.from_options(options)
