"""Text to milliseconds since 1970, and back, in the connection's time zone."""

import re

import duckdb

from dien_tf.core.sql import literal
from dien_tf.errors import InvalidOption

# A number that may be a date, or a time with a zone's abbreviation.
_AMBIGUOUS = re.compile(r"(19|20)\d\d[01]\d[0-3]\d|.*\d (?!UTC|GMT)[A-Za-z]{3,5}")
# Seconds, milliseconds, microseconds or nanoseconds: from 1973 to 5138 their ranges do not overlap.
_MACROS = """
    CREATE OR REPLACE MACRO epoch_to_ms(n) AS try_cast(CASE WHEN abs(n) < 1e11 THEN n * 1000
        WHEN abs(n) < 1e14 THEN n WHEN abs(n) < 1e17 THEN n / 1e3 ELSE n / 1e6 END AS BIGINT);
    CREATE OR REPLACE MACRO iso_to_ms(text) AS CASE
        WHEN regexp_matches(text, '^\\d{4}') THEN epoch_ms(try_cast(text AS TIMESTAMPTZ)) END"""


def install(db: duckdb.DuckDBPyConnection, zone: str) -> None:
    try:
        db.execute(f"SET TimeZone = {literal(zone)}; SET Calendar = 'gregorian'")
    except duckdb.Error as error:
        raise InvalidOption(f"time_zone must be a name like Asia/Shanghai, not {zone!r}") from error
    db.execute(_MACROS)


def instant(db: duckdb.DuckDBPyConnection, name: str, text: str) -> int:
    """The time that an option gives."""
    query = "SELECT coalesce(epoch_to_ms(try_cast($1 AS DOUBLE)), iso_to_ms($1))"
    time = db.execute(query, [text]).fetchall()[0][0]
    if time is None or _AMBIGUOUS.fullmatch(text):
        raise InvalidOption(
            f"{name} must be an ISO date or time, such as 2024-01-31 or 2024-01-31T12:00+01:00, "
            f"or epoch seconds, not {text!r}"
        )
    return int(time)


def shown(db: duckdb.DuckDBPyConnection, time: int) -> str:
    return str(db.sql(f"SELECT to_timestamp({time} / 1000)::VARCHAR").fetchall()[0][0])
