"""CSV files of ids and scores."""

from collections.abc import Iterable
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.csv

from dien_tf.core import files

# Text that a spreadsheet would run as a formula gets an apostrophe in front, which `read` removes.
# A leading +, - or @ is common in real ids, and does harm only with a call or a reference after it.
_FORMULA = r"'*\s*(?:=|[-+@][\s\S]*[(|!])"


def write(path: Path, parts: Iterable[pd.DataFrame]) -> None:
    with files.atomic(path) as draft, draft.open("wb") as file:
        for index, part in enumerate(parts):
            if index == 0:
                file.write(_header(part))
            table = pa.Table.from_pandas(_escaped(part), preserve_index=False)
            pyarrow.csv.write_csv(table, file, pyarrow.csv.WriteOptions(include_header=False))


def _header(frame: pd.DataFrame) -> bytes:
    names = _escaped(pd.DataFrame([frame.columns], dtype="str"))
    return names.to_csv(header=False, index=False, lineterminator="\n").encode()


def _escaped(frame: pd.DataFrame) -> pd.DataFrame:
    frame = frame.copy()
    for name in frame.select_dtypes(exclude="number"):
        frame[name] = frame[name].mask(frame[name].str.match(_FORMULA, na=False), "'" + frame[name])
    return frame


def read(path: Path) -> pd.DataFrame:
    """`label`, `score` and `time` are numbers. Other columns are text, exactly as it was given."""
    frame = pd.read_csv(path, dtype=str, keep_default_na=False)
    for name in frame:
        frame[name] = frame[name].mask(frame[name].str.match("'" + _FORMULA), frame[name].str[1:])
    numbers = {"label": "int64", "score": "float32", "time": "int64"}
    return frame.astype({name: kind for name, kind in numbers.items() if name in frame})
