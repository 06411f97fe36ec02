"""One CSV, JSON Lines or Parquet file as the view `file`, in which every column is text."""

import contextlib
import dataclasses
import glob
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import duckdb

from dien_tf.core import database
from dien_tf.core.sql import literal, quoted
from dien_tf.data.sources.base import Dropped
from dien_tf.data.sources.specs import Table
from dien_tf.data.sources.tables import decoding, finding, names, npy
from dien_tf.data.sources.tables.delimited import DelimitedFile
from dien_tf.errors import DienError
from dien_tf.features import Feature, Text, cells, kind_named

SAMPLE_ROWS = 1000
_UNREADABLE = (".zip", ".xz", ".tar", ".7z", ".xls", ".xlsx", ".pkl", ".pickle", ".orc", ".avro")
_LARGEST_EXACT_FLOAT = 2**24


class TableFile:
    """Finds our columns among the file's, and gives SQL for their values.

    Args:
        db: A database on disk. A text file is copied beside it while it is read.
        fields: Names that the header may hold, besides the usual ones.
        arrays: More columns, as .npy files with a row for each of the file's rows.

    Attributes:
        names: The file's columns, then those that its folders' names hold.
        used: For each of our columns that was asked for, the file's name for it.
    """

    def __init__(
        self,
        db: duckdb.DuckDBPyConnection,
        path: Path,
        table: Table,
        fields: Iterable[str] = (),
        arrays: Mapping[str, Path] | None = None,
    ) -> None:
        self.db, self.path, self.table = db, path, table
        self.used: dict[str, str] = {}
        self._delimited: DelimitedFile | None = None
        with self.reading():
            rows = self._open([*fields, *table.columns.values()])
            self.names = self._delimited.names if self._delimited else rows.columns
            for name, array_path in (arrays or {}).items():
                rows = npy.beside(db, rows, array_path)
                self.names = [*self.names, name]
            self._own_count = len(self.names)
            self._types = [str(kind) for kind in rows.types]
            texts = list(map(_as_text, map(quoted, rows.columns), self._types))
            for name, value in finding.partition_values(path).items():
                self.names = [*self.names, name]
                self._types.append("VARCHAR")
                texts.append(f"{literal(value)}::VARCHAR")
            self.cells = [f"column{index}" for index in range(len(texts))]
            selected = map("{} AS {}".format, texts, self.cells)
            rows.project(", ".join(selected)).create_view("file")

    def _open(self, expected_names: list[str]) -> duckdb.DuckDBPyRelation:
        db, path, suffix = self.db, self.path, finding.suffix(self.path)
        if suffix in _UNREADABLE:
            raise DienError(f"{path}: {suffix} files are not read; unpack it, or save it as CSV")
        if not path.stat().st_size:
            raise DienError(f"{path} is empty")
        if suffix in finding.PARQUET:
            return db.read_parquet(glob.escape(str(path.resolve())), hive_partitioning=False)
        copy = database.scratch_folder(db) / "text"
        if suffix in finding.JSON:
            with copy.open("w", encoding="utf-8", newline="") as file:
                file.writelines(decoding.text_blocks(path, self.table))
            return _open_json(db, glob.escape(str(copy)))
        known = names.every_spelling() | set(map(names.plain, expected_names)) - {""}
        self._delimited = DelimitedFile(
            path, self.table, copy, lambda name: names.plain(name) in known
        )
        return self._delimited.rows(db)

    def find(self, ours: str) -> int | None:
        """The place of one of our columns. It raises if that would be a guess between two."""
        if ours in self.table.columns:
            theirs = self.table.columns[ours]
            return self._find_named(ours, theirs) if theirs else None
        taken = set(map(names.plain, self.table.columns.values()))
        own, of_folders = range(self._own_count), range(self._own_count, len(self.names))
        for places in (own, of_folders):
            for spellings in names.spellings(ours):
                found = [place for place in places if names.plain(self.names[place]) in spellings]
                free = [place for place in found if names.plain(self.names[place]) not in taken]
                if found:
                    return self._only(ours, free or found)
        return None

    def _find_named(self, ours: str, theirs: str) -> int:
        own = list(enumerate(self.names[: self._own_count]))
        exact = [place for place, name in own if name == theirs]
        for places in (own, list(enumerate(self.names))):
            similar = [place for place, name in places if names.plain(name) == names.plain(theirs)]
            if exact or similar:
                return self._only(ours, exact or similar)
        raise self.missing(ours)

    def _only(self, ours: str, places: list[int]) -> int:
        found = [self.names[place] for place in places]
        if len(found) == 1:
            return places[0]
        if len(set(found)) == 1:
            raise DienError(f"{self.path} has two columns called {found[0]!r}; rename one")
        advice = " or ".join(self.table.column_advice(ours, name) for name in found)
        if ours == "timestamp":
            both = self.table.column_advice(ours, "+".join(sorted(found, key=names.plain)[:2]))
            advice += f", or for a date and a time of day, {both}"
        raise DienError(f"{self.path}: the {ours} could be {' or '.join(found)}; give {advice}")

    def has(self, ours: str) -> bool:
        return bool(self._joined(ours)) or self.find(ours) is not None

    def _joined(self, ours: str) -> list[str]:
        """The columns of a mapping such as `timestamp=date+time`, if it is one."""
        theirs = self.table.columns.get(ours, "")
        return theirs.split("+") if "+" in theirs and theirs not in self.names else []

    def text(self, ours: str) -> str:
        """SQL for a column that must be there. It is trimmed, and null if that leaves nothing."""
        if parts := self._joined(ours):
            self.used[ours] = "+".join(parts)
            return "({})".format(
                " || ' ' || ".join(self.cells[self._find_named(ours, part)] for part in parts)
            )
        if (place := self.find(ours)) is None:
            raise self.missing(ours)
        self.used[ours] = self.names[place]
        return self.cells[place]

    def type_of(self, ours: str) -> str:
        """As the file stores it. Every column of a text file is VARCHAR."""
        place = None if self._joined(ours) else self.find(ours)
        return "VARCHAR" if place is None else self._types[place]

    def value(self, feature: Feature, column: str | None = None) -> str:
        """A feature's value, by default from the column of its name. With no column it is null."""
        ours, kind = column or feature.name, kind_named(feature.kind)
        text = self.text(ours) if self.has(ours) else "NULL::VARCHAR"
        if issubclass(kind, Text) and self.type_of(ours) == "FLOAT":
            message = f"the {ours} ids have lost digits as 32-bit floats; export them as text"
            is_rounded = f"abs({text}::DOUBLE) >= {_LARGEST_EXACT_FLOAT}"
            text = f"if({is_rounded}, error({literal(message)}), {text})"
        return _read(feature, text)

    def entries(self, ours: str) -> str:
        """A list column's entries, as text."""
        text = self.text(ours)
        usual = " " if names.is_recbole_list(self.used[ours]) else "|"
        return cells.entries(text, self.table.separator or usual)

    def list_of(self, ours: str, feature: Feature) -> str:
        """A list column with a value of `feature` in each entry."""
        entries = self.entries(ours)
        if ours.startswith("history") and self.has("sequence_length"):
            # A padded history comes with its true length, and its padding may be on either side.
            steps = f"{self.text('sequence_length')}::DOUBLE::INT"
            is_padded_last = f"try_cast(({self.entries('history')})[-1] AS DOUBLE) <= 0"
            first = f"if({is_padded_last}, 1, greatest(1, len({entries}) - {steps} + 1))"
            entries = f"coalesce(({entries})[{first} : {first} + {steps} - 1], {entries})"
        return f"[{_read(feature, 'entry')} FOR entry IN {entries}]"

    @property
    def is_delimited(self) -> bool:
        return self._delimited is not None

    @property
    def is_blank(self) -> str:
        """SQL for whether a row has nothing in it."""
        return f"coalesce({', '.join(self.cells[: self._own_count])}) IS NULL"

    def unused(self) -> dict[str, str]:
        """The columns that nothing has asked for, by name, with their SQL."""
        used = {*self.used.values(), *(p for name in self.used.values() for p in name.split("+"))}
        columns = zip(self.names, self.cells, strict=True)
        return {name: cell for name, cell in columns if name.strip() and name not in used}

    def sample(self, *expressions: str) -> list[tuple[Any, ...]]:
        """Their values for the first rows."""
        with self.reading():
            first = f"(FROM file LIMIT {SAMPLE_ROWS})"
            return self.db.sql(f"SELECT {', '.join(expressions)} FROM {first}").fetchall()

    def other_lines(self, rows_read: int) -> Dropped:
        """Call it once all rows are read. It counts the lines that were not rows, or raises."""
        return self._delimited.other_lines(rows_read) if self._delimited else {}

    def missing(self, ours: str) -> DienError:
        message = (
            f"{self.path} has no {self.table.columns.get(ours) or ours} column among "
            f"{str(self.names)[:300]}; name it with {self.table.column_advice(ours, 'NAME')}"
        )
        if self.is_delimited:
            header = self.table.advice("header", ["NAME", "NAME"])
            message += f", or if the file has no header, give {header}"
        return DienError(message)

    @contextlib.contextmanager
    def reading(self) -> Iterator[None]:
        """Restates DuckDB's errors about the file in one line."""
        try:
            yield
        except (duckdb.InvalidInputException, duckdb.ConversionException, duckdb.IOException) as e:
            if self._delimited and "CSV" in str(e):
                self._delimited.check_lines()
            raise DienError(f"{self.path}: {_cause(str(e))}") from e


