"""The events that a target's negative may be drawn from. A wrong choice gives the label away."""

import abc
from collections.abc import Callable
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from dien_tf.core.sql import quoted

_ENTRIES = "pool.arrow"
_NEARBY_EVENTS = 1000
_ATTEMPTS = 200
_STRICT_ATTEMPTS = 80  # later ones take any item, from further and further ahead
_ATTEMPTS_AT_EACH_REACH = 12
_NO_ENTRY = -1
# From some targets' places, random bits for each and the attempt's number, to an entry for each.
Proposer = Callable[[NDArray[np.intp], NDArray[np.int64], int], NDArray[np.integer]]


class Pool(abc.ABC):
    """Its entries are the distinct values of the drawn features.

    They are sorted by raw id, which keeps the draws independent of the file's order.
    """

    def __init__(self, folder: Path, drawn: list[str]) -> None:
        self._table = pa.ipc.open_file(pa.memory_map(str(folder / _ENTRIES))).read_all()
        self._entries = self._table.select(drawn)

    @classmethod
    @abc.abstractmethod
    def write(
        cls, db: duckdb.DuckDBPyConnection, table: str, drawn: list[str], folder: Path
    ) -> None: ...

    @abc.abstractmethod
    def _proposer(self, targets: pd.DataFrame, keys: NDArray[np.uint64]) -> Proposer: ...

    def draw(self, targets: pd.DataFrame, keys: NDArray[np.uint64]) -> pd.DataFrame:
        """An item other than its own for each target, under the target's index.

        A target whose pool gives no other item is left out.
        """
        propose, items = self._proposer(targets, keys), self._entries["item"]
        own = pa.array(targets["item"], items.type)
        entries = np.zeros(len(targets), np.int64)
        pending = np.arange(len(targets))
        for attempt in range(_ATTEMPTS):
            if not len(pending):
                break
            proposed = propose(pending, _bits(keys[pending] + np.uint64(attempt)), attempt)
            entries[pending] = np.maximum(proposed, 0)
            same = pc.equal(items.take(entries[pending]), own.take(pending))
            pending = pending[same.to_numpy(zero_copy_only=False) | (proposed == _NO_ENTRY)]
        drawn = self._entries.take(entries).to_pandas().set_axis(targets.index)
        return drawn.drop(index=targets.index[pending])


class SamePeriod(Pool):
    """The targets of the same split and period, laid end to end."""

    _split, _is_pooled = "split", "target"

    def __init__(self, folder: Path, drawn: list[str]) -> None:
        super().__init__(folder, drawn)
        self._ends = np.cumsum(self._table["events"].to_numpy())
        grouped = self._table.group_by(["split", "period"]).aggregate([("events", "sum")])
        periods = grouped.to_pandas().set_index(["split", "period"]).sort_index()["events_sum"]
        ends = periods.cumsum()
        starts = ends - periods
        # A small period reaches back through whole earlier ones, but never out of its split.
        wide_enough = starts.searchsorted(ends - _NEARBY_EVENTS, side="right") - 1
        widened = starts.to_numpy()[np.clip(wide_enough, 0, np.arange(len(periods)))]
        first = np.maximum(widened, starts.groupby("split").transform("min"))
        self._intervals = pd.DataFrame({"first": first, "end": ends})

    @classmethod
    def write(
        cls, db: duckdb.DuckDBPyConnection, table: str, drawn: list[str], folder: Path
    ) -> None:
        counts = db.sql(f"""
            SELECT {cls._split} AS split, period, {quoted(*drawn)}, count(*) AS events
            FROM {table} WHERE {cls._is_pooled} GROUP BY ALL ORDER BY ALL""")
        _write_entries(counts, folder)

    def _proposer(self, targets: pd.DataFrame, keys: NDArray[np.uint64]) -> Proposer:
        intervals = self._intervals.reindex(pd.MultiIndex.from_frame(targets[["split", "period"]]))
        first, sizes = intervals["first"].to_numpy(), np.diff(intervals).ravel()

        def propose(
            places: NDArray[np.intp], bits: NDArray[np.int64], attempt: int
        ) -> NDArray[np.integer]:
            return self._ends.searchsorted(first[places] + bits % sizes[places], side="right")

        return propose


class AllEvents(SamePeriod):
    """Every event, as the paper's authors have it."""

    _split, _is_pooled = "0", "true"

    def _proposer(self, targets: pd.DataFrame, keys: NDArray[np.uint64]) -> Proposer:
        return super()._proposer(targets.assign(split=0), keys)


