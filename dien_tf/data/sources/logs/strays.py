"""Drops rows that are readable, but that would distort everything else."""

import duckdb
import numpy as np

from dien_tf.core.sql import literal, quoted
from dien_tf.features.cells import MISSING_WORDS

LATE = "dated long after all the others (give --end to keep them)"
EARLY = "dated decades before all the others (give --start to keep them)"
PLACEHOLDERS = {name: f"a placeholder such as NA for the {name}" for name in ("user", "item")}
_PLACEHOLDER_WORDS = (
    *MISSING_WORDS,
    "undefined",
    "unknown",
    "anonymous",
    "guest",
    "(not set)",
    "-1",
    "00000000-0000-0000-0000-000000000000",
    "-",
)
_PLACEHOLDER_TIMES_USUAL = 10
_PLACEHOLDER_SHARE = 0.01
_STRAY_SHARE, _STRAY_ROWS = 0.01, 5
_DAY_MS = 86_400_000
_LEAST_LATE_GAP, _TIMES_USUAL_GAP, _LEAST_EARLY_GAP = 7, 10, 7300  # days


def drop_placeholders(db: duckdb.DuckDBPyConnection) -> None:
    """NA can be an id. With far more rows than the other ids have, it stands for everyone."""
    spellings = {form(word) for word in _PLACEHOLDER_WORDS for form in (str, str.upper, str.title)}
    words = literal(sorted(spellings | {"NaN"}))
    for name, reason in PLACEHOLDERS.items():
        column = quoted(name)
        counts = db.sql(f"""
            SELECT {column}, count(*) FROM raw WHERE dropped IS NULL AND {column} IN {words}
            GROUP BY ALL""").fetchall()
        if not counts:
            continue
        rows, ids = db.sql(f"""
            SELECT count({column}), count(DISTINCT {column}) FROM raw
            WHERE dropped IS NULL AND {column} NOT IN {words}""").fetchall()[0]
        limit = max(_PLACEHOLDER_TIMES_USUAL * rows / max(ids, 1), _PLACEHOLDER_SHARE * rows)
        limit = min(limit, rows)
        for word in (word for word, count in counts if count > limit):
            _drop(db, f"{column} = {literal(word)}", reason)


def drop_stray_times(db: duckdb.DuckDBPyConnection, has_start: bool, has_end: bool) -> None:
    """A few rows from a wrong clock would otherwise become the held-out days."""
    found = db.sql(f"""
        SELECT floor(time / {_DAY_MS})::BIGINT AS day, count(*) AS rows FROM raw
        WHERE dropped IS NULL GROUP BY 1 ORDER BY 1""").fetchnumpy()
    days, before = found["day"], found["rows"].cumsum()[:-1]
    total = int(found["rows"].sum())
    few = min(max(_STRAY_ROWS, _STRAY_SHARE * total), total / 20)
    # Gap i is between days i and i + 1.
    gaps, near_start, near_end = np.diff(days), before <= few, total - before <= few
    usual_gap = gaps[~near_start & ~near_end].max(initial=1)
    late = near_end & (gaps > max(_LEAST_LATE_GAP, _TIMES_USUAL_GAP * usual_gap))
    early = near_start & (gaps > _LEAST_EARLY_GAP)
    if late.any() and not has_end:
        _drop(db, f"time >= {days[1:][late][0] * _DAY_MS}", LATE)
    if early.any() and not has_start:
        _drop(db, f"time < {days[1:][early][-1] * _DAY_MS}", EARLY)


def _drop(db: duckdb.DuckDBPyConnection, condition: str, reason: str) -> None:
    db.execute(f"UPDATE raw SET dropped = {literal(reason)} WHERE dropped IS NULL AND {condition}")
