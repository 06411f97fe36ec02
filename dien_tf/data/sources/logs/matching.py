"""Checks that two files spell their ids alike."""

import duckdb

from dien_tf.data.sources.specs import Table
from dien_tf.errors import DienError


def share_found(
    db: duckdb.DuckDBPyConnection, ours: str, theirs: str, key: str, label: str, table: Table
) -> float:
    """The share of the log's distinct keys that another file has. It raises if they are misspelt.

    Args:
        ours: A query for the log's keys.
        theirs: A query for the other file's.
        key: What the keys are, such as "item".
        label: The other file's name.
        table: How it was read.
    """
    db.execute(f"""
        CREATE OR REPLACE TABLE keys AS
        FROM (SELECT DISTINCT id::VARCHAR AS ours FROM ({ours}) t(id) WHERE id IS NOT NULL)
        FULL JOIN (SELECT DISTINCT id::VARCHAR AS theirs FROM ({theirs}) t(id)) ON ours = theirs""")
    near_misses = db.sql("""
        SELECT a.ours, b.theirs FROM keys a JOIN keys b ON ltrim(a.ours, '0') = ltrim(b.theirs, '0')
        WHERE a.theirs IS NULL AND b.ours IS NULL ORDER BY ALL LIMIT 1""").fetchall()
    if near_misses:
        raise DienError(
            f"the log has the {key} {near_misses[0][0]!r}, and {label} has {near_misses[0][1]!r}; "
            "one of them has lost its leading zeros, so export it again with the ids as text"
        )
    found, total, example = db.sql(
        "SELECT count(theirs), count(*), min(ours) FROM keys WHERE ours IS NOT NULL"
    ).fetchall()[0]
    if total and not found:
        raise DienError(
            f"{label} has none of the log's {key} values, such as {example!r}; "
            f"name the column that holds them with {table.column_advice(key, 'NAME')}"
        )
    return float(found / max(total, 1))
