"""Sampled negatives: the item of another event, drawn by a hash of the target."""

import dataclasses
import functools
import glob
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
from numpy.typing import NDArray

from dien_tf.core.database import connect
from dien_tf.core.sql import quoted
from dien_tf.data.prepare.pools import Pool


@dataclasses.dataclass
class Sampling:
    """Draws negatives. It works from files in `folder`, so that any worker can.

    Attributes:
        drawn: The features that a negative takes from the item that is drawn.
        changing: Those of them whose value for an item changes with time.
        pool_type: Which events a negative may come from.
    """

    folder: Path
    drawn: list[str]
    changing: list[str]
    pool_type: type[Pool]

    def write(self, db: duckdb.DuckDBPyConnection, table: str) -> None:
        self.pool_type.write(db, table, self.drawn, self.folder)
        if self.changing:
            _write_changes(db, table, self.changing, self.folder / "changes.parquet")

    def draw(self, targets: pd.DataFrame, keys: NDArray[np.uint64]) -> pd.DataFrame:
        drawn = self._pool.draw(targets, keys)
        if not self.changing or drawn.empty:
            return drawn
        return _as_of(drawn, targets["time"], self.folder / "changes.parquet")

    @functools.cached_property
    def _pool(self) -> Pool:
        return self.pool_type(self.folder, self.drawn)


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
