"""A DataFrame of events, stored in the cache so that it is read as any other event file is."""

import collections
import hashlib
import os
from collections.abc import Hashable
from pathlib import Path

import filelock
import pandas as pd

from dien_tf import files
from dien_tf.data import full_disk
from dien_tf.errors import DienError


def stored(frame: pd.DataFrame, cache_dir: str | os.PathLike[str] | None) -> Path:
    levels = [name for name in frame.index.names if name and name not in frame.columns]
    _check_distinct([*levels, *frame.columns])
    frame = frame.reset_index(levels).reset_index(drop=True).rename(columns=str)
    mixed = frame.select_dtypes(include="object", exclude="str").columns
    frame = frame.astype(dict.fromkeys(mixed, "str"))
    digest = hashlib.sha256(repr(frame.dtypes.to_dict()).encode())
    digest.update(pd.util.hash_pandas_object(frame).to_numpy().data)
    folder = files.local_cache(str(cache_dir or "")) / "frames" / digest.hexdigest()[:16]
    path = folder / "DataFrame.parquet"
    with full_disk.explained(folder.parent):
        folder.mkdir(parents=True, exist_ok=True)
        with filelock.FileLock(folder / ".lock"):
            if not path.exists():
                with files.atomic(path) as draft:
                    frame.to_parquet(draft, index=False)
    return path


def _check_distinct(names: list[Hashable]) -> None:
    """Names are stored as text, so 1 and "1" are the same."""
    counts = collections.Counter(map(str, names))
    if repeated := [name for name, count in counts.items() if count > 1]:
        raise DienError(
            f"the DataFrame has more than one column called {repeated[0]!r}; drop or rename one"
        )
