"""Stores each item's and each user's values, so that a request need not send them."""

import dataclasses
from pathlib import Path

import duckdb

from dien_tf.core.database import one
from dien_tf.core.sql import quoted
from dien_tf.data.prepare.protocol import TRAIN
from dien_tf.features import Feature, Schema
from dien_tf.features.schema import ITEMS, USERS, fallback_column

_CHANGING_SHARE = 0.01  # of the events; fewer that differ from the stored value are dirt
# Where an item's values may come from. The most trusted that has the item is used.
_TRAINING, _HELD_OUT, _SIDE_TABLE, _EARLIER_RUN = 4, 3, 2, 1


def store_items(
    db: duckdb.DuckDBPyConnection, folder: Path, features: list[Feature], earlier: Schema | None
) -> list[Feature]:
    """Keeps the latest values that training saw of each item.

    Returns the features, in which those that change with time are no longer `stored_by` item.
    """
    _choose_versions(db, features, earlier)
    features = [
        dataclasses.replace(feature, stored_by=None)
        if feature.stored_by == "item" and _changes(db, feature, earlier)
        else feature
        for feature in features
    ]
    catalogue = "FROM catalogue"
    if sent := [f.name for f in features if f.table_key == "item" and not f.stored_by]:
        columns = (f"described.{quoted(n)} AS {quoted(fallback_column(n))}" for n in sent)
        catalogue = f"""SELECT catalogue.*, {", ".join(columns)}
            FROM catalogue LEFT JOIN described_items described USING (item)"""
    db.sql(f"{catalogue} ORDER BY ALL").write_parquet(str(folder / ITEMS))
    return features


def _choose_versions(
    db: duckdb.DuckDBPyConnection, features: list[Feature], earlier: Schema | None
) -> None:
    """Creates `versions`, each item's distinct sets of values, and `catalogue`, the chosen ones."""
    kept = [f.name for f in features if f.scope == "item" or f.stored_by == "item"]
    columns, is_trained = quoted(*kept), f"split = {TRAIN}"
    versions = f"""
        SELECT {columns}, if({is_trained}, {_TRAINING}, {_HELD_OUT}) AS trust, max(time) AS time,
               count(*) AS events,
               count(*) FILTER ({is_trained} AND in_history AND NOT is_copy) AS behaviours
        FROM partitioned GROUP BY ALL"""
    others = {}
    if one(db, "SELECT true FROM duckdb_views() WHERE view_name = 'described_items'"):
        others["described_items"] = _SIDE_TABLE
    if earlier:
        db.read_parquet(str(earlier.folder / ITEMS)).create_view("earlier_items")
        others["earlier_items"] = _EARLIER_RUN
    for view, trust in others.items():
        known = quoted(*(name for name in kept if name in db.table(view).columns))
        versions += f"""
            UNION ALL BY NAME
            SELECT {known}, {trust} AS trust, 0 AS time, 0 AS events, 0 AS behaviours FROM {view}"""
    db.execute(f"""
        CREATE TABLE versions AS {versions};
        CREATE TABLE catalogue AS
        SELECT {columns}, sum(behaviours) OVER (PARTITION BY item)::BIGINT AS behaviours
        FROM versions WHERE item IS NOT NULL
        QUALIFY row_number() OVER (PARTITION BY item ORDER BY trust DESC, time DESC, {columns}) = 1
        UNION ALL SELECT {columns}, behaviours FROM versions WHERE item IS NULL AND behaviours > 0
        """)


def _changes(db: duckdb.DuckDBPyConnection, feature: Feature, earlier: Schema | None) -> bool:
    # One new day may show no change in a value that changes daily.
    before = earlier.kinds[feature.name].feature if earlier else feature
    if before.scope == "item" and not before.stored_by:
        return True
    column = quoted(feature.name)
    share = one(
        db,
        f"""SELECT sum(events) FILTER (versions.{column} IS DISTINCT FROM catalogue.{column})
                   / sum(events)
            FROM versions JOIN catalogue USING (item)""",
    )
    return bool((share or 0) > _CHANGING_SHARE)


def store_users(
    db: duckdb.DuckDBPyConnection, folder: Path, features: list[Feature], earlier: Schema | None
) -> None:
    kept = [feature.name for feature in features if feature.table_key == "user"]
    if not kept:
        return
    users = f"SELECT {quoted('user', *kept)} FROM described_users"
    if earlier and earlier.users is not None:
        db.read_parquet(str(earlier.folder / USERS)).create_view("earlier_users")
        users += ' UNION ALL BY NAME FROM earlier_users ANTI JOIN described_users USING ("user")'
    db.sql(f"SELECT {quoted('user', *kept)} FROM ({users}) ORDER BY 1").write_parquet(
        str(folder / USERS)
    )
