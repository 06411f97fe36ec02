"""The files that the DIEN authors' preprocessing writes, with their split and their negatives."""

from collections.abc import Iterator
from pathlib import Path

import duckdb
import pyarrow as pa

from dien_tf.data.sources import download, lines
from dien_tf.data.sources.base import Dropped, Source, create_table, file_identities
from dien_tf.errors import DienError

_NAMES = ("local_train_splitByUser", "local_test_splitByUser")
_COLUMNS = ("label", "user", "item", "category", "items", "categories")
# The made-up time between two histories of a user. No line can hold this many behaviours.
_STRIDE = 2**24


def is_in(folder: Path) -> bool:
    return any(download.find(f"{name}.gz", [folder]) for name in _NAMES)


class AuthorsSplit(Source):
    default_split = "users"
    default_preset = "paper"
    has_times = False
    has_negatives = True
    has_impressions = False

    def __init__(self, folder: Path) -> None:
        self.name = folder.resolve().name
        self._files = []
        for name in _NAMES:
            if not (path := download.find(f"{name}.gz", [folder])):
                raise DienError(f"{folder} has no {name} or {name}.gz")
            self._files.append(path)

    def current_identity(self) -> object:
        return file_identities(self._files)

    def load(self, db: duckdb.DuckDBPyConnection) -> Dropped:
        """Makes up times, because the files have none.

        Each distinct history of a user gets a span of time of its own, which starts at `since`.
        Its behaviours come first in the span, and the lines that share it come at the end.
        """
        create_table(db, "lines", self._tables())
        db.execute(f"""
            CREATE TABLE histories AS
            SELECT *, {_STRIDE} * row_number() OVER (
                PARTITION BY "user" ORDER BY is_test, items, categories) AS since
            FROM (SELECT DISTINCT "user", is_test, items, categories FROM lines);
            CREATE VIEW events AS
            SELECT "user", item, category, label::INT AS label, true AS target, false AS in_history,
                   since + {_STRIDE - 1} AS time, since, is_test, lines.rowid AS file_order
            FROM lines JOIN histories USING ("user", is_test, items, categories)
            UNION ALL BY NAME
            SELECT "user", unnest(split(items, chr(2))) AS item,
                   unnest(split(categories, chr(2))) AS category,
                   1 AS label, false AS target, true AS in_history, since, is_test,
                   -1 AS file_order, since + generate_subscripts(split(items, chr(2)), 1) AS time
            FROM histories WHERE items != ''""")
        return {}

    def _tables(self) -> Iterator[pa.Table]:
        schema = pa.schema(dict.fromkeys(_COLUMNS, pa.string()) | {"is_test": pa.bool_()})
        yield schema.empty_table()
        train, test = self._files
        for path, is_test in ((train, False), (test, True)):
            for first, block in lines.blocks(path):
                rows = [
                    (*_cells(path, number, line), is_test)
                    for number, line in lines.numbered_lines(first, block)
                ]
                if rows:
                    yield pa.table(list(zip(*rows, strict=True)), schema=schema)


def _cells(path: Path, number: int, line: bytes) -> list[str]:
    try:
        cells = line.decode().split("\t")
    except UnicodeDecodeError as error:
        raise lines.line_error(path, number, "the text is not UTF-8") from error
    if len(cells) != len(_COLUMNS):
        cause = f"it has {len(cells)} tab-separated columns, not {len(_COLUMNS)}"
        raise lines.line_error(path, number, cause)
    label, *_, items, categories = cells
    if label not in ("0", "1"):
        raise lines.line_error(path, number, f"the label is {label[:20]!r}, not 0 or 1")
    if items.count("\x02") != categories.count("\x02"):
        raise lines.line_error(path, number, "the history's items and categories differ in number")
    return cells
