"""Fits the features on the training events."""

import dataclasses
from pathlib import Path

import duckdb

from dien_tf.core.sql import quoted
from dien_tf.data.prepare.protocol import TRAIN
from dien_tf.errors import DienError
from dien_tf.features import Feature, Schema, kind_named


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
