"""How much validation AUC each feature carries: what is lost when its values are shuffled."""

from collections.abc import Callable, Iterator

import numpy as np
import tensorflow as tf

from dien_tf import metrics
from dien_tf.core.batch import Batch, Tensors
from dien_tf.evaluation.scoring import SplitScorer
from dien_tf.features import Schema, times

HISTORY, TIMES = "history", "time"  # no feature may have these names
Columns = dict[str, slice]  # of some of a batch's tensors
_MOST_ROWS = 30_000


def by_shuffling(scorer: SplitScorer) -> dict[str, float]:
    """For each feature and counter, the history and the times, from the most important down.

    Shuffled times would be in no order, so they are hidden instead.
    """
    batches = list(_first_batches(scorer))
    labels = np.concatenate([batch.rows["label"] for batch in batches])
    random, schema, recipe = np.random.default_rng(0), scorer.model.schema, scorer.model.recipe

    def auc(change: Callable[[Batch], Batch]) -> float:
        logits = [scorer.logits(change(batch.without_labels())) for batch in batches]
        return metrics.auc(labels, np.concatenate(logits))

    def auc_without(columns: Columns) -> float:
        return auc(
            lambda batch: batch._replace(
                steps=_shuffled(batch.steps, columns, random),
                rows=_shuffled(batch.rows, columns, random),
            )
        )

    whole = auc(lambda batch: batch)
    lost = {HISTORY: whole - auc(lambda batch: _with_other_histories(batch, random))}
    parts = {name: _columns_of(name, schema) for name in schema.kinds}
    if schema.counting and recipe.counters:
        for name, columns in schema.counting.columns.items():
            parts[f"counter {name}"] = {"counters": columns}
    if schema.counting and recipe.times:
        lost[TIMES] = whole - auc(lambda batch: times.hidden(batch, of_steps=True, of_rows=True))
    lost |= {name: whole - auc_without(columns) for name, columns in parts.items()}
    return dict(sorted(lost.items(), key=lambda pair: -pair[1]))


def _first_batches(scorer: SplitScorer) -> Iterator[Batch]:
    """The first shards hold a random sample of the users."""
    rows = 0
    for batch in scorer.every_batch("validation"):
        yield batch
        rows += len(batch.lengths)
        if rows >= _MOST_ROWS:
            return


def _columns_of(name: str, schema: Schema) -> Columns:
    """Where a feature is in each tensor of its group."""
    own = schema.kinds[name]
    group = schema.group(own.feature.group)
    before = group[: group.index(own)]
    ids, numbers = sum(k.id_count for k in before), sum(k.number_count for k in before)
    return {
        f"{own.feature.group}/ids": slice(ids, ids + own.id_count),
        f"{own.feature.group}/numbers": slice(numbers, numbers + own.number_count),
    }


def _shuffled(tensors: Tensors, columns: Columns, random: np.random.Generator) -> Tensors:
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
