"""What a kind of feature must say: how to read it, fit it, encode it and embed it."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, TypeAlias

import keras
import msgspec
import numpy as np
import pandas as pd
import tensorflow as tf
from numpy.typing import NDArray

from dien_tf.features import ids
from dien_tf.features.cells import MISSING_WORDS
from dien_tf.features.feature import Feature

if TYPE_CHECKING:
    import duckdb

Counts: TypeAlias = "duckdb.DuckDBPyRelation"
UNKNOWN = 0  # every feature's first embedding row
KINDS: dict[str, type["Kind"]] = {}


class Encoded(NamedTuple):
    """R values of one feature, as a model takes them."""

    ids: tf.Tensor  # [R, id_count] int32, rows of the feature's embedding
    numbers: tf.Tensor  # [R, number_count] float32

    @classmethod
    def of_ids(cls, ids: tf.Tensor) -> "Encoded":
        """One id for each value, and no numbers."""
        return cls(ids[:, None], tf.zeros([tf.size(ids), 0]))


class Options(msgspec.Struct, forbid_unknown_fields=True):
    """The keys that a spec may give beside `kind`."""


class Kind:
    """A fitted feature. To add a kind, subclass this, or `Text`, and give the class a `name`.

    A value passes through these stages:

    1. `read` turns a file's cell into one text or number, in SQL.
    2. `fit` learns from the training values. Its table is stored, and comes back as `fitted`.
    3. `tensor` and `clean` turn stored or Python values into a tensor.
    4. `encode` turns that into ids and numbers. Preparation, `predict`, the scorer and the export
       all run this one function, so it must be written in stock TensorFlow ops.
    5. `layer` makes one vector of the ids' embeddings and the numbers.

    Attributes:
        embedding_rows: How many ids there are. Row 0 is for what is unknown or missing.
        id_count: The ids of each value, at least one.
        number_count: The numbers of each value.
        shape: Of one value in a request.
    """

    name: ClassVar[str]
    dtype: ClassVar[tf.DType] = tf.float32
    options_type: ClassVar[type[Options]] = Options
    embedding_rows: int
    id_count = 1
    number_count = 0
    shape: tuple[int, ...] = ()

    def __init_subclass__(cls) -> None:
        if "name" in vars(cls):
            KINDS[cls.name] = cls

    def __init__(self, feature: Feature, fitted: pd.DataFrame) -> None:
        self.feature, self.fitted = feature, fitted

    @classmethod
    def resolved(cls, options: dict[str, Any]) -> dict[str, Any]:
        """The options with their defaults. It raises `msgspec.ValidationError` for bad ones."""
        return dict(msgspec.to_builtins(msgspec.convert(options, cls.options_type)))

    @classmethod
    def read(cls, feature: Feature, text: str) -> str:
        """SQL for the value in a cell. `text` is SQL for the cell's text, null if it is empty."""
        raise NotImplementedError

    @classmethod
    def fit(
        cls, feature: Feature, counts: Counts, min_count: int, earlier: "Kind | None"
    ) -> pd.DataFrame:
        """Learns what `encode` needs. By default that is nothing.

        Args:
            counts: Each distinct training `value`, with its number of `events`, and `support`, a
                count that does not depend on any label.
            min_count: The least support for a value to be learnt, unless the feature has its own.
            earlier: This feature in a run whose weights will be carried over.
        """
        return pd.DataFrame({"value": pd.Series(dtype="str")})

    def tensor(self, values: Iterable[Any]) -> tf.Tensor:
        """[R, *shape], from stored values or a caller's own. None and NaN are missing."""
        numbers = np.array([np.nan if _is_missing(value) else float(value) for value in values])
        if np.isinf(numbers).any():
            raise ValueError("it is infinite")
        return tf.constant(numbers, tf.float32)

    def clean(self, values: tf.Tensor) -> tf.Tensor:
        """Does for a request's values what `read` does for a file's."""
        return values

    def is_given(self, values: tf.Tensor) -> tf.Tensor:
        """[R], false where a value is missing."""
        return ~tf.math.is_nan(values)

    def encode(self, values: tf.Tensor) -> Encoded:
        raise NotImplementedError

    def layer(self, width: int) -> keras.layers.Layer | None:
        """Takes the embeddings [R, id_count * width] and the numbers to [R, width].

        None stands for the embedding as it is.
        """
        return AddNumbers(width) if self.number_count else None

    def rows_in(self, grown: "Kind") -> NDArray[np.integer]:
        """Where each embedding row is in a feature that was fitted with this one as `earlier`."""
        return np.arange(self.embedding_rows)

    @property
    def example(self) -> Any:
        """A value for a trial request."""
        return next(iter(self.fitted.get("value", [])), None)


class Text(Kind):
    """The base of kinds whose value is an id: a text that is read by the rules in `ids`."""

    dtype = tf.string

    @classmethod
    def read(cls, feature: Feature, text: str) -> str:
        return ids.in_sql(text, feature.name)

    def tensor(self, values: Iterable[Any]) -> tf.Tensor:
        # Nearly every id is plain text already, and a call for each would be most of the time.
        texts = [v if type(v) is str and v.isascii() else ids.as_text(v) for v in values]
        return tf.constant(texts, tf.string)

    def clean(self, values: tf.Tensor) -> tf.Tensor:
        return ids.cleaned(values)

    def is_given(self, values: tf.Tensor) -> tf.Tensor:
        return tf.not_equal(values, "")

    def counted_text(self, values: tf.Tensor) -> tf.Tensor:
        """What a counter that has this feature in its key counts each value as."""
        return values


class AddNumbers(keras.layers.Layer):
    """An embedding plus a learnt linear function of the numbers."""

    def __init__(self, width: int) -> None:
        super().__init__()
        # Embeddings start small, and larger terms would drown them.
        start = keras.initializers.VarianceScaling(scale=0.01)
        self.linear = keras.layers.Dense(width, use_bias=False, kernel_initializer=start)

    def call(self, embedding: tf.Tensor, numbers: tf.Tensor) -> tf.Tensor:
        return embedding + self.linear(numbers)


def _is_missing(value: Any) -> bool:
    if isinstance(value, str):
        return value.strip().lower() in ("", *MISSING_WORDS)
    return bool(pd.isna(value))
