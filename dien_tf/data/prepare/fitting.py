"""Fits the features on the training events."""

import dataclasses
from pathlib import Path

import duckdb

from dien_tf.core.database import one
from dien_tf.core.sql import quoted
from dien_tf.data.prepare.protocol import TRAIN
from dien_tf.data.store.manifest import Prepared
from dien_tf.errors import DienError
from dien_tf.features import Feature, Schema, kind_named

_LATEST_SHARE = 0.2  # as much as validation and test hold together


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
        raise DienError(
            f"the earlier run has the fields {theirs}, and this data has {ours}; "
            "give the spec that it had"
        )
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


def turnover(
    db: duckdb.DuckDBPyConnection, features: list[Feature], earlier: Prepared | None
) -> dict[str, float]:
    """For each categorical field, the share of the latest training targets that bring new ids.

    It foretells how many will be unknown once the model is in use. One new day shows less turnover
    than there is, so an earlier run's is kept.
    """
    if earlier and earlier.manifest.turnover:
        return earlier.manifest.turnover
    trained = f"FROM partitioned WHERE split = {TRAIN} AND _was_target"
    late = int(len(db.sql(trained)) * _LATEST_SHARE)
    start = one(db, f"SELECT time {trained} ORDER BY time DESC LIMIT 1 OFFSET {late}") or 0
    shares = {}
    for feature in features:
        if feature.kind in ("categorical", "hashed") and feature.scope != "behaviour":
            column = quoted(feature.name)
            share = one(
                db,
                f"""
                SELECT sum(late) FILTER (first > {start}) / sum(late) FROM (
                    SELECT min(time) AS first, count_if(time > {start}) AS late
                    {trained} AND {column} IS NOT NULL GROUP BY {column})""",
            )
            shares[feature.name] = float(share or 0)
    return shares
