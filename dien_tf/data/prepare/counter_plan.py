"""Decides which counters a log gets, and which saved state they go on from."""

import dataclasses
from pathlib import Path

import duckdb
import tensorflow as tf

from dien_tf.core.database import one
from dien_tf.data.prepare.counters import SavedState
from dien_tf.data.prepare.protocol import TRAIN
from dien_tf.data.sources.base import Source
from dien_tf.data.store import records
from dien_tf.data.store.manifest import Prepared, Shard
from dien_tf.errors import DienError
from dien_tf.features import Feature, Text, kind_named
from dien_tf.features.counters import scaling
from dien_tf.features.counters.counting import HISTORY_FIELDS, Counting, file_name, name_of
from dien_tf.features.counters.keys import MOST_COUNTERS

_OF_EVERY_LOG = (
    ["item"],
    ["user"],
    ["user", "item"],
    ["previous"],
    ["previous", "item"],
    ["before_previous", "item"],
)
_MOST_BY_DEFAULT = 16  # each one adds to every stored row
_MOST_DRAWS = 4
_DRAWN_TARGETS = 1_000_000  # a larger log needs few epochs, and would fill the disk
_SCALED_ON_SHARDS = 4


def plan(
    db: duckdb.DuckDBPyConnection,
    source: Source,
    features: list[Feature],
    frozen_at: int,
    earlier: Counting | None,
) -> Counting:
    """A model is served with the counters as of `frozen_at`, or of the log's end if that is sooner.

    An earlier run's weights expect its own counters, so those are kept.
    """
    log_end = one(db, "SELECT max(time) + 1 FROM partitioned")
    frozen_at = min(frozen_at, log_end)
    if earlier:
        return dataclasses.replace(earlier, frozen_at=frozen_at, log_end=log_end)
    measures = ["clicks", "impressions"] if source.has_impressions else ["clicks"]
    has_behaviours = "SELECT true FROM partitioned WHERE NOT was_target AND NOT is_joined"
    if not source.has_histories and one(db, has_behaviours):
        measures.append("behaviours")
    return Counting(_keys(source, features), measures, frozen_at, log_end, source.time_zone)


def _keys(source: Source, features: list[Feature]) -> list[list[str]]:
    of_ids = [
        feature
        for feature in features
        if feature.scope != "behaviour" and issubclass(kind_named(feature.kind), Text)
    ]
    if taken := [feature.name for feature in features if feature.name in HISTORY_FIELDS]:
        raise DienError(
            f"counters use the name {taken[0]}; give that field another, or give --counters=false"
        )
    by_default = [*_OF_EVERY_LOG]
    for feature in of_ids:
        if feature.name not in ("user", "item") and feature.table_key != "user":
            by_default.append(["user", feature.name])

    valid = [*(feature.name for feature in of_ids), *HISTORY_FIELDS]
    keys = {frozenset(key): key for key in by_default[:_MOST_BY_DEFAULT]}
    for key in source.counter_keys:
        if unknown := [field for field in key if field not in valid]:
            raise DienError(
                f"the counter {name_of(key)} cannot count by {unknown[0]}; "
                f"the valid fields are {', '.join(valid)}"
            )
        keys.setdefault(frozenset(key), list(key))
    if len(keys) > MOST_COUNTERS:
        raise DienError(f"there are {len(keys)} counters, and the limit is {MOST_COUNTERS}")
    return list(keys.values())


def continued_from(db: duckdb.DuckDBPyConnection, data: Prepared | None) -> SavedState | None:
    """The latest saved state that is wholly before this log, so that no event is counted twice."""
    if not data or not data.manifest.counting:
        return None
    first = one(db, "SELECT min(time) FROM partitioned")
    times = [time for time in data.manifest.counting.saved_times if time <= first]
    return SavedState((data.folder / file_name(times[-1])).resolve(), times[-1]) if times else None


def draws(db: duckdb.DuckDBPyConnection) -> int:
    """How many sampled negatives to store for each training target, for different epochs.

    Training cannot draw its own, because it cannot count for them.
    """
    targets = one(db, f"SELECT count(*) FROM partitioned WHERE target AND split = {TRAIN}")
    return min(_MOST_DRAWS, max(1, _DRAWN_TARGETS // max(1, targets)))


def scaled(counting: Counting, folder: Path, shards: list[Shard]) -> Counting:
    """Fits the scales on the first training shards, unless an earlier run has fixed them."""
    first = [shard for shard in shards if shard.split == "train"][:_SCALED_ON_SHARDS]
    if counting.means or not first:
        return counting
    parts = [records.read_counters(str(folder / shard.name), shard, counting) for shard in first]
    return scaling.fitted(counting, tf.concat(parts, axis=0))
