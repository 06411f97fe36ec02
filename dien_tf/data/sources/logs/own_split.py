"""Finds a split that the user has made, in a column or in the files' names."""

import os
import re
from pathlib import Path

import duckdb

from dien_tf.core.database import one
from dien_tf.data.sources.tables.table_file import TableFile
from dien_tf.errors import DienError

TRAIN, VALIDATION, TEST = range(3)
NAMES = {"train": TRAIN, "training": TRAIN, "test": TEST, "testing": TEST}
NAMES |= dict.fromkeys(["validation", "valid", "val", "dev", "validate", "eval"], VALIDATION)
_REPEATED_SHARE = 0.5  # of the held-out rows; fewer are a log's ordinary duplicates


def by_names(paths: list[Path]) -> dict[Path, int | None]:
    """Each file's split, if the parts of their paths that differ say train and test."""
    shared = len(Path(os.path.commonpath([path.absolute() for path in paths])).parts)
    named = {path: _split_in(" ".join(path.absolute().parts[shared:])) for path in paths}
    if not {TRAIN, TEST} <= set(named.values()):
        return dict.fromkeys(paths)
    if others := [path for path, split in named.items() if split is None]:
        raise DienError(
            f"{others[0]} lies among files for training and test, and its name says neither; "
            "move it away, or name the files with --dataset, --valid_files and --test_files"
        )
    return named


def _split_in(text: str) -> int | None:
    splits = {NAMES[word] for word in re.split(r"[^a-z]", text.lower()) if word in NAMES}
    return splits.pop() if len(splits) == 1 else None


def is_in_a_column(file: TableFile) -> bool:
    """A column `split` may also hold the arms of an experiment, such as test and control."""
    if (place := file.find("split")) is None:
        return False
    found = {text for (text,) in file.sample(f"lower({file.cells[place]})") if text}
    return "split" in file.table.columns or (bool(found) and found <= set(NAMES))


def check_apart(db: duckdb.DuckDBPyConnection) -> None:
    """Refuses held-out rows of `raw` that are training rows too."""
    share = one(
        db,
        f"""SELECT count_if(first = {TRAIN}) / count(*) FROM (
                SELECT min(given_split) AS first FROM raw WHERE dropped IS NULL AND target
                GROUP BY "user", item, time, label HAVING max(given_split) = {TEST})""",
    )
    if (share or 0) > _REPEATED_SHARE:
        raise DienError(
            f"{share:.0%} of the test rows are training rows too; "
            "the dataset must not hold the rows of the test files"
        )
