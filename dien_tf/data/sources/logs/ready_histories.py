"""Rows that bring their own histories, as DeepCTR and FuxiCTR take them."""

from typing import NamedTuple

import duckdb

from dien_tf.core.database import one
from dien_tf.core.sql import literal, quoted
from dien_tf.data.sources.logs.layout import Layout
from dien_tf.data.sources.specs import Table
from dien_tf.data.sources.tables import values
from dien_tf.errors import DienError
from dien_tf.features.feature import names

COLUMNS = ("history_place", "since", "cutoff", "is_copy")  # that it adds for `events`
_STRIDE = 2**24  # more steps than a row can hold
_PADDINGS = ("-1", "0")


class Expanded(NamedTuple):
    steps: int
    padding: str | None  # the id that was left out of the histories


def expand(db: duckdb.DuckDBPyConnection, layout: Layout, table: Table, name: str) -> Expanded:
    """Gives `raw` a row for each step of each user's distinct histories, laid end to end.

    An item feature that has no list of its own takes the value which the item has as a candidate.
    """
    listed = layout.histories
    others = [each for each in names(layout.features, "item") if each not in listed]
    if unlisted := [each for each in names(layout.features, "behaviour") if each not in listed]:
        raise DienError(
            f"{name}: the rows bring their own histories, so the behaviour field "
            f"{unlisted[0]} needs a list too, in a column history_{unlisted[0]}"
        )
    _check(db, listed, table, name)
    padding = next((id_ for id_ in _PADDINGS if _is_only_in_histories(db, id_)), None)

    lists = quoted(*(f"history_{field}" for field in listed))
    steps = ", ".join(f"unnest({quoted(f'history_{f}')}) AS {quoted(f)}" for f in listed)
    attributes = "".join(f", min({quoted(field)}) AS {quoted(field)}" for field in others)
    # A step takes the time and split of the first row that reads it, so it is fitted on with it.
    db.execute(f"""
        CREATE TABLE histories AS
        SELECT "user", {lists}, min(time) AS time, min(given_split) AS given_split,
               {_STRIDE} * row_number() OVER (
                   PARTITION BY "user" ORDER BY min(time), {lists}) AS since
        FROM raw WHERE dropped IS NULL GROUP BY "user", {lists};

        CREATE TABLE steps AS
        SELECT *,
               row_number() OVER (PARTITION BY "user", item ORDER BY history_place) > 1 AS is_copy
        FROM (SELECT "user", time, given_split, since, since AS cutoff, {steps},
                     since + generate_subscripts(history_item, 1) AS history_place,
                     1::TINYINT AS label, false AS target, true AS in_history
              FROM histories)
        LEFT JOIN (SELECT item {attributes} FROM raw WHERE dropped IS NULL GROUP BY item)
            USING (item)
        WHERE item IS NOT NULL AND item IS DISTINCT FROM {literal(padding)};

        CREATE OR REPLACE TABLE raw AS
        (SELECT raw.* EXCLUDE ({lists}) REPLACE (false AS in_history),
                since, since + {_STRIDE} AS cutoff, since AS history_place, false AS is_copy
         FROM raw JOIN histories USING ("user", {lists})
         WHERE dropped IS NULL ORDER BY raw.rowid)
        UNION ALL BY NAME FROM steps""")
    return Expanded(len(db.table("steps")), padding)


def _is_only_in_histories(db: duckdb.DuckDBPyConnection, item: str) -> bool:
    is_step = one(db, f"SELECT true FROM raw WHERE list_contains(history_item, {literal(item)})")
    return bool(is_step) and not one(db, f"SELECT true FROM raw WHERE item = {literal(item)}")


def _check(db: duckdb.DuckDBPyConnection, listed: list[str], table: Table, name: str) -> None:
    if not table.separator:
        suspects = db.sql(f"""
            SELECT DISTINCT history_item[1] AS entry FROM raw
            WHERE regexp_matches(entry, {literal(values.OTHER_SEPARATORS)})
            LIMIT 1000""").fetchall()
        items = db.sql("SELECT DISTINCT item FROM raw").fetchall() if suspects else []
        values.check_separator(
            (entry for (entry,) in suspects), {item for (item,) in items}, table, name
        )
    for field in listed[1:]:
        differing = f"len({quoted(f'history_{field}')}) != len(history_item) AND dropped IS NULL"
        if user := one(db, f'SELECT "user" FROM raw WHERE {differing}'):
            raise DienError(
                f"{name}: in a row of user {user!r}, the histories of item and {field} differ in "
                f"length; correct it, or give {table.column_advice(f'history_{field}', '')}"
            )
