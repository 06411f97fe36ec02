"""The choices behind a log's counters: their keys, start and scales, and the negatives' draws."""

import dataclasses
from pathlib import Path

import duckdb
import tensorflow as tf

from dien_tf.core.database import one
from dien_tf.data.prepare.periods import HeldOut
from dien_tf.data.prepare.protocol import TRAIN
from dien_tf.data.prepare.purpose import Purpose
from dien_tf.data.sources.base import Source
from dien_tf.data.store import records
from dien_tf.data.store.manifest import Shard
from dien_tf.errors import DienError
from dien_tf.features import Feature, Text, kind_named
from dien_tf.features.counters import scaling
from dien_tf.features.counters.counting import HISTORY_FIELDS, Counting, name_of
from dien_tf.features.counters.keys import MOST_COUNTERS

_PREVIOUS, _SECOND_PREVIOUS = HISTORY_FIELDS
_OF_EVERY_LOG = (
    ["item"],
    ["user"],
    ["user", "item"],
    [_PREVIOUS],
    [_PREVIOUS, "item"],
    [_SECOND_PREVIOUS, "item"],
)
_MOST_BY_DEFAULT = 16  # each one adds to every stored row
_MOST_DRAWS = 4
_DRAWN_TARGETS = 1_000_000  # in all the draws together, which bounds their time and disk
_SCALED_ON_SHARDS = 4


def plan(
    db: duckdb.DuckDBPyConnection,
    source: Source,
    features: list[Feature],
    held_out: HeldOut,
    purpose: Purpose,
) -> Counting:
    """An earlier run's weights expect its own counters and scales, so those are kept."""
    log_start = one(db, "SELECT min(time) FROM partitioned WHERE _was_target")
    log_end = one(db, "SELECT max(time) + 1 FROM partitioned")
    frozen_at = min(held_out.end if purpose.refit else held_out.test, log_end)
    keys = _keys(source, features)
    if earlier := purpose.earlier and purpose.earlier.manifest.counting:
        if sorted(map(sorted, keys)) != sorted(map(sorted, earlier.keys)):
            raise DienError(
                f"the earlier run has the counters {', '.join(earlier.columns)}; "
                "give the same `counters` in the spec"
            )
        continued_at = _continued_at(earlier, log_start, held_out.validation)
        return dataclasses.replace(
            earlier,
            log_start=log_start,
            continued_at=continued_at,
            frozen_at=frozen_at,
            log_end=log_end,
        )
    measures = ["clicks", "impressions"] if source.has_impressions else ["clicks"]
    has_behaviours = "SELECT true FROM partitioned WHERE NOT _was_target AND NOT _is_joined"
    if not source.has_histories and one(db, has_behaviours):
        measures.append("behaviours")
    return Counting(
        keys,
        measures,
        log_start,
        continued_at=None,
        frozen_at=frozen_at,
        log_end=log_end,
        has_step_times=not source.has_histories,
        time_zone=source.time_zone,
    )


def _continued_at(earlier: Counting, log_start: int, first_held_out: int) -> int | None:
    """Which of an earlier run's saved states a log goes on from."""
    if log_start <= earlier.log_start:  # it holds that run's whole log, so it is counted alike
        return earlier.continued_at
    in_time = [time for time in earlier.saved_times if time <= first_held_out]
    return max(in_time, default=earlier.frozen_at)


def _keys(source: Source, features: list[Feature]) -> list[list[str]]:
    of_ids = [
        feature
        for feature in features
        if feature.scope != "behaviour" and issubclass(kind_named(feature.kind), Text)
    ]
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
