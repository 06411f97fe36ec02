"""What a partition's events and rows are to the counters: amounts, times and hashes."""

import numpy as np
import pandas as pd
import tensorflow as tf
from numpy.typing import NDArray

from dien_tf.data.prepare.protocol import TRAIN
from dien_tf.data.prepare.timelines import Timelines, hashed, with_histories
from dien_tf.features import Schema
from dien_tf.features.counters import keys
from dien_tf.features.counters.counting import HISTORY_FIELDS, Counting
from dien_tf.features.schema import encode_column

# Some training rows get old counters, so that a model also works when nobody updates them.
_STALE_SHARE = 0.15
_HOUR_MS = 3_600_000
_LEAST_STALENESS_MS, _MOST_STALENESS_MS = _HOUR_MS, 60 * 24 * _HOUR_MS


def with_amounts(arranged: Timelines, counting: Counting) -> tuple[pd.DataFrame, NDArray[np.bool_]]:
    """The counted events, each with its history, and which measures each counts towards."""
    events = arranged.events
    if not counting.has_step_times:
        events = events[events["_was_target"]]
    if "_shown_time" in events:  # a click must count under the same keys as its impression
        events = events.assign(
            cutoff=np.fmin(events.get("cutoff", events["time"]), events["_shown_time"])
        )
    is_target, is_joined = events["_was_target"], events["_is_joined"]
    is_positive = events["label"] == 1
    measures = {
        # A joined click counts at its own time, not at that of its impression.
        "clicks": np.where(is_joined, ~is_target, is_target & is_positive),
        "impressions": is_target,
        "behaviours": ~is_target & ~is_joined & is_positive,
    }
    amounts = np.column_stack([measures[name] for name in counting.measures])
    is_counted = amounts.any(axis=1)
    return with_histories(events[is_counted], arranged.timeline), amounts[is_counted]


def field_hashes(
    frame: pd.DataFrame, timeline: pd.DataFrame, counting: Counting, schema: Schema
) -> dict[str, tf.Tensor]:
    """Of each field that some counter counts by, for events or rows that have histories."""
    hashes = {
        field: _hashes_of(field, frame, schema)
        for field in counting.fields
        if field not in HISTORY_FIELDS
    }
    of_steps = np.append(_hashes_of("item", timeline, schema), keys.NO_KEY)
    for back, field in enumerate(HISTORY_FIELDS, 1):
        steps = frame["end"] - back
        hashes[field] = of_steps[steps.where(steps >= frame["start"], len(timeline))]
    return {field: tf.constant(values) for field, values in hashes.items()}


def _hashes_of(field: str, frame: pd.DataFrame, schema: Schema) -> NDArray[np.int64]:
    hashes, _ = encode_column(keys.Counted(schema.kinds[field]), frame[field])
    return hashes[:, 0].astype(np.int64, copy=False)


def request_times(rows: pd.DataFrame) -> NDArray[np.int64]:
    """A page's rows share one time. If each had its own, a click's later time could show."""
    return rows.get("_request_time", rows["time"]).to_numpy()


def known_before(rows: pd.DataFrame) -> NDArray[np.int64]:
    """A row may know only what came strictly before this."""
    return rows["_known_before"].to_numpy() if "_known_before" in rows else request_times(rows)


def staleness(rows: pd.DataFrame, counting: Counting, data_seed: int) -> NDArray[np.int64]:
    """Milliseconds, mostly 0. A user's rows of one hour are alike, whatever their labels."""
    now = request_times(rows)
    visits = {"user": rows["user_hash"], "hour": now // _HOUR_MS, "draw": rows["_draw"]}
    chance = hashed(pd.DataFrame(visits).assign(seed=data_seed)) / 2.0**64 / _STALE_SHARE
    is_stale = (chance < 1) & (rows["split"] == TRAIN).to_numpy()
    spread = (_MOST_STALENESS_MS / _LEAST_STALENESS_MS) ** np.minimum(chance, 1)
    ages = np.where(is_stale, _LEAST_STALENESS_MS * spread, 0).astype(np.int64)
    return now - not_before_saved_state(now - ages, now, counting)


def not_before_saved_state(
    times: NDArray[np.int64], now: NDArray[np.int64], counting: Counting
) -> NDArray[np.int64]:
    """A saved state holds only totals, so a row that comes after it cannot read an earlier time."""
    if counting.continued_at is None:
        return times
    return np.where(now >= counting.continued_at, np.maximum(times, counting.continued_at), times)
