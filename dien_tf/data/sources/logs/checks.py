"""Checks of the table `raw` as a whole. `name` is the log's, for the messages."""

from typing import Any

import duckdb

from dien_tf.core.database import one
from dien_tf.data.sources.base import Dropped
from dien_tf.data.sources.logs import rows, strays
from dien_tf.data.sources.specs import Spec
from dien_tf.data.sources.tables import delimited, values
from dien_tf.errors import DienError, listed

# These do not count towards max_dropped.
_EXPECTED_DROPS = {delimited.EMPTY_ROW, rows.OUTSIDE, strays.EARLY, strays.LATE}
_EXPECTED_DROPS |= set(strays.PLACEHOLDERS.values())


def count_dropped(db: duckdb.DuckDBPyConnection, spec: Spec, name: str) -> Dropped:
    """It raises if they are too many."""
    counts = dict(db.sql("SELECT dropped, count(*) FROM raw GROUP BY 1 ORDER BY 1").fetchall())
    kept = counts.pop(None, 0)
    lost = {why: count for why, count in counts.items() if why not in _EXPECTED_DROPS}
    share = sum(lost.values()) / max(1, kept + sum(lost.values()))
    if share > spec.max_dropped:
        reasons = "; ".join(f"{count:,} with {reason}" for reason, count in lost.items())
        raise DienError(
            f"{name}: too many rows would be dropped ({reasons}; {kept:,} kept); "
            + _remedy(spec, max(lost, key=lambda why: lost[why]), share)
        )
    if counts and not kept:
        reasons = "; ".join(f"{count:,}: {reason}" for reason, count in counts.items())
        raise DienError(f"{name} holds no events that can be used ({reasons})")
    return counts


def _remedy(spec: Spec, reason: str, share: float) -> str:
    if reason == rows.BAD_LABEL:  # dropping them could leave only the clicks
        as_clicks = spec.events.advice("click_values", ["click"])
        as_no_label = spec.events.column_advice("label", "")
        return (
            f"name the labels that are clicks, as in {as_clicks}, "
            f"or if this is no label, give {as_no_label}"
        )
    remedy = "correct them"
    if reason == rows.BAD_TIME:
        remedy = "give each file's times one form, and name it with --time_format"
    return f"{remedy}, or give --max_dropped={min(1, round(share + 0.01, 2))}"


def check_labels_and_targets(db: duckdb.DuckDBPyConnection, spec: Spec, name: str) -> None:
    values.check_labels(_distinct(db, "label_number"), spec.events, name)
    if spec.targets is None:
        return
    behaviours = _distinct(db, "behaviour_kind")
    if absent := [kind for kind in spec.targets if kind.lower() not in behaviours]:
        raise DienError(
            f"{name}: `targets` has {absent[0]!r}, but no row's behaviour is that; "
            f"they are {listed(behaviours)}"
        )


def check_weights(db: duckdb.DuckDBPyConnection, name: str) -> None:
    """A click that was joined to its impression needs none, so this comes after the join."""
    if one(db, "SELECT true FROM raw WHERE dropped IS NULL AND target AND row_weight IS NULL"):
        raise DienError(f"{name}: a row to predict has no weight")


def _distinct(db: duckdb.DuckDBPyConnection, column: str) -> list[Any]:
    found = db.sql(f"""
        SELECT DISTINCT {column} FROM raw WHERE dropped IS NULL AND {column} IS NOT NULL
        ORDER BY ALL LIMIT 1000""")
    return [value for (value,) in found.fetchall()]
