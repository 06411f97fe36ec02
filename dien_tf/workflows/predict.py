"""Streams a file of rows to a file of scores, in the same order."""

import dataclasses
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from dien_tf import metrics
from dien_tf.config import PredictOptions
from dien_tf.core.database import connect
from dien_tf.data.sources import frames, specs
from dien_tf.data.sources.tables import finding
from dien_tf.data.sources.tables.table_file import TableFile
from dien_tf.errors import DienError
from dien_tf.reporting import summary
from dien_tf.serving.file_scorer import FileScorer
from dien_tf.workflows import score_files
from dien_tf.workflows.runs import Run

_NOT_CSV = (".parquet", ".pq", ".json", ".jsonl", ".ndjson", ".tsv", ".xlsx", ".gz", ".zst")


@dataclasses.dataclass
class Predictions:
    path: Path | None
    scores: NDArray[np.float32]  # in the order of the rows
    unknown_share: float  # of the ids in histories and candidates
    metrics: dict[str, float] | None  # if the rows have labels
    columns: str  # which became what

    @property
    def rows(self) -> int:
        return len(self.scores)

    def __str__(self) -> str:
        lines = {"columns": self.columns, "rows": f"{self.rows:,}"}
        lines["unknown"] = f"{self.unknown_share:.1%} of the item ids"
        if found := self.metrics:
            lines["metrics"] = f"AUC {found['auc']:.4f}, log loss {found['log_loss']:.4f}"
            lines["calibration"] = summary.calibration_line(found)
        if self.path:
            lines["saved in"] = str(self.path)
        return summary.aligned(lines)


def predict(run: Run, options: PredictOptions, frame: pd.DataFrame | None = None) -> Predictions:
    """`frame` takes the place of the input file."""
    table = specs.apply_flags(specs.Table(files=options.input), options)
    paths = [] if frame is not None else finding.find(options.input, Path()).paths
    out = Path(options.out) if options.out else None
    if out and out.resolve() in {p.resolve() for p in [*paths, run.folder / "predictions.csv"]}:
        raise DienError(f"{out} is an input; choose another --out")
    if out and out.suffix.lower() in _NOT_CSV:
        raise DienError(f"scores are written as plain CSV, so --out cannot end in {out.suffix}")
    scorer = FileScorer(run.load_model(options.kernel))
    labels, scores = [], []

    def parts() -> Iterator[pd.DataFrame]:
        with tempfile.TemporaryDirectory() as scratch, connect(Path(scratch, "rows.duckdb")) as db:
            if frame is not None:
                paths.append(Path(scratch, "DataFrame.parquet"))
                paths[0].write_bytes(frames.as_parquet(frame))
            for path in paths:
                file = TableFile(db, path, table, run.data.manifest.sizes)
                for part in scorer.score(file, keeps_blank_rows=frame is not None):
                    scores.append(part["score"].to_numpy())
                    labels.extend([part["label"].to_numpy()] if "label" in part else [])
                    yield part
        if not scores:
            raise DienError(f"{options.input} holds no rows")
        if 0 < len(labels) < len(scores):
            raise DienError(f"only some of the files {options.input} have labels")

    if out:
        score_files.write(out, parts())
    else:
        list(parts())
    every = np.concatenate(scores)
    found = metrics.summary(np.concatenate(labels), every) if labels else None
    return Predictions(out, every, scorer.unknown_ids / scorer.ids, found, scorer.columns)
