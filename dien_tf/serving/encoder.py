"""Raw values to a batch, in stock ops. The Python scorer and the export both run this."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
import tensorflow as tf

from dien_tf.core.batch import Batch
from dien_tf.core.ranges import Ranges
from dien_tf.data.store.manifest import Prepared
from dien_tf.features.fields import UNKNOWN, Hashed, Quantiles

Values = Mapping[str, tf.Tensor]  # by field: text, or float32 for a numeric one


def is_given(values: tf.Tensor) -> tf.Tensor:
    return tf.not_equal(values, "") if values.dtype == tf.string else ~tf.math.is_nan(values)


class Encoder(tf.Module):
    def __init__(self, data: Prepared, max_history: int) -> None:
        super().__init__()
        self.max_history, self._padding = max_history, data.manifest.history_padding
        self.item_fields = tuple(data.manifest.item_fields)
        self.context_fields = tuple(data.manifest.context_fields)
        # Functions, so that a SavedModel does not try to store the Python objects behind them.
        self._vocabulary = lambda name: data.vocabularies[name]
        self._tables = {
            field.name: _table(data.vocabularies[field.name].values)
            for field in data.manifest.fields
            if field.kind == "categorical" and field.name != "item"
        }
        items = data.items.dropna(subset="item")
        self._catalogue = _table(items["item"])
        rows = np.pad(data.encode(items, list(self.item_fields)), [(1, 0), (0, 0)])
        self._item_rows = tf.constant(rows)

    def dtype(self, field: str) -> tf.DType:
        return tf.float32 if isinstance(self._vocabulary(field), Quantiles) else tf.string

    def padded(self, history: Values, candidates: Values, context: Values) -> Batch:
        """Histories [B, T], candidates [B, N] and context [B]."""
        rows, count = tf.unstack(tf.shape(candidates["item"]))
        steps = tf.shape(history["item"])[1]
        for group, shape in (
            (history, [rows, steps]),
            (candidates, [rows, count]),
            (context, [rows]),
        ):
            for name, values in group.items():
                tf.debugging.assert_equal(tf.shape(values), shape, f"the shape of a {name} input")
        flat = tf.nest.map_structure(lambda values: tf.reshape(values, [-1]), [history, candidates])
        owners = tf.range(rows * count) // tf.maximum(count, 1)
        contexts = tf.gather(self.context(context, rows), owners)
        return self.ragged(flat[0], tf.fill([rows], steps), flat[1], owners, contexts)

    def ragged(
        self,
        history: Values,
        lengths: tf.Tensor,
        candidates: Values,
        owners: tf.Tensor,
        context: tf.Tensor,
    ) -> Batch:
        """Histories of `lengths` laid end to end. Candidate i reads history `owners[i]`."""
        real = tf.reduce_any([is_given(values) for values in history.values()], axis=0)
        if self._padding:
            real &= tf.not_equal(history["item"], self._padding)
        before = tf.cumsum(tf.pad(tf.cast(real, tf.int32), [[1, 0]]))
        ends = tf.gather(before, tf.cumsum(lengths))
        kept = tf.minimum(
            ends - tf.gather(before, tf.cumsum(lengths, exclusive=True)), self.max_history
        )
        places = tf.gather(tf.where(real)[:, 0], Ranges(ends - kept, kept).rows)
        return Batch(
            behaviours=self._items({name: tf.gather(v, places) for name, v in history.items()}),
            history_lengths=kept,
            candidates=self._items(candidates),
            context=context,
            candidate_starts=tf.gather(tf.cumsum(kept, exclusive=True), owners),
            candidate_lengths=tf.gather(kept, owners),
        )

    def context(self, context: Values, rows: tf.Tensor) -> tf.Tensor:
        """[rows, context fields]. A field that is not given is unknown."""
        columns = [
            self._rows(name, context[name]) if name in context else tf.fill([rows], UNKNOWN)
            for name in self.context_fields
        ]
        return tf.stack(columns, axis=1) if columns else tf.zeros([rows, 0], tf.int32)

    def _items(self, given: Values) -> tf.Tensor:
        """An attribute that is given wins over the stored one."""
        stored = tf.gather(self._item_rows, self._catalogue.lookup(given["item"]))
        hashed = isinstance(self._vocabulary("item"), Hashed)
        own = {name: values for name, values in given.items() if name != "item" or hashed}
        if not own:
            return stored
        columns = [
            tf.where(is_given(own[name]), self._rows(name, own[name]), column)
            if name in own
            else column
            for name, column in zip(self.item_fields, tf.unstack(stored, axis=1), strict=True)
        ]
        return tf.stack(columns, axis=1)

    def _rows(self, field: str, values: tf.Tensor) -> tf.Tensor:
        if field in self._tables:
            return self._tables[field].lookup(values)
        vocabulary = self._vocabulary(field)
        assert isinstance(vocabulary, Hashed | Quantiles)
        return vocabulary.rows_of(values)


def _table(values: pd.Index | pd.Series) -> tf.lookup.StaticHashTable:
    """Value i to i + 1, and any other to 0. A table cannot be empty, so it also holds ""."""
    rows = pd.Series(np.arange(len(values) + 1, dtype=np.int32), ["", *values])
    # Format version 1 kept some ids as 7.0 or True, which files are now read as 7 and true.
    respelled = rows.set_axis(
        rows.index.str.replace(r"^(-?\d+)\.0*$", r"\1", regex=True).map(
            lambda text: text.lower() if text in ("True", "TRUE", "False", "FALSE") else text
        )
    )
    rows = pd.concat([rows, respelled])
    rows = rows[~rows.index.duplicated()]
    keys = tf.constant(rows.index.to_numpy(object), tf.string)
    return tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(keys, rows), UNKNOWN)
