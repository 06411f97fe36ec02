"""A NumPy array as one more column of a table."""

from pathlib import Path

import duckdb
import numpy as np
import pyarrow as pa

from dien_tf.errors import DienError


def beside(
    db: duckdb.DuckDBPyConnection, rows: duckdb.DuckDBPyRelation, path: Path
) -> duckdb.DuckDBPyRelation:
    """The rows with a last column, in which row i has row i of the array."""
    try:
        array = np.load(path, mmap_mode="r", allow_pickle=False)
        if array.ndim != 2:
            raise ValueError(f"its shape is {array.shape}")
        numbers = np.asarray(array, np.float32).ravel()
    except (ValueError, EOFError, AttributeError) as error:
        raise DienError(f"{path} must be a .npy file with a matrix of numbers ({error})") from error
    if len(array) != len(rows):
        raise DienError(f"{path} has {len(array):,} rows, and its table has {len(rows):,}")
    name = f"array{len(rows.columns)}"
    db.execute(f"DROP TABLE IF EXISTS {name}")
    vectors = pa.FixedSizeListArray.from_arrays(numbers, array.shape[1])
    db.from_arrow(pa.table({name: vectors})).create(name)
    rows.create_view(f"before_{name}")
    return db.sql(f"FROM before_{name} POSITIONAL JOIN {name}")
