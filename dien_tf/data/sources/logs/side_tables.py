"""Joins a spec's side tables to the rows of `raw`."""

import collections
from pathlib import Path

import duckdb

from dien_tf.core.database import one
from dien_tf.core.sql import literal, quoted
from dien_tf.data.sources.logs import matching
from dien_tf.data.sources.specs import SideTable
from dien_tf.data.sources.tables.table_file import TableFile
from dien_tf.errors import DienError
from dien_tf.features import Feature, Text, kind_named
from dien_tf.features.cells import MISSING_WORDS


class SideTables:
    """A value comes from the event's own row, or else from the first side table that has it.

    Args:
        values: The columns of `raw` that a table may supply or be joined on.

    Attributes:
        joins: SQL to follow `FROM raw`.
        keys: For each value that some table has, what those tables are joined on.
        notes: What was understood of each table.
    """

    def __init__(
        self, db: duckdb.DuckDBPyConnection, values: dict[str, Feature], folder: Path
    ) -> None:
        self.db, self.values, self.folder = db, values, folder
        self.joins = ""
        self.keys: dict[str, set[str]] = {}
        self._joined_on: list[str] = []
        self.notes: list[str] = []
        self._places = {name: [f"raw.{quoted(name)}"] for name in values}

    def value(self, name: str) -> str:
        own, *of_tables = self._places[name]
        if of_tables and issubclass(kind_named(self.values[name].kind), Text):
            own = f"if(lower({own}) IN {literal(MISSING_WORDS)}, NULL, {own})"
        return f"coalesce({', '.join([own, *of_tables])})"

    def add(self, table: SideTable, paths: list[Path]) -> None:
        label, side = paths[0].name, f"side{len(self.notes)}"
        if table.on not in self.values:
            raise DienError(
                f"the events have no column {table.on!r} to join {label} on; `on` must be one of "
                f"{', '.join(self.values)}, or another column of the events"
            )
        fields, note = self._load(side, table, paths)
        found = self._share_found(side, table, label)
        self.notes.append(f"{label}: {note}; it has {found:.1%} of the log's {table.on} values")
        self.joins += f" LEFT JOIN {side} ON {self.value(table.on)} = {side}.{quoted(table.on)}"
        for name in fields:
            self._places[name].append(f"{side}.{quoted(name)}")
            self.keys.setdefault(name, set()).add(table.on)
        self._joined_on.append(table.on)

    def describe_each(self, key: str, view: str) -> None:
        """Creates a view of what the tables say of each item or user, even those not in the log."""
        sides = [f"side{place}" for place, on in enumerate(self._joined_on) if on == key]
        if not sides:
            return
        every_key = " UNION ".join(f"SELECT {quoted(key)} FROM {side}" for side in sides)
        selected = ", ".join(f"{self.value(name)} AS {quoted(name)}" for name in self.values)
        self.db.execute(f"""
            CREATE VIEW {view} AS SELECT {selected}
            FROM ((FROM raw LIMIT 0) UNION ALL BY NAME ({every_key})) raw {self.joins}""")

    def _load(self, side: str, table: SideTable, paths: list[Path]) -> tuple[list[str], str]:
        """Creates the table `side`. Returns the fields that it has, and a note of its columns."""
        db, key = self.db, quoted(table.on)
        fields: list[str] = []
        left_out: collections.Counter[str] = collections.Counter()
        if table.arrays and len(paths) > 1:
            raise DienError(f"a table with `arrays` must be one file, and {table.files} is several")
        arrays = {name: self.folder / path for name, path in table.arrays.items()}
        for path in paths:
            file = TableFile(db, path, table, self.values, arrays)
            verb = f"INSERT INTO {side}_rows" if fields else f"CREATE TABLE {side}_rows AS"
            file.text(table.on)
            fields = fields or self._fields_in(file, table)
            for name in fields:
                file.text(name)
            selected = (
                f"{file.value(self.values[name])} AS {quoted(name)}" for name in [table.on, *fields]
            )
            with file.reading():
                (rows,) = db.execute(f"{verb} SELECT {', '.join(selected)} FROM file").fetchall()[0]
            left_out.update(file.other_lines(rows))
        left_out[f"no {table.on}"] = one(db, f"SELECT count(*) - count({key}) FROM {side}_rows")

        db.execute(f"CREATE TABLE {side} AS SELECT DISTINCT * FROM {side}_rows WHERE {key} NOTNULL")
        repeated = f"SELECT {key} FROM {side} GROUP BY ALL HAVING count(*) > 1 ORDER BY ALL"
        if (value := one(db, repeated)) is not None:
            raise DienError(f"{paths[0].name} has rows that disagree about {table.on} {value!r}")
        note = ", ".join(f"{ours}={theirs}" for ours, theirs in file.used.items())
        if file.unused():
            note += f"; unused: {', '.join(file.unused())}"
        return fields, note + "".join(f"; {n:,} left out: {why}" for why, n in (+left_out).items())

    def _fields_in(self, file: TableFile, table: SideTable) -> list[str]:
        others = [name for name in self.values if name not in (table.on, "user", "item")]
        if fields := sorted(filter(file.has, others)):
            return fields
        raise DienError(
            f"{file.path} has none of the fields; list its columns under [item_fields] or "
            f"[user_fields], or map one with {table.column_advice('FIELD', 'NAME')}"
        )

    def _share_found(self, side: str, table: SideTable, label: str) -> float:
        """Of the log's distinct keys. It raises if the two sides seem to spell them differently."""
        ours = f"SELECT {self.value(table.on)} FROM raw {self.joins} WHERE dropped IS NULL"
        theirs = f"SELECT {quoted(table.on)} FROM {side}"
        return matching.share_found(self.db, ours, theirs, table.on, label, table)
