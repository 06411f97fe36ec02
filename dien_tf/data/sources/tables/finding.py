"""Finds the files that a name, a pattern or a folder stands for."""

import glob
import urllib.parse
from pathlib import Path
from typing import NamedTuple

from dien_tf.errors import DienError

COMPRESSED = (".gz", ".zst", ".bz2")
PARQUET = (".parquet", ".pq")
JSON = (".json", ".jsonl", ".ndjson")
# A folder's rows are in the first of these kinds that it has. Hive's own files have no suffix.
_KINDS = (PARQUET, (".inter",), (".csv", ".tsv"), JSON, (".txt", ".dat"), ("",))
_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"


class Found(NamedTuple):
    paths: list[Path]
    others: list[Path]  # a folder's files of other kinds, which are not read


def find(patterns: str | list[str], base: Path, origin: str = "") -> Found:
    """`origin` says where to get files that are missing."""
    paths, others = [], []
    for pattern in [patterns] if isinstance(patterns, str) else patterns:
        spellings = (base / (pattern + suffix) for suffix in ("", *COMPRESSED))
        matches = [path for path in spellings if path.exists()][:1] or [
            base / match for match in sorted(glob.glob(pattern, root_dir=base, recursive=True))
        ]
        files = [path for path in matches if path.is_file()]
        if len(matches) > 1:
            files = [path for path in files if not _is_bookkeeping(path)]
        if not files:
            for folder in filter(Path.is_dir, matches):
                inside = _in_folder(folder)
                files += inside.paths
                others += inside.others
        if not files:
            raise DienError(f"there is no file {base / pattern}" + (origin and f"; {origin}"))
        paths += files
    # Spark writes an empty file for each part that has no rows.
    paths = [path for path in paths if path.stat().st_size] or paths
    every = set(paths)
    if twice := [p for p in paths if p.suffix in COMPRESSED and p.with_suffix("") in every]:
        raise DienError(
            f"{twice[0]} would be read twice, because it is there unpacked too; keep only one"
        )
    return Found(list(dict.fromkeys(paths)), others)


def suffix(path: Path) -> str:
    """The format's suffix, in lower case and whatever the compression."""
    name = Path(path.name.lower())
    return name.with_suffix("").suffix if name.suffix in COMPRESSED else name.suffix


def partition_values(path: Path) -> dict[str, str | None]:
    """Spark and Hive keep some columns in the folders' names, as in `label=1/part-0.parquet`."""
    pairs = (part.partition("=") for part in path.parent.parts if "=" in part)
    return {
        name: None if value == _HIVE_NULL else urllib.parse.unquote(value)
        for name, _, value in pairs
    }


def _is_bookkeeping(path: Path) -> bool:
    return path.name.startswith(".") or (path.name.startswith("_") and not path.suffix)


def _in_folder(folder: Path) -> Found:
    if (folder / "_delta_log").exists() or any(folder.glob("metadata/*.metadata.json")):
        raise DienError(
            f"{folder} is a Delta or Iceberg table, whose files also hold deleted rows; "
            "write its current rows to a plain Parquet folder"
        )
    files = [
        path
        for path in sorted(folder.rglob("*"))
        if path.is_file()
        and not any(part.startswith((".", "_")) for part in path.relative_to(folder).parts)
    ]
    for kind in _KINDS:
        if paths := [path for path in files if suffix(path) in kind]:
            return Found(paths, [path for path in files if suffix(path) not in kind])
    raise DienError(f"{folder} holds no Parquet, CSV or JSON Lines files")
