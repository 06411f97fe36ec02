"""LightGBM on the rows and the counters of a prepared data set."""

import lightgbm
import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

from dien_tf.core.batch import Batch
from dien_tf.data.input.pieces import Pieces
from dien_tf.data.input.reader import Reader
from dien_tf.data.input.schedule import Schedule
from dien_tf.data.store.manifest import Prepared
from dien_tf.features.counters import scaling

_PARAMETERS = {
    "objective": "binary",
    "metric": "auc",
    "num_leaves": 63,
    "learning_rate": 0.05,
    "min_data_in_leaf": 100,
    "feature_fraction": 0.7,
    "max_bin": 127,
    "verbose": -1,
}
_MOST_TREES, _PATIENCE = 2000, 50
_MOST_CATEGORIES = 100  # a tree that splits on a field with more ids learns them by heart
_HOUR_MS = 3_600_000


def test_scores(data: Prepared, seed: int) -> tuple[float, NDArray[np.float64]]:
    """The validation AUC, and the scores of the test rows in the order of predictions.csv."""
    kinds = [*data.schema.group("item"), *data.schema.group("context")]
    sizes = [kind.embedding_rows for kind in kinds for _ in range(kind.id_count)]
    id_columns = np.flatnonzero(np.array(sizes) <= _MOST_CATEGORIES)
    train, validation, test = (
        _table(data, split, id_columns) for split in ("train", "validation", "test")
    )
    trained = lightgbm.Dataset(*train, categorical_feature=list(range(len(id_columns))))
    booster = lightgbm.train(
        _PARAMETERS | {"seed": seed},
        trained,
        _MOST_TREES,
        valid_sets=[trained.create_valid(*validation)],
        callbacks=[lightgbm.early_stopping(_PATIENCE, verbose=False)],
    )
    return booster.best_score["valid_0"]["auc"], booster.predict(test[0])


def _table(
    data: Prepared, split: str, id_columns: NDArray[np.intp]
) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    """The inputs and the labels. Like our model, it gets every stored draw of the negatives."""
    shards = [shard for shard in data.manifest.shards if shard.split == split]
    draws = 1 + max(shard.draw for shard in shards)
    plan = Schedule(shards, Pieces(8192, share_prefixes=True), 8192, epochs=draws)
    inputs, labels = [], []
    for batch in Reader(data, plan, max_history=1).batches():
        inputs.append(_inputs(data, batch, id_columns))
        labels.append(batch.rows["label"].numpy())
    return np.concatenate(inputs), np.concatenate(labels)


def _inputs(data: Prepared, batch: Batch, id_columns: NDArray[np.intp]) -> NDArray[np.float32]:
    rows = batch.rows
    ids = tf.concat([rows["item/ids"], rows["context/ids"]], axis=1).numpy()[:, id_columns]
    numbers = [rows[name] for name in ("item/numbers", "context/numbers") if name in rows]
    counters = scaling.standardised(data.schema.counting, rows["counters"])
    hours = rows["request_time"].numpy() / _HOUR_MS
    return np.column_stack([ids, *numbers, counters, hours % 24, hours // 24 % 7]).astype("float32")
