"""One embedding for each value that training saw often enough."""

import functools
from typing import Annotated

import msgspec
import numpy as np
import pandas as pd
import tensorflow as tf
from numpy.typing import NDArray

from dien_tf.errors import DienError
from dien_tf.features import ids
from dien_tf.features.feature import Feature
from dien_tf.features.kind import UNKNOWN, Counts, Encoded, Kind, Options, Text

MAX_VALUES = 20_000_000


class CategoricalOptions(Options):
    min_count: Annotated[int, msgspec.Meta(ge=1)] | None = None


class Categorical(Text):
    """Value i of the vocabulary has embedding row i + 1."""

    name = "categorical"
    options_type = CategoricalOptions

    def __init__(self, feature: Feature, fitted: pd.DataFrame) -> None:
        super().__init__(feature, fitted)
        self.values = fitted["value"]
        self.embedding_rows = len(fitted) + 1

    @classmethod
    def fit(
        cls, feature: Feature, counts: Counts, min_count: int, earlier: Kind | None
    ) -> pd.DataFrame:
        frequent = counts.filter(f"support >= {feature.options['min_count'] or min_count}")
        values = frequent.select("value").limit(MAX_VALUES + 1).to_arrow_table().to_pandas()
        return cls._vocabulary(feature, values["value"], earlier)

    @staticmethod
    def _vocabulary(feature: Feature, values: pd.Series, earlier: Kind | None) -> pd.DataFrame:
        if earlier:
            ids.check_leading_zeros(
                earlier.fitted["value"].astype("str"), values, feature.name, "the new data"
            )
            values = pd.concat([values, pd.Series(ids.respelled(earlier.fitted["value"]))])
        values = values.astype("str").drop_duplicates().sort_values(ignore_index=True)
        if len(values) > MAX_VALUES:
            raise DienError(
                f"{feature.name} has over {MAX_VALUES:,} distinct values, which is the limit; "
                'make it "hashed" in a spec file'
            )
        return values.to_frame("value")

    @functools.cached_property
    def table(self) -> tf.lookup.StaticHashTable:
        return ids.lookup_table(self.values)

    def encode(self, values: tf.Tensor) -> Encoded:
        return Encoded.of_ids(self.table.lookup(values))

    def rows_in(self, grown: Kind) -> NDArray[np.integer]:
        places = pd.Index(grown.fitted["value"]).get_indexer(ids.respelled(self.values))
        return np.append(UNKNOWN, places + 1)
