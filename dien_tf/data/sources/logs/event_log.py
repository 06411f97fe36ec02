"""A user's own log: event files, and the behaviour log and side tables that a spec adds."""

import collections
from pathlib import Path
from typing import Any

import duckdb
import msgspec

from dien_tf.core.database import one
from dien_tf.data.sources import specs
from dien_tf.data.sources.base import Dropped, Source, file_identities
from dien_tf.data.sources.logs import (
    behaviour_log,
    checks,
    click_rows,
    events_view,
    own_split,
    pages,
    ready_histories,
    rows,
    scopes,
    strays,
)
from dien_tf.data.sources.logs.layout import Layout
from dien_tf.data.sources.logs.side_tables import SideTables
from dien_tf.data.sources.logs.unnamed_labels import UnnamedLabels
from dien_tf.data.sources.tables import finding
from dien_tf.data.sources.tables.table_file import TableFile
from dien_tf.errors import DienError, listed
from dien_tf.features.feature import names

_OPTIONAL_ROLES = ("category", "history", "history_category", "sequence_length", "split", "weight")


class EventLog(Source):
    """Most of what it says about itself depends on the files, and is known after `load`."""

    def __init__(self, name: str, spec: specs.Spec, folder: Path) -> None:
        self.name, self.spec, self.folder = name, spec, folder
        self.features, self.time_zone = spec.features(), spec.time_zone
        self.counter_keys = spec.counters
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

    @property
    def stored_spec(self) -> dict[str, Any]:
        return {"folder": str(self.folder.resolve()), **msgspec.to_builtins(self.spec)}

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
            files: dict[Path, int | None] = dict.fromkeys(paths, own_split.TRAIN)
            for split, patterns in (
                (own_split.VALIDATION, events.valid_files),
                (own_split.TEST, events.test_files),
            ):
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
        strays.drop_placeholders(db)
        if layout.has_times and not self.time_doubt:
            strays.drop_stray_times(db, spec.start is not None, spec.end is not None)
        dropped = checks.count_dropped(db, spec, self.name)
        checks.check_labels_and_targets(db, spec, self.name)
        non_clicks = "SELECT true FROM raw WHERE dropped IS NULL AND target AND label = 0"
        self.has_negatives = bool(one(db, non_clicks))

        self._settle_split(db)
        self._settle_histories(db, layout)
        if layout.has_weights:
            checks.check_weights(db, self.name)
        sides = self._join_side_tables(db, layout)
        self.features = scopes.settled(layout.features, layout.own, sides.keys)
        if spec.non_clicks_in_history:
            self.features += (specs.WAS_CLICKED,)
        events_view.create(db, spec, layout, sides, self.has_own_split)
        return dict(read.other_lines + collections.Counter(dropped))

    def _read_files(self, db: duckdb.DuckDBPyConnection) -> rows.Rows:
        spec, read, unnamed_labels = self.spec, None, UnnamedLabels()
        field_names = [field.name for field in self.features]
        for path, split in self._event_files().items():
            file = TableFile(db, path, spec.events, field_names)
            read = read or rows.Rows(db, spec, Layout.of(file, spec))
            read.add_events(file, split)
            if not read.layout.has_labels and "label" not in spec.events.columns:
                unnamed_labels.check(file)
            self._note(file, "columns", "unused")
        assert read
        if others := self._find(spec.events.files).others:
            self.understood["not read"] = listed([path.name for path in others])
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
            self.understood.setdefault(unused_heading, listed(list(file.unused())))

    def _settle_split(self, db: duckdb.DuckDBPyConnection) -> None:
        self.has_own_split = bool(one(db, "SELECT true FROM raw WHERE given_split IS NOT NULL"))
        if self.has_own_split:
            self.default_split = "given"
            if self.has_times:
                own_split.check_apart(db)
        elif not self.has_times:
            self.default_split = "users"

    def _settle_histories(self, db: duckdb.DuckDBPyConnection, layout: Layout) -> None:
        """They come with the rows, or from a behaviour log, or from the log's own clicks."""
        spec = self.spec
        is_own_log = not layout.histories and not spec.behaviours
        if spec.non_clicks_in_history and not (self.has_negatives and is_own_log):
            raise DienError(
                "non_clicks_in_history needs a log with non-clicks, whose own rows form the "
                "histories"
            )
        if layout.histories:
            self.has_histories = True
            self.history_steps, self.history_padding = ready_histories.expand(
                db, layout, spec.events, self.name
            )
            self.understood["histories"] = "each row's own"
            if self.history_padding:
                self.understood["histories"] += f", less {self.history_padding}, which is padding"
            return
        if spec.behaviours:
            behaviour_log.check_ids_match(db, spec.behaviours)
            only_in_events = set(layout.own) - self._in_behaviour_log
            attributes = names(layout.features, "item")[1:]
            behaviour_log.describe_items(db, [n for n in attributes if n in only_in_events])
        if self.has_negatives and spec.join_clicks is not False:
            always = spec.join_clicks is True
            self.joined_clicks = click_rows.join(db, list(layout.values), always)

    def _join_side_tables(self, db: duckdb.DuckDBPyConnection, layout: Layout) -> SideTables:
        sides = SideTables(db, layout.values, self.folder)
        for number, table in enumerate(self.spec.tables, 1):
            sides.add(table, self._find(table.files).paths)
            self.understood[f"table {number}"] = sides.notes[-1]
        sides.describe_each("item", "described_items")
        sides.describe_each("user", "described_users")
        supplied = {*layout.own, *layout.histories, *self._in_behaviour_log, *sides.keys}
        if absent := [each.name for each in layout.features if each.name not in supplied]:
            raise DienError(
                f"neither the events nor a side table has a column for {absent[0]!r}; "
                "map it under `columns` of the file that holds it"
            )
        return sides
