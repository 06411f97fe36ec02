"""DuckDB, set up the same way for every use."""

from pathlib import Path
from typing import Any

import duckdb

_MEMORY = "1GB"


def connect(path: Path | str = ":memory:") -> duckdb.DuckDBPyConnection:
    settings: dict[str, Any] = {"memory_limit": _MEMORY, "autoinstall_known_extensions": False}
    db = duckdb.connect(path, config=settings)
    db.execute(
        "SET enable_progress_bar = false; SET threads = least(4, current_setting('threads'))"
    )
    return db


def scratch_folder(db: duckdb.DuckDBPyConnection) -> Path:
    """The folder of a database's file, which is removed with it."""
    return Path(one(db, "SELECT current_setting('temp_directory')")).parent


def one(db: duckdb.DuckDBPyConnection, query: str) -> Any:
    """The first value that a query gives, or None if it gives no row."""
    rows = db.sql(query).limit(1).fetchall()
    return rows[0][0] if rows else None
