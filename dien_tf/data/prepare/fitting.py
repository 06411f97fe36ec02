"""Fits the features on the training events, and stores the items' and users' values."""

import dataclasses
from pathlib import Path

import duckdb

from dien_tf.core.database import one
from dien_tf.core.sql import quoted
from dien_tf.data.prepare.protocol import TRAIN
from dien_tf.errors import DienError
from dien_tf.features import Feature, Schema, kind_named
from dien_tf.features.feature import names
from dien_tf.features.schema import ITEMS, USERS

_CHANGING_SHARE = 0.01  # of the events; fewer that differ from the stored value are dirt


def continued(features: list[Feature], earlier: Schema | None) -> list[Feature]:
    """The features with all their options. Those of an earlier run must stay what they were."""
    before = {name: kind.feature for name, kind in earlier.kinds.items()} if earlier else {}
    resolved = []
    for feature in features:
        is_same_kind = feature.name in before and before[feature.name].kind == feature.kind
        inherited = before[feature.name].options if is_same_kind else {}
        options = kind_named(feature.kind).resolved(inherited | feature.options)
        resolved.append(dataclasses.replace(feature, options=options))
    if earlier and sorted(map(_described, before.values())) != sorted(map(_described, resolved)):
        theirs, ours = (", ".join(map(_described, each)) for each in (before.values(), resolved))
        raise DienError(f"the init_from run has the fields {theirs}, and this data has {ours}")
    order = list(before)
    return sorted(resolved, key=lambda feature: order.index(feature.name)) if order else resolved


def _described(feature: Feature) -> str:
    options = "".join(f" {key}={value}" for key, value in feature.options.items() if value)
    return f"{feature.name} ({feature.group}, {feature.kind}{options})"


def fit(
    db: duckdb.DuckDBPyConnection,
    folder: Path,
    features: list[Feature],
    min_count: int,
    earlier: Schema | None,
) -> None:
    for feature in features:
        # Showings and behaviours are counted apart, and dropped non-clicks count too. Otherwise a
        # click would add to its item's count, and being known would give the label away.
        counts = db.sql(f"""
            SELECT {quoted(feature.name)} AS value, count(*) AS events,
                   greatest(1, count_if(target OR label = 0),
                            count_if(in_history AND NOT is_copy))::BIGINT AS support
            FROM partitioned WHERE split = {TRAIN} AND {quoted(feature.name)} IS NOT NULL
            GROUP BY 1""")
        before = earlier.kinds[feature.name] if earlier else None
        fitted = kind_named(feature.kind).fit(feature, counts, min_count, before)
        fitted.to_parquet(folder / feature.file_name, index=False)


def store_items(
    db: duckdb.DuckDBPyConnection, folder: Path, features: list[Feature], earlier: Schema | None
) -> list[Feature]:
    """Keeps the latest values that training saw of each item.

    Returns the features, in which those that change with time are no longer `stored_by` item.
    """
    kept = [f.name for f in features if f.scope == "item" or f.stored_by == "item"]
    columns, trained = quoted(*kept), f"split = {TRAIN}"
    versions = f"""
        SELECT {columns}, ({trained})::INT AS trust, max(time) AS time, count(*) AS events,
               count(*) FILTER ({trained} AND in_history AND NOT is_copy) AS behaviours
        FROM partitioned GROUP BY ALL"""
    others = ["described_items"] if _has_view(db, "described_items") else []
    if earlier:
        db.read_parquet(str(earlier.folder / ITEMS)).create_view("earlier_items")
        others.append("earlier_items")
    for rank, view in enumerate(others, 1):
        known = quoted(*(name for name in kept if name in db.table(view).columns))
        versions += f"""
            UNION ALL BY NAME
            SELECT {known}, -{rank} AS trust, 0 AS time, 0 AS events, 0 AS behaviours FROM {view}"""
    db.execute(f"""
        CREATE TABLE versions AS {versions};
        CREATE TABLE catalogue AS
        SELECT {columns}, sum(behaviours) OVER (PARTITION BY item)::BIGINT AS behaviours
        FROM versions WHERE item IS NOT NULL
        QUALIFY row_number() OVER (PARTITION BY item ORDER BY trust DESC, time DESC, {columns}) = 1
        UNION ALL SELECT {columns}, behaviours FROM versions WHERE item IS NULL AND behaviours > 0
        """)
    db.sql("FROM catalogue ORDER BY ALL").write_parquet(str(folder / ITEMS))
    return [
        dataclasses.replace(feature, stored_by=None)
        if feature.stored_by == "item" and _changes(db, feature, earlier)
        else feature
        for feature in features
    ]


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
    kept = [feature.name for feature in features if feature.stored_by == "user"]
    if not kept:
        return
    users = f"SELECT {quoted('user', *kept)} FROM described_users"
    if earlier and earlier.users is not None:
        db.read_parquet(str(earlier.folder / USERS)).create_view("earlier_users")
        users += ' UNION ALL BY NAME FROM earlier_users ANTI JOIN described_users USING ("user")'
    db.sql(f"SELECT {quoted('user', *kept)} FROM ({users}) ORDER BY 1").write_parquet(
        str(folder / USERS)
    )


def check_not_of_items(db: duckdb.DuckDBPyConnection, features: list[Feature]) -> None:
    """A sampled negative shares its positive's request. If a request's feature really describes
    the item, the negative is the row that it does not fit, and the model learns only that."""
    for name in names(features, "request"):
        if name == "user":
            continue
        # The chance that two users' events differ in it: on one item, and on any two.
        on_one_item, on_any, pairs = db.sql(f"""
            WITH counts AS (
                SELECT item, {quoted(name)} AS value, count(DISTINCT "user")::DOUBLE AS n
                FROM partitioned WHERE target AND {quoted(name)} IS NOT NULL GROUP BY ALL),
            items AS (
                SELECT sum(n * (n - 1)) AS same, sum(n) * (sum(n) - 1) AS pairs
                FROM counts GROUP BY item),
            totals AS (SELECT sum(n) AS n FROM counts GROUP BY value)
            SELECT 1 - sum(same) / sum(pairs),
                   (SELECT 1 - sum(n * n) / sum(n) ** 2 FROM totals), sum(pairs)
            FROM items""").fetchall()[0]
        if (pairs or 0) >= 1000 and on_one_item < 0.1 * on_any:
            raise DienError(
                f"the field {name} follows the item, so it would tell a positive from its sampled "
                "negative; move it to [item_fields] or [candidate_fields]"
            )


def _has_view(db: duckdb.DuckDBPyConnection, name: str) -> bool:
    return bool(one(db, f"SELECT true FROM duckdb_views() WHERE view_name = '{name}'"))
