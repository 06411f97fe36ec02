"""A user's own log: event files, and the behaviour log and side tables that a spec adds."""

import functools
from pathlib import Path

import duckdb
import msgspec

from dien_tf.data import times
from dien_tf.data.fields import Field, sql_columns
from dien_tf.data.sources import click_rows, specs
from dien_tf.data.sources.base import Dropped, Source, file_identities
from dien_tf.data.sources.tables import TextFile, find_files
from dien_tf.errors import DienError

_EMPTY = "an empty row"
_OUTSIDE = "outside the spec's start and end"
_BAD_TIME = "an unreadable timestamp"
_COMPACT_DATE = r"(19|20)\d\d[01]\d[0-3]\d(\d{4}|\d{6})?"  # or is it an epoch time?
_HARMLESS = (_EMPTY, _OUTSIDE)


class EventLog(Source):
    """`fields` and `has_negatives` depend on the files' columns, and are known after `load`."""

    def __init__(self, name: str, spec: specs.Spec, folder: Path) -> None:
        self.name, self.spec, self.folder = name, spec, folder
        self.fields, self.time_zone = spec.fields(), spec.time_zone
        self._logs = [spec.events, *filter(None, [spec.behaviours])]
        known = {*specs.ROLES, "category", *(field.name for field in self.fields)}
        known |= {table.on for table in spec.tables}
        for table in [*self._logs, *spec.tables]:
            for unknown in set(table.columns) - known:
                raise DienError(f"columns maps {unknown!r}, which is not one of {sorted(known)}")

    def _files(self, table: specs.Table) -> list[Path]:
        return find_files(table, self.folder, self.spec.origin)

    def current_identity(self) -> object:
        files = [self._files(table) for table in [*self._logs, *self.spec.tables]]
        return [msgspec.to_builtins(self.spec), *map(file_identities, files)]

    def load(self, db: duckdb.DuckDBPyConnection) -> Dropped:
        first = TextFile(db, "file", self._files(self.spec.events)[0], self.spec.events)
        self.has_negatives = bool(first.column("label"))
        if (
            first.column("category")
            and "category" not in self._kinds()
            and not self.spec.item_fields
        ):
            self.fields = (self.fields[0], Field("category"), *self.fields[1:])
        own = [name for name in self._kinds() if first.column(name) or name in ("user", "item")]
        keys = [table.on for table in self.spec.tables if first.column(table.on)]
        self._values = list(dict.fromkeys(["user", *self._kinds(), *keys]))
        for index, table in enumerate(self._logs):
            for number, path in enumerate(self._files(table)):
                file = TextFile(db, "file", path, table)
                for name in [] if index else [*own, *keys, *["label"] * self.has_negatives]:
                    file.required(name)
                if not index and file.column("label") and not self.has_negatives:
                    raise first.missing("label")
                verb = "INSERT INTO raw" if index or number else "CREATE TABLE raw AS"
                with file.reading():
                    self._check_times(db, file)
                    db.execute(f"{verb} {self._rows(db, file, is_behaviour_log=bool(index))}")
        dropped = self._dropped(db)
        if self.has_negatives and self.spec.join_clicks is not False:
            always = self.spec.join_clicks is True
            self.joined_clicks = click_rows.join(db, self._values, always)
        self._create_events(db, own, has_requests=bool(first.column("request")))
        return dropped

    def _kinds(self) -> dict[str, str]:
        return {field.name: field.kind for field in self.fields}

    def _value(self, file: TextFile, name: str) -> str:
        return file.value(name, self._kinds().get(name) == "numeric")

    def _time(self, file: TextFile) -> str:
        text = file.required("timestamp")
        if not file.table.time_format:
            return f"text_to_ms({text})"
        pattern = duckdb.ConstantExpression(file.table.time_format)
        return f"epoch_ms(try_strptime({text}, {pattern})::TIMESTAMPTZ)"

    def _check_times(self, db: duckdb.DuckDBPyConnection, file: TextFile) -> None:
        """Refuses a file whose first timestamps could be read in two ways, or in none."""
        text = file.required("timestamp")
        example, readable, compact = db.sql(f"""
            SELECT min(text), bool_or(time IS NOT NULL),
                   bool_and(regexp_full_match(text, '{_COMPACT_DATE}'))
            FROM (SELECT {text} AS text, {self._time(file)} AS time FROM file LIMIT 1000)
        """).fetchall()[0]
        if example and (not readable or (compact and not file.table.time_format)):
            raise DienError(
                f"{file.path}: the timestamp {example[:40]!r} is not "
                f"{file.table.time_format or 'ISO 8601 or plainly an epoch time'}; give its form, "
                "as in --time_format='%d/%m/%Y %H:%M:%S' (day first), '%m/%d/%Y' (month first) "
                "or %Y%m%d"
            )

    def _rows(self, db: duckdb.DuckDBPyConnection, file: TextFile, is_behaviour_log: bool) -> str:
        spec, has_labels = self.spec, self.has_negatives and not is_behaviour_log
        label = file.label() if has_labels else "1"
        target = str(not is_behaviour_log)
        if spec.targets is not None and not is_behaviour_log:
            wanted = duckdb.ConstantExpression([kind.lower() for kind in spec.targets])
            target = f"coalesce(lower({file.required('behaviour')}) IN {wanted}, false)"
        file.required("user")
        start, end = (
            default if text is None else times.instant(db, name, str(text))
            for name, text, default in (("start", spec.start, -(2**47)), ("end", spec.end, 2**47))
        )
        values = ", ".join(f"{self._value(file, n)} AS {sql_columns([n])}" for n in self._values)
        return f"""
            SELECT * EXCLUDE (blank), CASE
                WHEN blank AND "user" IS NULL AND item IS NULL THEN '{_EMPTY}'
                WHEN "user" IS NULL THEN 'no user'
                WHEN item IS NULL AND {not is_behaviour_log} THEN 'no item'
                WHEN time IS NULL THEN '{_BAD_TIME}'
                WHEN label IS NULL THEN 'a label that is not 0 or 1'
                WHEN time < {start} OR time >= {end} THEN {duckdb.ConstantExpression(_OUTSIDE)}
                END AS dropped
            FROM (SELECT {values}, {self._time(file)} AS time, {label}::TINYINT AS label,
                         {target} AS target,
                         {is_behaviour_log or not spec.behaviours} AS in_history,
                         {file.column("request") or "NULL::VARCHAR"} AS request,
                         {file.required("timestamp")} IS NULL AS blank
                  FROM file)"""

    def _dropped(self, db: duckdb.DuckDBPyConnection) -> Dropped:
        counts = dict(db.sql("SELECT dropped, count(*) FROM raw GROUP BY 1 ORDER BY 1").fetchall())
        kept = counts.pop(None, 0)
        lost = {reason: count for reason, count in counts.items() if reason not in _HARMLESS}
        if sum(lost.values()) > self.spec.max_dropped * (kept + sum(lost.values())):
            reasons = "; ".join(f"{count:,} with {reason}" for reason, count in lost.items())
            hint = "give --time_format" if _BAD_TIME in lost else "correct them"
            raise DienError(
                f"{self.name}: too many rows would be dropped ({reasons}; {kept:,} kept); "
                f"{hint}, or raise --max_dropped from {self.spec.max_dropped}"
            )
        return counts

    def _create_events(
        self, db: duckdb.DuckDBPyConnection, own: list[str], has_requests: bool
    ) -> None:
        """A field comes from the event's own row, or else from the first side table that has it."""
        quoted = functools.cache(lambda name: sql_columns([name]))
        places = {name: [f"raw.{quoted(name)}"] for name in self._values}
        joins = ""
        for index, table in enumerate(self.spec.tables):
            if table.on not in places:
                raise DienError(f"the events have no column {table.on!r} to join {table.files} on")
            key = f"coalesce({', '.join(places[table.on])})"
            joins += f" LEFT JOIN side{index} ON {key} = side{index}.{quoted(table.on)}"
            for name in self._load_side_table(db, f"side{index}", table):
                places[name].append(f"side{index}.{quoted(name)}")
        for name in self._kinds():
            if name not in own and len(places[name]) == 1:
                raise DienError(f"neither the events nor a side table has a column for {name!r}")

        columns = [
            f"coalesce({', '.join(places[n])}) AS {quoted(n)}" for n in {"user": 0} | self._kinds()
        ]
        # A behaviour log may hold the target itself, so a tie with the target must stay out.
        if has_requests or self.spec.delay_seconds or self.spec.behaviours:
            joins += """ LEFT JOIN (
                SELECT "user", request, min(time) AS time FROM raw
                WHERE dropped IS NULL AND request IS NOT NULL GROUP BY ALL) pages
                ON raw."user" = pages."user" AND raw.request = pages.request"""
            delay = round(self.spec.delay_seconds * 1000)
            columns.append(f"coalesce(pages.time, raw.time) - {delay} AS cutoff")
        db.execute(f"""
            CREATE VIEW events AS
            SELECT {", ".join(columns)}, raw.time, label, target,
                   in_history AND label = 1 AS in_history, raw.rowid AS file_order
            FROM raw {joins} WHERE dropped IS NULL""")

    def _load_side_table(
        self, db: duckdb.DuckDBPyConnection, name: str, table: specs.SideTable
    ) -> list[str]:
        """Returns the fields that it has."""
        key, given = sql_columns([table.on]), None
        for path in self._files(table):
            file = TextFile(db, "file", path, table)
            verb = f"CREATE TABLE {name}_rows AS" if given is None else f"INSERT INTO {name}_rows"
            if given is None:
                others = set(self._kinds()) - {table.on, "user", "item"}
                given = sorted(field for field in others if file.column(field))
            if not given:
                raise DienError(
                    f"{path} has none of the fields; list its columns under [item_fields] "
                    "or [user_fields]"
                )
            for field in [table.on, *given]:
                file.required(field)
            values = [f"{self._value(file, n)} AS {sql_columns([n])}" for n in [table.on, *given]]
            with file.reading():
                db.execute(f"{verb} SELECT {', '.join(values)} FROM file")
        db.execute(f"CREATE TABLE {name} AS SELECT DISTINCT * FROM {name}_rows WHERE {key} NOTNULL")
        repeated = f"SELECT {key} FROM {name} GROUP BY ALL HAVING count(*) > 1 ORDER BY ALL LIMIT 1"
        for (value,) in db.sql(repeated).fetchall():
            raise DienError(f"{table.files} has rows that disagree about {table.on} {value!r}")
        return given or []