def _read(feature: Feature, text: str) -> str:
    kind = kind_named(feature.kind)
    return kind.read(dataclasses.replace(feature, options=kind.resolved(feature.options)), text)


def _as_text(column: str, kind: str) -> str:
    if kind.endswith("]") or kind.startswith(("STRUCT", "MAP")):
        return f"to_json({column})::VARCHAR"
    if kind in ("FLOAT", "DOUBLE"):
        return f"if(isnan({column}), NULL, {column})::VARCHAR"
    if kind.endswith(("INT", "INTEGER")):
        return f"{column}::VARCHAR"
    return f"nullif(trim({column}::VARCHAR), '')"


def _open_json(db: duckdb.DuckDBPyConnection, path: str) -> duckdb.DuckDBPyRelation:
    # Naming the types keeps DuckDB from guessing at dates. A rare key needs the whole file.
    keys = db.read_json(
        path, maximum_depth=1, sample_size=-1, records="true", hive_partitioning=False
    ).columns
    columns = dict.fromkeys(keys, "VARCHAR")
    return db.read_json(path, columns=columns, records="true", hive_partitioning=False)


def _cause(message: str) -> str:
    """DuckDB's first lines name the fault, and the rest list its own options."""
    head = re.split(r"Possible (?:fix|solution)|The search space|Try auto", message, flags=re.I)[0]
    said = [line[:250] for line in head.splitlines() if not line.startswith("Original Line")]
    cause = " ".join(" ".join(said).split()).partition("Error: ")[2]
    return re.sub(r' in file "[^"]*"', "", cause)
