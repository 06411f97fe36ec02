"""Takes from training histories what a model in use will often lack: known ids, and times."""

import dataclasses

import tensorflow as tf

from dien_tf.config import Recipe
from dien_tf.core.batch import Batch, Tensors
from dien_tf.core.ranges import Ranges
from dien_tf.data.input.sampling import RANDOM_LIMIT, random_bits
from dien_tf.data.store.manifest import Prepared
from dien_tf.features import Schema, times
from dien_tf.features.kind import UNKNOWN

# A caller who updates no counters often sends no times either.
_NO_TIMES_IF_FRESH, _NO_TIMES_IF_STALE = 0.02, 0.5
_STREAMS = {"times": 2, "item": 3, "context": 4}  # each has random bits of its own
_HIGHEST_RATE = 0.98  # the ids that do last still get some training


@dataclasses.dataclass
class Hiding:
    """Each choice follows from the history's random key, so it says nothing of any label.

    Attributes:
        rates: For some fields, the share of histories in which their ids are unknown.
        times: Whether some histories lose their times.
    """

    schema: Schema
    rates: dict[str, float]
    times: bool

    @classmethod
    def for_training(cls, data: Prepared, recipe: Recipe) -> "Hiding":
        turnover = data.manifest.turnover if recipe.hide_passing_ids else {}
        rates = {name: min(share, _HIGHEST_RATE) for name, share in turnover.items()}
        rates["user"] = max(rates.get("user", 0.0), recipe.unknown_user_rate)
        return cls(data.schema, rates, times=data.schema.counting is not None)

    def applied(self, batch: Batch, keys: tf.Tensor, steps: Ranges, rows: Ranges) -> Batch:
        """Each history has a random key, a range of the steps and a range of the rows."""
        batch = batch._replace(
            steps=self._without_ids(batch.steps, "item", keys, steps),
            rows=self._without_ids(batch.rows, "item", keys, rows),
        )
        batch = batch._replace(rows=self._without_ids(batch.rows, "context", keys, rows))
        if not self.times:
            return batch
        is_stale = batch.rows["counters"][:, -1] > 0
        rates = tf.where(is_stale, _NO_TIMES_IF_STALE, _NO_TIMES_IF_FRESH)
        of_rows = tf.gather(_uniform(keys - _STREAMS["times"]), rows.owners) < rates
        of_histories = rows.sum(tf.cast(of_rows, tf.int32)) > 0
        return times.hidden(batch, tf.gather(of_histories, steps.owners), of_rows)

    def _without_ids(
        self, tensors: Tensors, group: str, keys: tf.Tensor, ranges: Ranges
    ) -> Tensors:
        kinds = self.schema.group(group)
        rates = [
            self.rates.get(kind.feature.name, 0.0) for kind in kinds for _ in range(kind.id_count)
        ]
        if not any(rates):
            return tensors
        # One draw serves a group's fields, because a new author comes with a new item.
        draws = tf.gather(_uniform(keys - _STREAMS[group]), ranges.owners)[:, None]
        return tensors | {f"{group}/ids": tf.where(draws < rates, UNKNOWN, tensors[f"{group}/ids"])}


def _uniform(counters: tf.Tensor) -> tf.Tensor:
    return tf.cast(random_bits(counters), tf.float32) / float(RANDOM_LIMIT)
