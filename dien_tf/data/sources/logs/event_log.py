"""A user's own log: event files, and the behaviour log and side tables that a spec adds."""

import collections
from pathlib import Path
from typing import Any

import duckdb
import msgspec

from dien_tf.core.database import one
from dien_tf.core.sql import quoted
from dien_tf.data.sources import specs
from dien_tf.data.sources.base import Dropped, Source, file_identities
from dien_tf.data.sources.logs import (
    click_rows,
    matching,
    own_split,
    pages,
    ready_histories,
    rows,
    scopes,
    strays,
)
from dien_tf.data.sources.logs.side_tables import SideTables
from dien_tf.data.sources.logs.unnamed_labels import UnnamedLabels
from dien_tf.data.sources.tables import delimited, finding, values
from dien_tf.data.sources.tables.table_file import TableFile
from dien_tf.errors import DienError
from dien_tf.features import Feature
from dien_tf.features.feature import CATEGORY, names

_OPTIONAL_ROLES = ("category", "history", "history_category", "sequence_length", "split", "weight")
_LACKS_WEIGHT = "dropped IS NULL AND target AND row_weight IS NULL"
# These do not count towards max_dropped.
_EXPECTED_DROPS = {delimited.EMPTY_ROW, rows.OUTSIDE, strays.EARLY, strays.LATE}
_EXPECTED_DROPS |= set(strays.PLACEHOLDERS.values())


