"""Scores a file's rows, each with its own history, a batch at a time."""

import functools
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import tensorflow as tf
from numpy.typing import NDArray

from dien_tf.core.batch import Tensors
from dien_tf.core.sql import quoted
from dien_tf.data.sources import times
from dien_tf.data.sources.logs import timestamps
from dien_tf.data.sources.tables import values
from dien_tf.data.sources.tables.table_file import TableFile
from dien_tf.errors import DienError
from dien_tf.features import Feature, Kind, ids
from dien_tf.features.kind import UNKNOWN
from dien_tf.features.times import NO_TIME
from dien_tf.models import Model
from dien_tf.serving.encoder import Encoder, Input

_BATCH_ROWS = 8192


class FileScorer:
    """Counts what it has scored.

    Attributes:
        ids: The item ids in histories and candidates.
        unknown_ids: Those that the model does not know.
        columns: Which of the file's became what.
    """

    def __init__(self, model: Model) -> None:
        self.model, self.encoder = model, Encoder(model.schema, model.recipe.max_history)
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
                for name, fault in (
                    ("candidate_item", "no item"),
                    ("label", "a label that is not 0 or 1"),
                ):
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
        names = [name for name in ("user", "candidate_item", "label") if name in rows.schema.names]
        shown = rows.select(names).to_pandas().rename(columns={"candidate_item": "item"})
        if "label" in shown:
            self._labels.update(shown["label"].unique())
            values.check_labels(self._labels, file.table, file.path)
            shown["label"] = (shown["label"] > 0).astype("int8")
        return shown.assign(score=self._scores(rows, file))

    def _check_spelling(self, rows: pa.RecordBatch, file: TableFile) -> None:
        """Ids that were mangled on their way here would be scored as unknown, without a word."""
        if not file.table.separator:
            entries = rows["history_item"].flatten().unique()
            suspects = entries.filter(pc.match_substring_regex(entries, values.OTHER_SEPARATORS))
            if len(suspects):
                values.check_separator(suspects.to_pylist(), self._items, file.table, file.path)
        for name, known in self._ids_with_leading_zeros.items():
            if name in rows.schema.names:
                each = self.encoder.inputs[name]
                column = rows[name].flatten() if each.side == "history" else rows[name]
                given = column.unique().drop_null().to_pylist()
                ids.check_leading_zeros(known, given, each.kind.feature.name, file.path)

    @functools.cached_property
    def _items(self) -> set[str]:
        return set(self.model.schema.items["item"].dropna())

    @functools.cached_property
    def _ids_with_leading_zeros(self) -> dict[str, pd.Series]:
        """For each input that has such ids, all of its ids that are numbers."""
        found = {}
        for name, each in self.encoder.inputs.items():
            if each.kind.feature.kind == "categorical":
                known = each.kind.fitted["value"].astype("str")
                if known.str.fullmatch(r"0\d+").any():
                    found[name] = known[known.str.isdecimal()]
        return found

    def _columns(self, file: TableFile) -> dict[str, str]:
        """SQL for each of the model's inputs that the file has, and for the user and the label."""
        columns = self._time_columns(file)
        for name, each in self.encoder.inputs.items():
            if each.is_time:
                continue
            feature = each.kind.feature
            column = _column_for(each, file)
            if file.has(column):
                is_list = each.side == "history"
                columns[name] = (
                    file.list_of(column, feature) if is_list else file.value(feature, column)
                )
            elif not each.is_stored and feature.name in self.model.schema.kinds:
                raise file.missing(column)
            elif feature.stored_by == "user" and not file.has("user"):
                raise file.missing("user")
        if file.has("user"):
            columns["user"] = file.value(Feature("user"))
        if file.has("label"):
            columns["label"] = values.label(file.text("label"), file.table)
        return columns

    def _time_columns(self, file: TableFile) -> dict[str, str]:
        """A file's times are read if it has all those that the model takes."""
        counting = self.model.schema.counting
        if not counting:
            return {}
        if not file.has("history_timestamp" if counting.has_step_times else "timestamp"):
            return {}
        times.install(file.db, counting.time_zone)

        def milliseconds(text: str) -> str:
            refusal = f"error('a time must be ISO 8601 or an epoch time, not ' || left({text}, 40))"
            time = timestamps.to_milliseconds(text, file, counting.time_zone)
            return f"if({text} IS NULL, {NO_TIME}, coalesce({time}, {refusal}))"

        columns = {"time": milliseconds(file.text("timestamp"))}
        if counting.has_step_times:
            entries = file.entries("history_timestamp")
            columns["history_time"] = f"[{milliseconds('entry')} FOR entry IN {entries}]"
        return columns

    def _scores(self, rows: pa.RecordBatch, file: TableFile) -> NDArray[np.float32]:
        lengths = rows["history_item"].value_lengths()
        given = {}
        for name in (name for name in rows.schema.names if name in self.encoder.inputs):
            each, column = self.encoder.inputs[name], rows[name]
            if each.side == "history":
                if column.value_lengths() != lengths:
                    raise DienError(f"{file.path}: {name} and history differ in length in some row")
                column = column.flatten()
            given[name] = _tensor(each.kind, column)
        inputs = (given, tf.constant(lengths.to_numpy(), tf.int32))
        if (key := tuple(given)) not in self._graphs:
            specs = tf.nest.map_structure(
                lambda part: tf.TensorSpec([None, *part.shape[1:]], part.dtype), inputs
            )
            function = tf.function(self._probabilities, autograph=False)
            self._graphs[key] = function.get_concrete_function(*specs)
        scores, is_unknown = self._graphs[key](*inputs)
        self.ids += len(is_unknown)
        self.unknown_ids += int(np.count_nonzero(is_unknown))
        return scores.numpy()

    def _probabilities(self, given: Tensors, lengths: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """Also says of each item id whether it is unknown."""
        batch = self.encoder.ragged(given, lengths, owners=tf.range(tf.size(lengths)))
        items = tf.concat([part["item/ids"][:, 0] for part in (batch.steps, batch.rows)], axis=0)
        return self.model(batch), tf.equal(items, UNKNOWN)


def _column_for(wanted: Input, file: TableFile) -> str:
    feature = wanted.kind.feature
    if feature.name == "item":
        return "history" if wanted.side == "history" else "item"
    # A candidate's feature may have its name in the log, or its name in a request.
    return wanted.name if wanted.side == "history" or file.has(wanted.name) else feature.name


def _tensor(kind: Kind, column: pa.Array) -> tf.Tensor:
    # Values repeat, and only the distinct ones need to become Python objects.
    coded = column.dictionary_encode(null_encoding="encode")
    distinct = kind.tensor(coded.dictionary.to_numpy(zero_copy_only=False).tolist())
    return tf.gather(distinct, coded.indices.to_numpy())  # reading the file has cleaned them
