"""Joins a click that was logged as a row of its own to the row of its impression.

Such a pair looks just like an item that was passed over, shown again and then clicked. No single
pair tells the two apart, so the log as a whole decides. See docs/logs.md.
"""

import logging
import math

import duckdb

from dien_tf.core.sql import quoted

# The ends of the ranges of delay that are judged one by one. The last is the longest ever joined.
_DELAYS_MS = (0, 3_000, 15_000, 60_000, 300_000, 1_800_000)
_TIMES_CHANCE = 5  # how far the odds of a delay must exceed chance
_MIN_SHARE = 0.05  # of all clicks; fewer may be a habit of the users, and not of the tracker
_MIN_CLICKS = 20  # in a tiny log, chance alone gives any odds
_TAKES_PART = "dropped IS NULL AND target"
_log = logging.getLogger(__name__)

DelayCounts = dict[float, int]  # rows, by the end of their delay's range; infinity for the others


def join(db: duckdb.DuckDBPyConnection, values: list[str], always: bool) -> int:
    """Rewrites the table `raw`, and returns how many clicks were joined.

    `values` are its columns of user, item and other fields. Unless `always` is set, only the
    delays that chance does not explain are joined.
    """
    _find_repeats(db, values)
    longest_delay = _DELAYS_MS[-1] if always else _longest_unexplained_delay(db)
    if longest_delay is None:
        return 0
    db.execute(f"""
        CREATE TABLE joined AS
        SELECT id AS click, earlier.id AS impression FROM repeats
        WHERE label = 1 AND earlier.delay <= {longest_delay}""")
    _rewrite(db, values)
    return len(db.table("joined"))


def _find_repeats(db: duckdb.DuckDBPyConnection, values: list[str]) -> None:
    """Creates `repeats`: the rows whose user met their item more than once, which most never do.

    Each has the `earlier` and the `later` non-click that is nearest to it.
    """
    # At one instant a non-click comes before a click. The values keep file order out of it.
    earlier = _nearest_non_click(f"time, label, {quoted(*values)}")
    later = _nearest_non_click("time DESC, label DESC")
    db.execute(f"""
        CREATE TABLE repeats AS
        SELECT rowid AS id, label, {earlier} AS earlier, {later} AS later
        FROM raw WHERE {_TAKES_PART} AND hash("user", item) IN (
            SELECT hash("user", item) FROM raw WHERE {_TAKES_PART}
            GROUP BY ALL HAVING count(*) > 1)""")


def _nearest_non_click(order: str) -> str:
    """SQL for the `id` and `delay` of the user's last non-click of the item before each row.

    One of the same request comes first, and counts as no delay. One of another never counts.
    """

    def last(condition: str, group: str) -> str:
        return f"""
            lag(CASE WHEN label = 0 AND {condition} THEN {{id: rowid, time: time}} END IGNORE NULLS)
            OVER (PARTITION BY {group} ORDER BY {order})"""

    of_request = last("request IS NOT NULL", '"user", item, request')
    of_no_request = last("request IS NULL", '"user", item')
    of_any_request = last("true", '"user", item')
    by_time = f"if(request IS NULL, {of_any_request}, {of_no_request})"
    return f"""if({of_request} IS NOT NULL,
        {{id: ({of_request}).id, delay: 0}},
        {{id: ({by_time}).id, delay: abs(time - ({by_time}).time)}})"""


def _longest_unexplained_delay(db: duckdb.DuckDBPyConnection) -> int | None:
    """None if the log seems to have one row for each impression.

    Items that are merely shown again put a non-click before other non-clicks too, and after clicks
    as well as before them. The higher of those two rates is taken as chance.
    """
    clicks = _count_delays(db, label=1, neighbour="earlier")
    by_chance = [
        _count_delays(db, label=0, neighbour="earlier"),
        _count_delays(db, label=1, neighbour="later"),
    ]
    unexplained = [
        delay
        for delay in _DELAYS_MS
        if clicks[delay] > 0
        and _odds(clicks, delay) > _TIMES_CHANCE * max(_odds(other, delay) for other in by_chance)
    ]
    if not unexplained:
        return None
    suspects = sum(clicks[delay] for delay in unexplained)
    if suspects < max(_MIN_CLICKS, _MIN_SHARE * sum(clicks.values())):
        _log.warning(
            "%d clicks look like second rows of their impressions, too few to be sure; "
            "give --join_clicks if they are",
            suspects,
        )
        return None
    return max(unexplained)


def _count_delays(db: duckdb.DuckDBPyConnection, label: int, neighbour: str) -> DelayCounts:
    ranges = " ".join(f"WHEN {neighbour}.delay <= {end} THEN {end}" for end in _DELAYS_MS)
    found = db.sql(f"""
        SELECT CASE {ranges} END, count(*) FROM repeats
        WHERE label = {label} AND {neighbour}.delay <= {_DELAYS_MS[-1]} GROUP BY ALL""").fetchall()
    counts: DelayCounts = dict.fromkeys(_DELAYS_MS, 0) | dict(found)
    rows = len(db.sql(f"FROM raw WHERE {_TAKES_PART} AND label = {label}"))
    return counts | {math.inf: rows - sum(counts.values())}


def _odds(counts: DelayCounts, delay: int) -> float:
    """Of this range of delay against a longer one or none. The ones temper small counts."""
    longer = sum(count for end, count in counts.items() if end > delay)
    return (counts[delay] + 1) / (longer + 1)


def _rewrite(db: duckdb.DuckDBPyConnection, values: list[str]) -> None:
    """The impression becomes the positive to predict, and the click only enters histories.

    Each keeps its own time, so that no history holds a click before it happened.
    """
    # A tracker often leaves out of the click's row what the impression's row has already said.
    filled = ", ".join(
        f"coalesce(raw.{name}, shown.{name}) AS {name}" for name in map(quoted, values)
    )
    db.execute(f"""
        CREATE OR REPLACE TABLE raw AS
        SELECT raw.* REPLACE (
            {filled},
            if(clicked.impression IS NULL, raw.label, 1) AS label,
            raw.in_history AND clicked.impression IS NULL AS in_history,
            raw.target AND joined.click IS NULL AS target),
            if(clicked.impression IS NULL, shown.time, raw.time) AS _shown_time
        FROM raw
        LEFT JOIN (SELECT DISTINCT impression FROM joined) clicked ON raw.rowid = clicked.impression
        LEFT JOIN joined ON raw.rowid = joined.click
        LEFT JOIN raw shown ON shown.rowid = joined.impression
        ORDER BY raw.rowid""")