class EventLog(Source):
    """Most of what it says about itself depends on the files, and is known after `load`."""

    def __init__(self, name: str, spec: specs.Spec, folder: Path) -> None:
        self.name, self.spec, self.folder = name, spec, folder
        self.features, self.time_zone = spec.features(), spec.time_zone
        self.understood: dict[str, str] = {}
        self._in_behaviour_log: set[str] = set()
        known = {*specs.ROLES, *pages.ROLES, *_OPTIONAL_ROLES}
        known |= {
            form.format(field.name) for field in self.features for form in ("{}", "history_{}")
        }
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
        return own_split.by_names(paths)

    def current_identity(self) -> object:
        files = [
            list(self._event_files()),
            *(self._find(t.files).paths for t in self._tables()[1:]),
        ]
        files += [[self.folder / p for p in table.arrays.values()] for table in self.spec.tables]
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
            one(db, "SELECT true FROM raw WHERE dropped ISNULL AND target AND label = 0")
        )
        self.has_own_split = bool(one(db, "SELECT true FROM raw WHERE given_split IS NOT NULL"))
        if self.has_own_split or not self.has_times:
            self.default_split = "given" if self.has_own_split else "users"
        if self.has_own_split and self.has_times:
            own_split.check_apart(db)
        if spec.behaviours:
            self._check_behaviours_match(db, spec.behaviours)
            self._describe_behaviours(db, layout)
        if layout.histories:
            self._expand_histories(db, layout)
        elif self.has_negatives and spec.join_clicks is not False:
            always = spec.join_clicks is True
            self.joined_clicks = click_rows.join(db, list(layout.values), always)
        if layout.has_weights and one(db, f"SELECT true FROM raw WHERE {_LACKS_WEIGHT}"):
            raise DienError(f"{self.name}: a row to predict has no weight")
        self._create_events(db, layout)
        return dict(read.other_lines + collections.Counter(dropped))

    def _read_files(self, db: duckdb.DuckDBPyConnection) -> rows.Rows:
        spec, read, unnamed_labels = self.spec, None, UnnamedLabels()
        field_names = [field.name for field in self.features]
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
                self._in_behaviour_log |= set(file.used)
                self._note(file, "behaviours", "unused there")
        return read

    def _note(self, file: TableFile, used_heading: str, unused_heading: str) -> None:
        used = ", ".join(f"{ours}={theirs}" for ours, theirs in file.used.items())
        self.understood.setdefault(used_heading, used)
        if file.unused():
            self.understood.setdefault(unused_heading, _listed(list(file.unused())))

    def _layout(self, first: TableFile) -> rows.Layout:
        spec = self.spec
        has_category = any(field.name == "category" for field in self.features)
        if not has_category and not spec.item_fields and first.has("category"):
            self.features = (self.features[0], CATEGORY, *self.features[1:])
        values = {"user": Feature("user", "request")} | {f.name: f for f in self.features}
        for table in spec.tables:
            if table.on not in values and first.has(table.on):
                values[table.on] = Feature(table.on, "request")

        histories = []
        if not spec.behaviours and self._has_history(first):
            described = names(self.features, "item", "behaviour")[1:]
            histories = ["item", *(name for name in described if first.has(f"history_{name}"))]
        has_page_times = bool(spec.events.columns.get("timestamps"))
        return rows.Layout(
            values=values,
            required=[name for name in values if name in ("user", "item") or first.has(name)],
            histories=histories,
            has_labels=pages.has_labels(first) or first.has("label"),
            has_times=not histories or has_page_times or first.has("timestamp"),
            has_requests=first.has("request"),
            has_split_column=not spec.events.test_files and own_split.is_in_a_column(first),
            has_weights=bool(spec.events.columns.get("weight")) and "weight" not in values,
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
                f"name the labels that are clicks, as in {events.advice('click_values', ['click'])}"
                f", or if this is no label, give {events.column_advice('label', '')}"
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
        behaviours = distinct("behaviour_kind")
        if absent := [kind for kind in self.spec.targets if kind.lower() not in behaviours]:
            raise DienError(
                f"{self.name}: `targets` has {absent[0]!r}, but no row's behaviour is that; "
                f"they are {_listed(behaviours)}"
            )

    def _check_behaviours_match(self, db: duckdb.DuckDBPyConnection, table: specs.Table) -> None:
        for key in ("user", "item"):
            kept = f"SELECT {quoted(key)} FROM raw WHERE dropped IS NULL AND {quoted(key)} NOTNULL"
            if one(db, f"{kept} AND in_history") is not None:  # behaviours may have no items
                queries = f"{kept} AND target", f"{kept} AND in_history"
                matching.share_found(db, *queries, key, "the behaviour log", table)

    def _describe_behaviours(self, db: duckdb.DuckDBPyConnection, layout: rows.Layout) -> None:
        """An item field that only the events have gets, in a behaviour, its item's value there."""
        for name in names(self.features, "item")[1:]:
            if name in layout.required and name not in self._in_behaviour_log:
                db.execute(f"""
                    UPDATE raw SET {quoted(name)} = known.value
                    FROM (SELECT item, min({quoted(name)}) AS value FROM raw GROUP BY item) known
                    WHERE raw.item = known.item AND in_history""")

    def _expand_histories(self, db: duckdb.DuckDBPyConnection, layout: rows.Layout) -> None:
        if unlisted := [n for n in names(self.features, "behaviour") if n not in layout.histories]:
            raise DienError(
                f"{self.name}: the rows bring their own histories, so the behaviour field "
                f"{unlisted[0]} needs a list too, in a column history_{unlisted[0]}"
            )
        others = [name for name in names(self.features, "item") if name not in layout.histories]
        self.history_steps, self.history_padding = ready_histories.expand(
            db, layout.histories, others, self.spec.events, self.name
        )
        self.understood["histories"] = "each row's own"
        if self.history_padding:
            self.understood["histories"] += f", less {self.history_padding}, which is padding"

    def _create_events(self, db: duckdb.DuckDBPyConnection, layout: rows.Layout) -> None:
        sides = SideTables(db, layout.values, self.folder)
        for number, table in enumerate(self.spec.tables, 1):
            sides.add(table, self._find(table.files).paths)
            self.understood[f"table {number}"] = sides.notes[-1]
        sides.describe_each("item", "described_items")
        sides.describe_each("user", "described_users")
        self.features = scopes.settled(self.features, layout.required, sides.keys)
        wanted = list(dict.fromkeys(["user", *(feature.name for feature in self.features)]))
        supplied = {*layout.required, *layout.histories, *self._in_behaviour_log, *sides.keys}
        if absent := [name for name in wanted if name not in supplied]:
            raise DienError(
                f"neither the events nor a side table has a column for {absent[0]!r}; "
                "map it under `columns` of the file that holds it"
            )

        columns = [f"{sides.value(name)} AS {quoted(name)}" for name in wanted]
        joins = sides.joins
        in_history = "in_history AND label = 1"
        if self.spec.non_clicks_in_history:
            self._check_has_non_clicks(layout)
            self.features += (specs.WAS_CLICKED,)
            # A joined impression enters as what it was then, a non-click, and its click later.
            # Leaving it out until the click would tell the rows between that one is coming.
            columns.append(f"if({in_history}, '1', '0') AS {specs.WAS_CLICKED.name}")
            columns.append("NOT in_history AS is_copy")
            in_history = "true"
        if layout.has_weights:
            columns.append("row_weight")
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
                   {in_history} AS in_history, raw.rowid AS file_order
            FROM raw {joins} WHERE dropped IS NULL""")

    def _check_has_non_clicks(self, layout: rows.Layout) -> None:
        if not self.has_negatives or layout.histories or self.spec.behaviours:
            raise DienError(
                "non_clicks_in_history needs a log with non-clicks, whose own rows form the "
                "histories"
            )


def _listed(names: list[str], most: int = 20) -> str:
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest
