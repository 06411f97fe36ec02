"""Streams a file of rows to a file of scores, in the same order."""

import dataclasses
import functools
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import tensorflow as tf
from numpy.typing import NDArray

from dien_tf import metrics
from dien_tf.config import PredictOptions
from dien_tf.core.database import connect, quoted
from dien_tf.data.sources import frames, specs
from dien_tf.data.sources.tables import finding, values
from dien_tf.data.sources.tables.table_file import TableFile
from dien_tf.data.store.manifest import Prepared
from dien_tf.errors import DienError
from dien_tf.features.fields import UNKNOWN
from dien_tf.reporting import summary
from dien_tf.serving.scorer import Scorer
from dien_tf.workflows import score_files
from dien_tf.workflows.runs import Run

_BATCH_ROWS = 8192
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
    scorer = _FileScorer(Scorer(run.load_model(options.kernel), run.data), run.data)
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


class _FileScorer:
    def __init__(self, scorer: Scorer, data: Prepared) -> None:
        self.model, self.encoder, self._data = scorer.model, scorer.encoder, data
        self.ids = self.unknown_ids = 0
        self.columns = ""
        self._labels: set[float] = set()
        self._graphs: dict[tuple[str, ...], Any] = {}

    def score(self, file: TableFile, keeps_blank_rows: bool) -> Iterator[pd.DataFrame]:
        columns = self._columns(file)
        self.columns = ", ".join(f"{ours}={theirs}" for ours, theirs in file.used.items())
        selected = ", ".join(f"{value} AS {quoted(name)}" for name, value in columns.items())
        query = f"SELECT {selected}, {file.is_blank} AS _is_blank FROM file"
        rows_read = 0
        with file.reading():
            for batch in file.db.sql(query).to_arrow_reader(_BATCH_ROWS):
                kept = pc.or_(pc.invert(batch["_is_blank"]), keeps_blank_rows)
                for name, fault in (("item", "no item"), ("label", "a label that is not 0 or 1")):
                    if name not in columns:
                        continue
                    place = pc.index(pc.and_(batch[name].is_null(), kept), True).as_py()
                    if place >= 0:
                        raise DienError(f"{file.path}: row {rows_read + place + 1} has {fault}")
                rows_read += len(batch)
                if len(rows := batch.filter(kept)):
                    yield self._scored(rows, file)
        file.other_lines(rows_read)

    def _scored(self, rows: pa.RecordBatch, file: TableFile) -> pd.DataFrame:
        self._check_spelling(rows, file)
        names = [name for name in ("user", "item", "label") if name in rows.schema.names]
        shown = rows.select(names).to_pandas()
        if "label" in shown:
            self._labels.update(shown["label"].unique())
            values.check_labels(self._labels, file.table, file.path)
            shown["label"] = (shown["label"] > 0).astype("int8")
        return shown.assign(score=self._scores(rows, file))

    def _columns(self, file: TableFile) -> dict[str, str]:
        encoder = self.encoder
        for name in ("history", "item", *encoder.context_fields):
            file.text(name)
        columns = {
            name: file.value(name, encoder.dtype(name) == tf.float32)
            for name in (*encoder.item_fields, *encoder.context_fields)
            if file.has(name)
        }
        for field in encoder.item_fields:
            if file.has(role := "history" if field == "item" else f"history_{field}"):
                is_numeric = encoder.dtype(field) == tf.float32
                columns[f"history_{field}"] = file.list_of(role, is_numeric)
        if file.has("user"):
            columns["user"] = file.value("user")
        if file.has("label"):
            columns["label"] = values.label(values.label_number(file.text("label")), file.table)
        return columns

    def _check_spelling(self, rows: pa.RecordBatch, file: TableFile) -> None:
        """Ids that were mangled on their way here would be scored as unknown, without a word."""
        if not file.table.separator:
            entries = rows["history_item"].flatten().unique()
            suspects = entries.filter(pc.match_substring_regex(entries, values.OTHER_SEPARATORS))
            if len(suspects):
                values.check_separator(suspects.to_pylist(), self._items, file.table, file.path)
        for name, originals in self._without_zeros.items():
            if name not in rows.schema.names:
                continue
            given = set(rows[name].unique().drop_null().to_pylist())
            mangled = sorted(given & originals.keys())
            if mangled and not any(value.startswith("0") and value != "0" for value in given):
                raise DienError(
                    f"{file.path} has the {name} {mangled[0]!r}, and training had "
                    f"{originals[mangled[0]]!r}; export the file again with the ids as text, "
                    "so that they keep their leading zeros"
                )

    @functools.cached_property
    def _items(self) -> set[str]:
        return set(self._data.items["item"].dropna())

    @functools.cached_property
    def _without_zeros(self) -> dict[str, dict[str, str]]:
        """For each field, what a spreadsheet would make of its ids, where that is no id."""
        found = {}
        for field in self._data.manifest.fields:
            if field.kind == "categorical":
                known = self._data.vocabularies[field.name].values
                padded = [id_ for id_ in known if id_.startswith("0") and id_.isdecimal()]
                short = {str(int(id_)): id_ for id_ in padded}
                found[field.name] = {key: id_ for key, id_ in short.items() if key not in known}
        return {name: ids for name, ids in found.items() if ids}

    def _scores(self, rows: pa.RecordBatch, file: TableFile) -> Any:
        fields, names = self.encoder.item_fields, rows.schema.names
        history = {name: rows[f"history_{name}"] for name in fields if f"history_{name}" in names}
        lengths = history["item"].value_lengths()
        for name in (name for name in history if history[name].value_lengths() != lengths):
            raise DienError(f"{file.path}: history_{name} and history differ in length in some row")
        inputs = (
            {name: _tensor(lists.flatten()) for name, lists in history.items()},
            tf.constant(lengths.to_numpy(), tf.int32),
            {name: _tensor(rows[name]) for name in fields if name in names},
            {name: _tensor(rows[name]) for name in self.encoder.context_fields},
        )
        if (key := tuple(names)) not in self._graphs:
            specs = tf.nest.map_structure(lambda part: tf.TensorSpec([None], part.dtype), inputs)
            function = tf.function(self._probabilities, autograph=False)
            self._graphs[key] = function.get_concrete_function(*specs)
        scores, unknown = self._graphs[key](*inputs)
        self.ids += len(unknown)
        self.unknown_ids += int(unknown.numpy().sum())
        return scores.numpy()

    def _probabilities(
        self, history: Any, lengths: tf.Tensor, candidates: Any, context: Any
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """Also says of each item id whether it is unknown."""
        rows = tf.size(lengths)
        contexts = self.encoder.context(context, rows)
        batch = self.encoder.ragged(history, lengths, candidates, tf.range(rows), contexts)
        items = tf.concat([batch.behaviours[:, 0], batch.candidates[:, 0]], axis=0)
        return self.model.probabilities(batch), tf.equal(items, UNKNOWN)


def _tensor(values: pa.Array) -> tf.Tensor:
    if pa.types.is_floating(values.type):
        return tf.constant(values.to_numpy(zero_copy_only=False))
    # Ids repeat, and only the distinct ones need to become Python objects.
    coded = values.fill_null("").dictionary_encode()
    distinct = tf.constant(coded.dictionary.to_numpy(zero_copy_only=False), tf.string)
    return tf.gather(distinct, coded.indices.to_numpy())
