"""How much validation AUC each feature carries: what is lost when its values are shuffled."""

from collections.abc import Callable, Iterator

import numpy as np
import tensorflow as tf

from dien_tf import metrics
from dien_tf.core.batch import Batch, Tensors
from dien_tf.evaluation.scoring import SplitScorer
from dien_tf.features import Schema

HISTORY = "history"  # no feature may have this name
_MOST_ROWS = 30_000


def by_shuffling(scorer: SplitScorer) -> dict[str, float]:
    """For each feature, and for the history as a whole, from the most important to the least."""
    batches = list(_first_batches(scorer))
    labels = np.concatenate([batch.rows["label"] for batch in batches])
    random, schema = np.random.default_rng(0), scorer.model.schema

    def auc(change: Callable[[Batch], Batch]) -> float:
        logits = [scorer.logits(change(batch.without_labels())) for batch in batches]
        return metrics.auc(labels, np.concatenate(logits))

    def auc_without(name: str) -> float:
        if name == HISTORY:
            return auc(lambda batch: _with_other_histories(batch, random))
        columns = _columns_of(name, schema)
        return auc(
            lambda batch: batch._replace(
                steps=_shuffled(batch.steps, columns, random),
                rows=_shuffled(batch.rows, columns, random),
            )
        )

    whole = auc(lambda batch: batch)
    lost = {name: whole - auc_without(name) for name in (HISTORY, *schema.kinds)}
    return dict(sorted(lost.items(), key=lambda pair: -pair[1]))


def _first_batches(scorer: SplitScorer) -> Iterator[Batch]:
    """The first shards hold a random sample of the users."""
    rows = 0
    for batch in scorer.every_batch("validation"):
        yield batch
        rows += len(batch.lengths)
        if rows >= _MOST_ROWS:
            return


def _columns_of(name: str, schema: Schema) -> dict[str, slice]:
    """Where a feature is in each tensor of its group."""
    own = schema.kinds[name]
    group = schema.group(own.feature.group)
    before = group[: group.index(own)]
    ids, numbers = sum(k.id_count for k in before), sum(k.number_count for k in before)
    return {
        f"{own.feature.group}/ids": slice(ids, ids + own.id_count),
        f"{own.feature.group}/numbers": slice(numbers, numbers + own.number_count),
    }


def _shuffled(tensors: Tensors, columns: dict[str, slice], random: np.random.Generator) -> Tensors:
    order = random.permutation(len(tensors["item/ids"]))
    changed = dict(tensors)
    for name in columns.keys() & tensors.keys():
        values = tensors[name].numpy()
        values[:, columns[name]] = values[order, columns[name]]
        changed[name] = tf.constant(values)
    return changed


def _with_other_histories(batch: Batch, random: np.random.Generator) -> Batch:
    order = random.permutation(len(batch.lengths))
    return batch._replace(
        starts=tf.gather(batch.starts, order), lengths=tf.gather(batch.lengths, order)
    )
