"""Joins a spec's side tables to the rows of `raw`."""

import collections
from pathlib import Path

import duckdb

from dien_tf.core.database import one, quoted
from dien_tf.data.sources.specs import SideTable
from dien_tf.data.sources.tables.table_file import TableFile
from dien_tf.errors import DienError


class SideTables:
    """A value comes from the event's own row, or else from the first side table that has it.

    Args:
        values: The columns of `raw` that a table may supply or be joined on; True if numeric.

    Attributes:
        joins: SQL to follow `FROM raw`.
        supplied: The values that some table has.
        notes: What was understood of each table.
    """

    def __init__(self, db: duckdb.DuckDBPyConnection, values: dict[str, bool]) -> None:
        self.db, self.values = db, values
        self.joins = ""
        self.supplied: set[str] = set()
        self.notes: list[str] = []
        self._places = {name: [f"raw.{quoted(name)}"] for name in values}

    def value(self, name: str) -> str:
        return f"coalesce({', '.join(self._places[name])})"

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
        self.supplied.update(fields)

    def _load(self, side: str, table: SideTable, paths: list[Path]) -> tuple[list[str], str]:
        """Creates the table `side`. Returns the fields that it has, and a note of its columns."""
        db, key = self.db, quoted(table.on)
        fields: list[str] = []
        left_out: collections.Counter[str] = collections.Counter()
        for path in paths:
            file = TableFile(db, path, table, fields=self.values)
            verb = f"INSERT INTO {side}_rows" if fields else f"CREATE TABLE {side}_rows AS"
            file.text(table.on)
            fields = fields or self._fields_in(file, table)
            for name in fields:
                file.text(name)
            selected = (
                f"{file.value(name, self.values[name])} AS {quoted(name)}"
                for name in [table.on, *fields]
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
        db = self.db
        db.execute(f"""
            CREATE OR REPLACE TABLE keys AS
            SELECT ours, theirs
            FROM (SELECT DISTINCT {self.value(table.on)}::VARCHAR AS ours FROM raw {self.joins}
                  WHERE dropped IS NULL AND ours IS NOT NULL)
            FULL JOIN (SELECT {quoted(table.on)}::VARCHAR AS theirs FROM {side})
                ON ours = theirs""")
        near_misses = db.sql("""
            SELECT a.ours, b.theirs FROM keys a JOIN keys b
                ON ltrim(a.ours, '0') = ltrim(b.theirs, '0')
            WHERE a.theirs IS NULL AND b.ours IS NULL ORDER BY ALL LIMIT 1""").fetchall()
        if near_misses:
            ours, theirs = near_misses[0]
            raise DienError(
                f"the log has the {table.on} {ours!r}, and {label} has {theirs!r}; one of them has "
                "lost its leading zeros, so export it again with the ids as text"
            )
        found, total, example = db.sql(
            "SELECT count(theirs), count(*), min(ours) FROM keys WHERE ours IS NOT NULL"
        ).fetchall()[0]
        if total and not found:
            raise DienError(
                f"{label} has none of the log's {table.on} values, such as {example!r}; "
                f"name the column that holds them with {table.column_advice(table.on, 'NAME')}"
            )
        return float(found / max(total, 1))
