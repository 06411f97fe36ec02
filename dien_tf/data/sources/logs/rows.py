"""Copies a log's files into the table `raw`, and marks each row that cannot be used."""

import collections

import duckdb

from dien_tf.core.database import one
from dien_tf.core.sql import literal, quoted
from dien_tf.data.sources import specs, times
from dien_tf.data.sources.logs import own_split, pages, timestamps
from dien_tf.data.sources.logs.layout import Layout
from dien_tf.data.sources.tables import values
from dien_tf.data.sources.tables.delimited import EMPTY_ROW
from dien_tf.data.sources.tables.table_file import TableFile
from dien_tf.errors import DienError
from dien_tf.features import Feature, cells

OUTSIDE = "outside the start and end"
BAD_TIME = "an unreadable timestamp"
BAD_LABEL = "an empty or unreadable label"
BAD_SPLIT = "a split that is not train, validation or test"
_FOREVER = 2**47


class Rows:
    """`raw` has a column for each of the layout's values and histories, and these:

    time, label, target, in_history   as in `events`
    label_number   the label as it was written
    request, behaviour_kind, given_split, row_weight   null where the log has none
    dropped        the reason, or null for a row that is kept

    Attributes:
        other_lines: The lines of text files that were not rows, by reason.
        time_doubt: The message for timestamps that give an order but are no dates.
    """

    def __init__(self, db: duckdb.DuckDBPyConnection, spec: specs.Spec, layout: Layout) -> None:
        self.db, self.spec, self.layout = db, spec, layout
        self.other_lines: collections.Counter[str] = collections.Counter()
        self.time_doubt: str | None = None
        self._is_started, self._rows_before = False, 0

    def add_events(self, file: TableFile, split: int | None) -> None:
        """`split` is given for a file that holds one split of the user's own."""
        layout, spec = self.layout, self.spec
        source, columns = self._common_columns(file, layout.own)
        if layout.has_labels:
            text = "page_label" if pages.has_labels(file) else file.text("label")
            columns["label_number"] = values.label(text, file.table)
        elif file.has("label"):
            raise DienError(f"{file.path} has labels, and the files before it have none")
        if spec.targets is not None:
            columns["behaviour_kind"] = f"lower({file.text('behaviour')})"
            wanted = literal([kind.lower() for kind in spec.targets])
            columns["target"] = f"coalesce({columns['behaviour_kind']} IN {wanted}, false)"
        if split is not None:
            columns["given_split"] = f"{split}::TINYINT"
        elif layout.has_split_column:
            cases = " ".join(
                f"WHEN '{name}' THEN {index}" for name, index in own_split.NAMES.items()
            )
            columns["given_split"] = (
                f"CASE lower({file.text('split')}) {cases} ELSE -1 END::TINYINT"
            )
        if layout.has_weights:
            weight = cells.number(file.text("weight"), "weight")
            message = "a row's weight must be a number from 0, not "
            refusal = f"error({literal(message)} || {file.text('weight')})"
            columns["row_weight"] = f"if({weight} < 0, {refusal}, {weight})"
        for name in layout.histories:
            role = "history" if name == "item" else f"history_{name}"
            columns[f"history_{name}"] = file.list_of(role, layout.values[name])
        columns["in_history"] = str(spec.behaviours is None)
        self._insert(file, source, columns, needs_item=True)

    def add_behaviours(self, file: TableFile) -> None:
        source, columns = self._common_columns(file, required=["user"])
        if file.has("label"):  # non-clicks are no behaviours
            columns["label_number"] = values.label(file.text("label"), file.table)
        self._insert(file, source, columns | {"target": "false"}, needs_item=False)

    def _common_columns(self, file: TableFile, required: list[str]) -> tuple[str, dict[str, str]]:
        """What to select from, and SQL for each column."""
        lists = pages.parallel_lists(file) if pages.has_pages(file) else {}
        for name in required:
            if name not in lists and not file.has(name):
                raise file.missing(name)
        columns = {
            name: pages.item_id() if name in lists else file.value(feature)
            for name, feature in self.layout.values.items()
        }
        columns |= {
            "time": self._time(file, lists.get("timestamp")),
            "label_number": "1::DOUBLE",
            "target": "true",
            "in_history": "true",
            "request": file.value(Feature("request")),
            "behaviour_kind": "NULL::VARCHAR",
            "row_weight": "NULL::FLOAT",
            "given_split": "NULL::TINYINT",
        }
        return pages.one_row_for_each_item(lists) if lists else "file", columns

    def _time(self, file: TableFile, page_times: str | None) -> str:
        if not self.layout.has_times:
            return "0::BIGINT"
        zone = self.spec.time_zone
        example = f"({page_times})[1]" if page_times else file.text("timestamp")
        self.time_doubt = timestamps.check(file, example, zone) or self.time_doubt
        return timestamps.to_milliseconds("page_timestamp" if page_times else example, file, zone)

    def _insert(
        self, file: TableFile, source: str, columns: dict[str, str], needs_item: bool
    ) -> None:
        spec = self.spec
        start = (
            -_FOREVER if spec.start is None else times.instant(self.db, "start", str(spec.start))
        )
        end = _FOREVER if spec.end is None else times.instant(self.db, "end", str(spec.end))
        selected = ", ".join(f"{value} AS {quoted(name)}" for name, value in columns.items())
        verb = "INSERT INTO raw BY NAME" if self._is_started else "CREATE TABLE raw AS"
        query = f"""{verb}
            SELECT * EXCLUDE (is_blank), (label_number > 0)::TINYINT AS label, CASE
                WHEN is_blank THEN '{EMPTY_ROW}'
                WHEN "user" IS NULL THEN 'no user'
                WHEN item IS NULL AND {needs_item} THEN 'no item'
                WHEN time IS NULL THEN '{BAD_TIME}'
                WHEN label_number IS NULL THEN '{BAD_LABEL}'
                WHEN given_split < 0 THEN '{BAD_SPLIT}'
                WHEN time < {start} OR time >= {end} THEN '{OUTSIDE}'
                END AS dropped
            FROM (SELECT {selected}, {file.is_blank} AS is_blank FROM {source})"""
        with file.reading():
            (rows_read,) = self.db.execute(query).fetchall()[0]
            if source != "file":
                rows_read = one(self.db, "SELECT count(*) FROM file")
        self._is_started = True
        self._check_no_other_header(file)
        self.other_lines.update(file.other_lines(rows_read))

    def _check_no_other_header(self, file: TableFile) -> None:
        """Files that were joined end to end may have their columns in different orders."""
        if not file.is_delimited:
            return
        swapped = [
            f"{quoted(ours)} IN {literal([name.strip() for name in file.names if name != theirs])}"
            for ours, theirs in file.used.items()
            if ours in ("user", "item")
        ]
        last_rows = f"rowid >= {self._rows_before} AND dropped IS NOT NULL"
        if one(self.db, f"SELECT true FROM raw WHERE {last_rows} AND ({' OR '.join(swapped)})"):
            raise DienError(
                f"{file.path} has a second header, with its columns in another order; "
                "save each part as a file of its own"
            )
        self._rows_before = len(self.db.table("raw"))
