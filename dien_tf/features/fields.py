"""The fields of a data set, and how their raw values become embedding rows."""

import dataclasses
import functools
from collections.abc import Iterable
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import tensorflow as tf
from numpy.typing import NDArray

from dien_tf.core.database import quoted
from dien_tf.errors import DienError

UNKNOWN = 0
MAX_VALUES = 20_000_000


@dataclasses.dataclass(frozen=True)
class Field:
    """An item field describes behaviours and candidates; a context field describes targets."""

    name: str
    role: str = "item"  # or "context"
    kind: str = "categorical"  # or "numeric" or "hashed"
    buckets: int = 0  # of the other two kinds


ITEM_AND_CATEGORY = (Field("item"), Field("category"))


def names(fields: Iterable[Field], role: str) -> list[str]:
    return [field.name for field in fields if field.role == role]


class Vocabulary:
    """The values that a field often took in training. Value i has row i + 1; others are UNKNOWN."""

    def __init__(self, folder: Path, field: Field) -> None:
        self.path = folder / f"vocabulary-{field.name}.parquet"
        self.field = field

    def fit(
        self,
        db: duckdb.DuckDBPyConnection,
        table: str,
        min_count: int,
        earlier: "Vocabulary | None",
    ) -> None:
        """`earlier` belongs to a run whose weights will be carried over."""
        events = f"(SELECT *, {quoted(self.field.name)} AS _value FROM {table})"
        values = self._values(db, events, min_count)
        if earlier:
            values = self._grown(values, db.read_parquet(str(earlier.path)))
        values.order("value").write_parquet(str(self.path))
        if len(db.read_parquet(str(self.path))) > MAX_VALUES:
            raise DienError(
                f"{self.field.name} has over {MAX_VALUES:,} distinct values, which is the limit; "
                'make it "hashed" in a spec file'
            )

    def _values(
        self, db: duckdb.DuckDBPyConnection, events: str, min_count: int
    ) -> duckdb.DuckDBPyRelation:
        # Showings and behaviours are counted apart, and dropped non-clicks count too. Otherwise a
        # click would add to its item's count, and being known would give the label away.
        return db.sql(f"""
            SELECT _value AS value FROM {events} WHERE _value IS NOT NULL GROUP BY _value
            HAVING count_if(target OR label = 0) >= {min_count}
                OR count_if(in_history AND NOT is_copy) >= {min_count} OR {min_count} = 1""")

    def _grown(
        self, values: duckdb.DuckDBPyRelation, earlier: duckdb.DuckDBPyRelation
    ) -> duckdb.DuckDBPyRelation:
        return values.union(earlier).distinct()

    @functools.cached_property
    def values(self) -> pd.Index:
        return pd.Index(pd.read_parquet(self.path)["value"], dtype=object)

    @property
    def size(self) -> int:
        return len(self.values) + 1

    def encode(self, raw: pd.Series) -> NDArray[np.int32]:
        codes, distinct = pd.factorize(raw)
        rows = self._rows(pd.Index(distinct, dtype=object))
        return np.append(rows, UNKNOWN).astype(np.int32)[codes]  # a missing value's code is -1

    def _rows(self, distinct: pd.Index) -> NDArray[np.integer]:
        return self.values.get_indexer(distinct) + 1

    def rows_in(self, grown: "Vocabulary") -> NDArray[np.integer]:
        """Where each of these rows is in a vocabulary that was grown from this one."""
        return np.append(UNKNOWN, grown._rows(self.values))


class _Buckets(Vocabulary):
    """Its rows mean the same in every later run, so it does not grow."""

    def _grown(
        self, values: duckdb.DuckDBPyRelation, earlier: duckdb.DuckDBPyRelation
    ) -> duckdb.DuckDBPyRelation:
        return earlier

    def rows_in(self, grown: Vocabulary) -> NDArray[np.integer]:
        return np.arange(self.size)


class Quantiles(_Buckets):
    """Buckets that held equal shares of training. `values` are their lower edges, in float32."""

    def _values(
        self, db: duckdb.DuckDBPyConnection, events: str, min_count: int
    ) -> duckdb.DuckDBPyRelation:
        return db.sql(f"""
            SELECT min(value) AS value FROM (
                SELECT value, (sum(n) OVER (ORDER BY value) - n) / sum(n) OVER () AS below
                FROM (SELECT _value AS value, count(*) AS n FROM {events}
                      WHERE _value IS NOT NULL GROUP BY 1))
            GROUP BY floor(below * {self.field.buckets})""")

    def _rows(self, distinct: pd.Index) -> NDArray[np.integer]:
        return self.rows_of(tf.constant(distinct.to_numpy(np.float32))).numpy()

    def rows_of(self, numbers: tf.Tensor) -> tf.Tensor:
        """A value below the first edge joins the first bucket, and NaN is unknown."""
        edges = self.values.to_numpy(np.float32)
        rows = tf.raw_ops.Bucketize(input=numbers, boundaries=edges[1:].tolist()) + 1
        return tf.where(tf.math.is_nan(numbers), UNKNOWN, tf.minimum(rows, len(edges)))


class Hashed(_Buckets):
    """A fixed number of rows, shared among any number of values. It stores no value."""

    def _values(
        self, db: duckdb.DuckDBPyConnection, events: str, min_count: int
    ) -> duckdb.DuckDBPyRelation:
        return db.sql("SELECT '' AS value LIMIT 0")

    @property
    def size(self) -> int:
        return self.field.buckets + 1

    def _rows(self, distinct: pd.Index) -> NDArray[np.integer]:
        return self.rows_of(tf.constant(distinct.to_numpy(), tf.string)).numpy()

    def rows_of(self, texts: tf.Tensor) -> tf.Tensor:
        rows = tf.cast(tf.strings.to_hash_bucket_fast(texts, self.field.buckets), tf.int32) + 1
        return tf.where(tf.equal(texts, ""), UNKNOWN, rows)


def vocabularies(folder: Path, fields: Iterable[Field]) -> dict[str, Vocabulary]:
    kinds = {"categorical": Vocabulary, "numeric": Quantiles, "hashed": Hashed}
    return {field.name: kinds[field.kind](folder, field) for field in fields}
