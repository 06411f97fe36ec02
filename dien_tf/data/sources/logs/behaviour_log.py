"""Fits a separate log of behaviours to the events. In `raw`, its rows are those `in_history`."""

from collections.abc import Iterable

import duckdb

from dien_tf.core.database import one
from dien_tf.core.sql import quoted
from dien_tf.data.sources.logs import matching
from dien_tf.data.sources.specs import Table


def check_ids_match(db: duckdb.DuckDBPyConnection, table: Table) -> None:
    for key in ("user", "item"):
        kept = f"SELECT {quoted(key)} FROM raw WHERE dropped IS NULL AND {quoted(key)} NOTNULL"
        if one(db, f"{kept} AND in_history") is not None:  # behaviours may have no items
            queries = f"{kept} AND target", f"{kept} AND in_history"
            matching.share_found(db, *queries, key, "the behaviour log", table)


def describe_items(db: duckdb.DuckDBPyConnection, names: Iterable[str]) -> None:
    """Gives each behaviour the values that its item has in the events, for these item features."""
    for column in map(quoted, names):
        db.execute(f"""
            UPDATE raw SET {column} = known.value
            FROM (SELECT item, min({column}) AS value FROM raw GROUP BY item) known
            WHERE raw.item = known.item AND in_history""")
