"""Sampled negatives: the item of another event, drawn by a hash of the target."""

from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from dien_tf.core.sql import quoted

_MIN_POOL_EVENTS = 1000
_ATTEMPTS = 200


def write_pool(
    db: duckdb.DuckDBPyConnection,
    table: str,
    drawn_features: list[str],
    all_events: bool,
    path: Path,
) -> None:
    """Counts the items of each period's targets, or of all events as one period.

    `drawn_features` are those that a negative takes from the event that it is drawn from.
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