class NextTargets(Pool):
    """Other users' next thousand targets in the same split.

    An earlier event has been counted and its target has not, so counters could tell them apart.
    A later event may be of an item that did not exist yet, which would be too easy a negative. So
    a negative is new to the log only if its positive is.
    """

    _COLUMNS = ("time", "user_hash", "entry")

    def __init__(self, folder: Path, drawn: list[str]) -> None:
        super().__init__(folder, drawn)
        self._times, self._users, self._entry_of = (
            np.load(folder / f"pool-{name}.npy", mmap_mode="r") for name in self._COLUMNS
        )
        self._first_times = self._table["_first_time"].to_numpy()
        self._split_starts = np.load(folder / "pool-splits.npy")

    @classmethod
    def write(
        cls, db: duckdb.DuckDBPyConnection, table: str, drawn: list[str], folder: Path
    ) -> None:
        columns = quoted(*drawn)
        db.execute(f"""
            CREATE TABLE pool AS SELECT *, row_number() OVER (ORDER BY {columns}) - 1 AS _entry
            FROM (SELECT DISTINCT {columns} FROM {table} WHERE target)
            JOIN (SELECT item, min(time) AS _first_time FROM {table} GROUP BY item) USING (item)""")
        _write_entries(db.sql(f"SELECT {columns}, _first_time FROM pool ORDER BY _entry"), folder)
        sizes = dict(db.sql(f"SELECT split, count_if(target) FROM {table} GROUP BY 1").fetchall())
        starts = np.cumsum([0, *(sizes.get(split, 0) for split in range(3))])
        np.save(folder / "pool-splits.npy", starts)

        same = " AND ".join(
            f"e.{name} IS NOT DISTINCT FROM pool.{name}" for name in map(quoted, drawn)
        )
        # File order never breaks these ties, because a file may be sorted by item.
        ordered = db.sql(f"""
            SELECT time, user_hash, _entry AS entry FROM {table} e JOIN pool ON {same}
            WHERE target ORDER BY split, time, user_hash, entry""")
        files = {
            name: np.lib.format.open_memmap(
                folder / f"pool-{name}.npy", "w+", np.int64, (int(starts[-1]),)
            )
            for name in cls._COLUMNS
        }
        written = 0
        for batch in ordered.to_arrow_reader():
            for name, file in files.items():
                file[written : written + len(batch)] = batch[name].to_numpy()
            written += len(batch)

    def _proposer(self, targets: pd.DataFrame, keys: NDArray[np.uint64]) -> Proposer:
        times, splits = targets["time"].to_numpy(), targets["split"].to_numpy()
        users, end = targets["user_hash"].to_numpy(), self._split_starts[splits + 1]
        tie_start = np.maximum(self._times.searchsorted(times), self._split_starts[splits])
        tie_end = np.minimum(self._times.searchsorted(times, side="right"), end)
        items = self._entries["item"]
        own_entries = pc.index_in(pa.array(targets["item"], items.type), items).to_numpy()
        is_new = self._first_times[own_entries] >= times
        # Among the targets of its own instant, which none has counted, any place will do.
        own_place = tie_start + _bits(~keys) % (tie_end - tie_start)

        def propose(
            places: NDArray[np.intp], bits: NDArray[np.int64], attempt: int
        ) -> NDArray[np.integer]:
            # One user's events may fill the nearest thousand.
            widenings = max(0, attempt - _STRICT_ATTEMPTS) // _ATTEMPTS_AT_EACH_REACH
            reach = _NEARBY_EVENTS * 2**widenings
            last = np.minimum(own_place[places] + reach, end[places])
            first = np.maximum(last - reach, tie_start[places])
            events = first + bits % (last - first)
            entries = self._entry_of[events]
            is_refused = self._users[events] == users[places]
            if attempt < _STRICT_ATTEMPTS:
                is_refused |= (self._first_times[entries] >= times[places]) != is_new[places]
            return np.where(is_refused, _NO_ENTRY, entries)

        return propose


def _bits(keys: NDArray[np.uint64]) -> NDArray[np.int64]:
    return (pd.util.hash_array(keys) >> np.uint64(1)).astype(np.int64)


def _write_entries(entries: duckdb.DuckDBPyRelation, folder: Path) -> None:
    batches = entries.to_arrow_reader()
    with pa.ipc.new_file(folder / _ENTRIES, batches.schema) as file:
        for batch in batches:
            file.write_batch(batch)
