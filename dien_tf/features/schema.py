"""All of a model's features, fitted, with the values that are stored for items and users."""

import functools
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import tensorflow as tf
from numpy.typing import NDArray

from dien_tf.core.batch import Tensors
from dien_tf.features.counters.counting import Counting
from dien_tf.features.feature import GROUPS, Feature
from dien_tf.features.kind import Encoded, Kind
from dien_tf.features.registry import kind_named

ITEMS, USERS = "items.parquet", "users.parquet"


class Schema:
    """The fitted features, in the order of their embeddings.

    Args:
        kinds: One for each feature.
        folder: Where `items` and `users` are.
        history_padding: An id that histories are padded with, and that is no item.
        counting: The counters, if the data have them. Such data also give times to the model.
    """

    def __init__(
        self,
        kinds: Iterable[Kind],
        folder: Path = Path(),
        history_padding: str | None = None,
        counting: Counting | None = None,
    ) -> None:
        ordered = sorted(kinds, key=lambda kind: GROUPS.index(kind.feature.group))
        self.kinds = {kind.feature.name: kind for kind in ordered}
        self.folder, self.history_padding, self.counting = folder, history_padding, counting

    @classmethod
    def read(
        cls,
        folder: Path,
        features: Iterable[Feature],
        history_padding: str | None = None,
        counting: Counting | None = None,
    ) -> "Schema":
        kinds = (
            kind_named(feature.kind)(feature, pd.read_parquet(folder / feature.file_name))
            for feature in features
        )
        return cls(kinds, folder, history_padding, counting)

    def group(self, name: str) -> list[Kind]:
        return [kind for kind in self.kinds.values() if kind.feature.group == name]

    @functools.cached_property
    def items(self) -> pd.DataFrame:
        """Every item's raw features, and `behaviours`, its popularity in training.

        Behaviours that have no item are listed by their other features.
        """
        return pd.read_parquet(self.folder / ITEMS)

    @functools.cached_property
    def users(self) -> pd.DataFrame | None:
        """`user` and the raw features that side tables give for each, if there are any."""
        is_needed = any(kind.feature.table_key == "user" for kind in self.kinds.values())
        return pd.read_parquet(self.folder / USERS) if is_needed else None

    def encode(self, raw: pd.DataFrame, group: str) -> Tensors:
        """A group of features from their stored values, as a batch holds it."""
        parts = [encode_column(kind, raw[kind.feature.name]) for kind in self.group(group)]
        return side_by_side(group, [Encoded(*map(tf.constant, part)) for part in parts])

    def spec(self, group: str) -> dict[str, tf.TensorSpec]:
        """The shapes of a group's tensors in a batch."""
        kinds = self.group(group)
        widths = {
            f"{group}/ids": (sum(kind.id_count for kind in kinds), tf.int32),
            f"{group}/numbers": (sum(kind.number_count for kind in kinds), tf.float32),
        }
        return {
            name: tf.TensorSpec([None, width], dtype)
            for name, (width, dtype) in widths.items()
            if width
        }


def fallback_column(name: str) -> str:
    """In `items`, a side table's value of a feature that requests must send."""
    return f"{name} in the table"


def encode_column(kind: Kind, raw: pd.Series) -> tuple[NDArray[np.int32], NDArray[Any]]:
    """The ids and numbers of stored values. Each distinct one is encoded once."""
    places, distinct = pd.factorize(raw, use_na_sentinel=False)
    ids, numbers = kind.encode(kind.tensor(distinct.tolist()))
    return ids.numpy()[places], numbers.numpy()[places]


def side_by_side(group: str, features: Sequence[Encoded]) -> Tensors:
    """Joins a group's features. A tensor with no columns is left out."""
    tensors = {}
    for name in Encoded._fields:
        parts = [getattr(feature, name) for feature in features]
        if parts := [part for part in parts if part.shape[1]]:
            tensors[f"{group}/{name}"] = tf.concat(parts, axis=1)
    return tensors
