"""A user's own log: event files, and the behaviour log and side tables that a spec adds."""

import collections
import re
from pathlib import Path
from typing import Any

import duckdb
import msgspec

from dien_tf.core.database import one, quoted
from dien_tf.data.sources import specs
from dien_tf.data.sources.base import Dropped, Source, file_identities
from dien_tf.data.sources.logs import click_rows, pages, ready_histories, rows, strays
from dien_tf.data.sources.logs.side_tables import SideTables
from dien_tf.data.sources.logs.unnamed_labels import UnnamedLabels
from dien_tf.data.sources.tables import delimited, finding, values
from dien_tf.data.sources.tables.table_file import TableFile
from dien_tf.errors import DienError
from dien_tf.features.fields import Field, names

# These do not count towards max_dropped.
_EXPECTED_DROPS = {delimited.EMPTY_ROW, rows.OUTSIDE, strays.EARLY, strays.LATE}
_EXPECTED_DROPS |= set(strays.PLACEHOLDERS.values())


class EventLog(Source):
    """Most of what it says about itself depends on the files, and is known after `load`."""

    def __init__(self, name: str, spec: specs.Spec, folder: Path) -> None:
        self.name, self.spec, self.folder = name, spec, folder
        self.fields, self.time_zone = spec.fields(), spec.time_zone
        self.understood: dict[str, str] = {}
        known = {*specs.ROLES, *pages.ROLES, "history", "split", "category", "history_category"}
        known |= {form.format(field.name) for field in self.fields for form in ("{}", "history_{}")}
        known |= {table.on for table in spec.tables}
        for table in self._tables():
            if unknown := sorted(set(table.columns) - known):
                raise DienError(
                    f"columns maps {unknown[0]!r}, which is not one of {', '.join(sorted(known))}"
                )

    def _tables(self) -> list[specs.Table]:
        behaviours = [self.spec.behaviours] if self.spec.behaviours else []
        return [self.spec.events, *behaviours, *self.spec.tables]

    def _find(self, patterns: str | list[str]) -> finding.Found:
        return finding.find(patterns, self.folder, self.spec.origin)

    def _event_files(self) -> dict[Path, int | None]:
        """Each file of events, with its split if the user's files are divided by split."""
        events = self.spec.events
        paths = self._find(events.files).paths
        if events.test_files:
            files: dict[Path, int | None] = dict.fromkeys(paths, 0)
            for split, patterns in ((1, events.valid_files), (2, events.test_files)):
                files |= dict.fromkeys(self._find(patterns).paths if patterns else [], split)
            return files
        if events.valid_files:
            raise DienError("valid_files needs test_files too")
        # A folder of train.csv, valid.csv and test.csv says the same by its names.
        named = {path: _split_in_name(path) for path in paths}
        is_folder = isinstance(events.files, str) and (self.folder / events.files).is_dir()
        if is_folder and set(named.values()) in ({0, 2}, {0, 1, 2}):
            return named
        return dict.fromkeys(paths)

    def current_identity(self) -> object:
        files = [
            list(self._event_files()),
            *(self._find(t.files).paths for t in self._tables()[1:]),
        ]
        return [msgspec.to_builtins(self.spec), *map(file_identities, files)]

    def load(self, db: duckdb.DuckDBPyConnection) -> Dropped:
        read = self._read_files(db)
        layout, spec = read.layout, self.spec
        self.has_times, self.time_doubt = layout.has_times, read.time_doubt
        self.has_histories = bool(layout.histories)
        strays.drop_placeholders(db)
        if layout.has_times and not self.time_doubt:
            strays.drop_stray_times(db, spec.start is not None, spec.end is not None)
        dropped = self._dropped(db)
        self._check_labels_and_targets(db)

        self.has_negatives = bool(
            one(db, "SELECT true FROM raw WHERE dropped ISNULL AND label = 0")
        )
        self.has_own_split = bool(one(db, "SELECT true FROM raw WHERE given_split IS NOT NULL"))
        if self.has_own_split or not self.has_times:
            self.default_split = "given" if self.has_own_split else "users"
        if layout.histories:
            self._expand_histories(db, layout)
        elif self.has_negatives and spec.join_clicks is not False:
            always = spec.join_clicks is True
            self.joined_clicks = click_rows.join(db, list(layout.values), always)
        self._create_events(db, layout)
        return dict(read.other_lines + collections.Counter(dropped))

    def _read_files(self, db: duckdb.DuckDBPyConnection) -> rows.Rows:
        spec, read, unnamed_labels = self.spec, None, UnnamedLabels()
        field_names = [field.name for field in self.fields]
        for path, split in self._event_files().items():
            file = TableFile(db, path, spec.events, field_names)
            read = read or rows.Rows(db, spec, self._layout(file))
            read.add_events(file, split)
            if not read.layout.has_labels and "label" not in spec.events.columns:
                unnamed_labels.check(file)
            self._note(file, "columns", "unused")
        assert read
        if others := self._find(spec.events.files).others:
            self.understood["not read"] = _listed([path.name for path in others])
        if spec.behaviours:
            for path in self._find(spec.behaviours.files).paths:
                file = TableFile(db, path, spec.behaviours, field_names)
                read.add_behaviours(file)
                self._note(file, "behaviours", "unused there")
        return read

    def _note(self, file: TableFile, used_heading: str, unused_heading: str) -> None:
        used = ", ".join(f"{ours}={theirs}" for ours, theirs in file.used.items())
        self.understood.setdefault(used_heading, used)
        if file.unused():
            self.understood.setdefault(unused_heading, _listed(list(file.unused())))

    def _layout(self, first: TableFile) -> rows.Layout:
        spec = self.spec
        has_category = any(field.name == "category" for field in self.fields)
        if not has_category and not spec.item_fields and first.has("category"):
            self.fields = (self.fields[0], Field("category"), *self.fields[1:])
        is_numeric = {"user": False} | {f.name: f.kind == "numeric" for f in self.fields}
        for table in spec.tables:
            if table.on not in is_numeric and first.has(table.on):
                is_numeric[table.on] = False

        histories = []
        if not spec.behaviours and self._has_history(first):
            attributes = names(self.fields, "item")[1:]
            histories = ["item", *(name for name in attributes if first.has(f"history_{name}"))]
        has_page_times = bool(spec.events.columns.get("timestamps"))
        return rows.Layout(
            values=is_numeric,
            required=[name for name in is_numeric if name in ("user", "item") or first.has(name)],
            histories=histories,
            has_labels=pages.has_labels(first) or first.has("label"),
            has_times=not histories or has_page_times or first.has("timestamp"),
            has_requests=first.has("request"),
            has_split_column=not spec.events.test_files and _has_split_column(first),
        )

    def _has_history(self, file: TableFile) -> bool:
        """A column such as `item_list` is a history only if it is not the page itself."""
        place = file.find("history")
        of_pages = [file.find(role) for role in pages.ROLES if file.table.columns.get(role)]
        return place is not None and place not in of_pages

    def _dropped(self, db: duckdb.DuckDBPyConnection) -> Dropped:
        counts = dict(db.sql("SELECT dropped, count(*) FROM raw GROUP BY 1 ORDER BY 1").fetchall())
        kept = counts.pop(None, 0)
        lost = {why: count for why, count in counts.items() if why not in _EXPECTED_DROPS}
        share = sum(lost.values()) / max(1, kept + sum(lost.values()))
        if share > self.spec.max_dropped:
            reasons = "; ".join(f"{count:,} with {reason}" for reason, count in lost.items())
            raise DienError(
                f"{self.name}: too many rows would be dropped ({reasons}; {kept:,} kept); "
                + self._remedy(max(lost, key=lambda why: lost[why]), share)
            )
        if counts and not kept:
            reasons = "; ".join(f"{count:,}: {reason}" for reason, count in counts.items())
            raise DienError(f"{self.name} holds no events that can be used ({reasons})")
        return counts

    def _remedy(self, reason: str, share: float) -> str:
        events = self.spec.events
        if reason == rows.BAD_LABEL:  # dropping them could leave only the clicks
            return (
                "write 1 for each click and 0 for each non-click, or if this is no label, "
                f"give {events.column_advice('label', '')}"
            )
        remedy = "correct them"
        if reason == rows.BAD_TIME:
            remedy = "give each file's times one form, and name it with --time_format"
        return f"{remedy}, or give --max_dropped={min(1, round(share + 0.01, 2))}"

    def _check_labels_and_targets(self, db: duckdb.DuckDBPyConnection) -> None:
        def distinct(column: str) -> list[Any]:
            found = db.sql(f"""
                SELECT DISTINCT {column} FROM raw WHERE dropped IS NULL AND {column} IS NOT NULL
                ORDER BY ALL LIMIT 1000""")
            return [value for (value,) in found.fetchall()]

        values.check_labels(distinct("label_number"), self.spec.events, self.name)
        if self.spec.targets is None:
            return
        behaviours = distinct("behaviour")
        if absent := [kind for kind in self.spec.targets if kind.lower() not in behaviours]:
            raise DienError(
                f"{self.name}: `targets` has {absent[0]!r}, but no row's behaviour is that; "
                f"they are {_listed(behaviours)}"
            )

    def _expand_histories(self, db: duckdb.DuckDBPyConnection, layout: rows.Layout) -> None:
        others = [name for name in names(self.fields, "item") if name not in layout.histories]
        self.history_steps, self.history_padding = ready_histories.expand(
            db, layout.histories, others, self.spec.events, self.name
        )
        self.understood["histories"] = "each row's own"
        if self.history_padding:
            self.understood["histories"] += f", less {self.history_padding}, which is padding"

    def _create_events(self, db: duckdb.DuckDBPyConnection, layout: rows.Layout) -> None:
        sides = SideTables(db, layout.values)
        for number, table in enumerate(self.spec.tables, 1):
            sides.add(table, self._find(table.files).paths)
            self.understood[f"table {number}"] = sides.notes[-1]
        wanted = list(dict.fromkeys(["user", *(field.name for field in self.fields)]))
        if absent := [name for name in wanted if name not in {*layout.required, *sides.supplied}]:
            raise DienError(
                f"neither the events nor a side table has a column for {absent[0]!r}; "
                "map it under `columns` of the file that holds it"
            )

        columns = [f"{sides.value(name)} AS {quoted(name)}" for name in wanted]
        joins = sides.joins
        if self.has_own_split:
            columns.append("given_split")
        if layout.histories:
            columns += ready_histories.COLUMNS
        # A behaviour log may hold the target itself, so a tie with the target must stay out.
        elif layout.has_requests or self.spec.delay_seconds or self.spec.behaviours:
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


def _has_split_column(file: TableFile) -> bool:
    """A column of that name may also hold the arms of an experiment, such as test and control."""
    if (place := file.find("split")) is None:
        return False
    found = {text for (text,) in file.sample(f"lower({file.cells[place]})") if text}
    return "split" in file.table.columns or (bool(found) and found <= set(rows.SPLIT_NAMES))


def _split_in_name(path: Path) -> int | None:
    words = re.split(r"[^a-z]", path.name.lower())
    splits = {rows.SPLIT_NAMES[word] for word in words if word in rows.SPLIT_NAMES}
    return splits.pop() if len(splits) == 1 else None


def _listed(names: list[str], most: int = 20) -> str:
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest
