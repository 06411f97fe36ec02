"""Sampled negatives: the item of another event, drawn by a hash of the target."""

import dataclasses
import functools
import glob
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from dien_tf.core.database import connect
from dien_tf.core.sql import quoted

_MIN_POOL_EVENTS = 1000
_ATTEMPTS = 200


@dataclasses.dataclass
class Sampling:
    """Draws negatives. It works from files in `folder`, so that any worker can.

    Attributes:
        drawn: The features that a negative takes from the item that is drawn.
        changing: Those of them whose value for an item changes with time.
        from_all_events: Draw from every event, not from the targets of the same period.
    """

    folder: Path
    drawn: list[str]
    changing: list[str]
    from_all_events: bool

    def write(self, db: duckdb.DuckDBPyConnection, table: str) -> None:
        write_pool(db, table, self.drawn, self.from_all_events, self.folder / "pool.arrow")
        if self.changing:
            _write_changes(db, table, self.changing, self.folder / "changes.parquet")

    def draw(self, targets: pd.DataFrame, keys: NDArray[np.uint64]) -> pd.DataFrame:
        drawn = self._pool.draw(targets, keys)
        if not self.changing or drawn.empty:
            return drawn
        return _as_of(drawn, targets["time"], self.folder / "changes.parquet")

    @functools.cached_property
    def _pool(self) -> "Pool":
        return Pool(self.folder / "pool.arrow", self.drawn, self.from_all_events)


def write_pool(
    db: duckdb.DuckDBPyConnection,
    table: str,
    drawn_features: list[str],
    all_events: bool,
    path: Path,
) -> None:
    """Counts the items of each period's targets, or of all events as one period.

    Sorting by raw id keeps the draws independent of the file's order.
    """
    counts = db.sql(f"""
        SELECT {"0" if all_events else "split"} AS split, period, {quoted(*drawn_features)},
               count(*) AS events
        FROM {table} WHERE {"true" if all_events else "target"} GROUP BY ALL ORDER BY ALL""")
    batches = counts.to_arrow_reader()
    with pa.ipc.new_file(path, batches.schema) as file:
        for batch in batches:
            file.write_batch(batch)


class Pool:
    """All counted events laid end to end; a period is an interval of them."""

    def __init__(self, path: Path, drawn_features: list[str], all_events: bool) -> None:
        table = pa.ipc.open_file(pa.memory_map(str(path))).read_all()
        self._items = table.select(drawn_features)
        self._ends = np.cumsum(table["events"].to_numpy())
        self._all_events = all_events

        periods = table.group_by(["split", "period"]).aggregate([("events", "sum")]).to_pandas()
        periods = periods.set_index(["split", "period"]).sort_index()["events_sum"]
        ends = periods.cumsum()
        starts = ends - periods
        # A small period reaches back through whole earlier ones, but never out of its split.
        wide_enough = starts.searchsorted(ends - _MIN_POOL_EVENTS, side="right") - 1
        widened = starts.to_numpy()[np.clip(wide_enough, 0, np.arange(len(periods)))]
        first = np.maximum(widened, starts.groupby("split").transform("min"))
        self._intervals = pd.DataFrame({"first": first, "end": ends})

    def draw(self, targets: pd.DataFrame, keys: NDArray[np.uint64]) -> pd.DataFrame:
        """An item other than its own for each target, under the target's index.

        A target whose pool gives no other item is left out.
        """
        split = pd.Series(0, targets.index) if self._all_events else targets["split"]
        intervals = self._intervals.reindex(pd.MultiIndex.from_arrays([split, targets["period"]]))
        first, end = intervals["first"].to_numpy(), intervals["end"].to_numpy()
        own = pa.array(targets["item"], self._items["item"].type)
        entries = np.zeros(len(targets), np.int64)
        pending = np.arange(len(targets))
        for attempt in range(_ATTEMPTS):
            if not len(pending):
                break
            bits = pd.util.hash_array(keys[pending] + np.uint64(attempt)) >> np.uint64(1)
            events = first[pending] + bits.astype(np.int64) % (end - first)[pending]
            entries[pending] = self._ends.searchsorted(events, side="right")
            same = pc.equal(self._items["item"].take(entries[pending]), own.take(pending))
            pending = pending[same.to_numpy(zero_copy_only=False)]
        drawn = self._items.take(entries).to_pandas().set_axis(targets.index)
        return drawn.drop(index=targets.index[pending])


def _write_changes(
    db: duckdb.DuckDBPyConnection, table: str, changing: list[str], path: Path
) -> None:
    """Records when each item had which values of the features that change with time."""
    versions = f"SELECT DISTINCT item, time, {quoted(*changing)} FROM {table} WHERE item NOTNULL"
    one_for_each_time = (
        f"QUALIFY row_number() OVER (PARTITION BY item, time ORDER BY {quoted(*changing)}) = 1"
    )
    db.sql(f"FROM ({versions}) {one_for_each_time} ORDER BY item, time").write_parquet(str(path))


def _as_of(drawn: pd.DataFrame, times: pd.Series, path: Path) -> pd.DataFrame:
    """Gives drawn items the values that they had at those times, if they had any by then.

    A value from another moment would not fit the history, and only the positive's would.
    """
    with connect() as db:
        db.register("drawn", drawn[["item"]].assign(time=times, _place=np.arange(len(drawn))))
        db.read_parquet(glob.escape(str(path)), hive_partitioning=False).create_view("changes")
        found = (
            db.sql("""
            SELECT _place, changes.* EXCLUDE (item, time)
            FROM drawn ASOF JOIN (FROM changes SEMI JOIN drawn USING (item)) changes
                USING (item, time)""")
            .to_arrow_table()
            .to_pandas()
        )
    places = drawn.index[found.pop("_place")]
    drawn.loc[places, found.columns] = found.set_axis(places)
    return drawn
