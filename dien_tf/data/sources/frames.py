"""DataFrames and dicts, stored in the cache so that they are read as any other input is."""

import collections
import hashlib
import json
import os
from collections.abc import Hashable, Mapping
from pathlib import Path
from typing import Any

import filelock
import numpy as np
import pandas as pd

from dien_tf.core import files, full_disk
from dien_tf.errors import DienError

CacheDir = str | os.PathLike[str] | None


def stored(frame: pd.DataFrame, cache_dir: CacheDir) -> Path:
    return _cached(as_parquet(frame), "DataFrame.parquet", cache_dir)


def stored_spec(spec: Mapping[str, Any], cache_dir: CacheDir) -> Path:
    """Any of the spec's files may be a DataFrame."""

    def plain(value: object) -> object:
        if isinstance(value, pd.DataFrame):
            return str(stored(value, cache_dir).resolve())
        return dict(value) if isinstance(value, Mapping) else str(value)

    return _cached(json.dumps(spec, default=plain).encode(), "dict.spec", cache_dir)


def as_parquet(frame: pd.DataFrame) -> bytes:
    levels = [name for name in frame.index.names if name and name not in frame.columns]
    _check_distinct([*levels, *frame.columns])
    frame = frame.reset_index(levels).reset_index(drop=True).rename(columns=str)
    # Parquet wants one type in a column, and every value will be read as text anyway.
    for name in frame.select_dtypes(include="object", exclude="str"):
        frame[name] = frame[name].map(_as_text, na_action="ignore").astype("str")
    return bytes(frame.to_parquet(index=False))


def _as_text(value: object) -> str:
    if isinstance(value, list | tuple | np.ndarray):
        return json.dumps([None if _is_missing(entry) else _as_text(entry) for entry in value])
    return value.decode() if isinstance(value, bytes) else str(value)


def _is_missing(value: object) -> bool:
    return pd.api.types.is_scalar(value) and bool(pd.isna(value))


def _cached(content: bytes, name: str, cache_dir: CacheDir) -> Path:
    digest = hashlib.sha256(content).hexdigest()[:16]
    folder = files.local_cache(str(cache_dir or "")) / "frames" / digest
    with full_disk.explained(folder.parent):
        folder.mkdir(parents=True, exist_ok=True)
        with filelock.FileLock(folder / ".lock"):
            if not (folder / name).exists():
                with files.atomic(folder / name) as draft:
                    draft.write_bytes(content)
    return folder / name


def _check_distinct(names: list[Hashable]) -> None:
    """Names are stored as text, so 1 and "1" are the same."""
    counts = collections.Counter(map(str, names))
    if repeated := [name for name, count in counts.items() if count > 1]:
        raise DienError(
            f"the DataFrame has more than one column called {repeated[0]!r}; drop or rename one"
        )
