"""What training minimises."""

import dataclasses
from typing import NamedTuple

import tensorflow as tf

from dien_tf.core import replicas
from dien_tf.core.batch import Batch
from dien_tf.models import Model


class Losses(NamedTuple):
    """One replica's share of the global batch's losses: the shares add up to the means."""

    click: tf.Tensor
    auxiliary: tf.Tensor
    total: tf.Tensor


@dataclasses.dataclass
class Task:
    """The click loss, the auxiliary loss and the model's own regularizers.

    Attributes:
        model: What is trained.
        batch_weight: The mean total weight of a global batch, which is its rows unless they have
            weights. Dividing by a batch's own would give the rows of small batches more say.
        booster: A wider model that guides it, as in Rocket Launching (arXiv:1708.04106).
    """

    model: Model
    batch_weight: float
    booster: Model | None = None

    def variables(self) -> dict[str, tf.Variable]:
        """Those of the model and the booster, by name."""
        named = self.model.named_variables()
        if self.booster:
            named |= {
                f"booster/{name}": variable
                for name, variable in self.booster.named_variables().items()
                if variable is not self.model.embedding.table
            }
        return named

    def losses(self, batch: Batch) -> Losses:
        counts = self._counts(batch)
        logits, own = self._losses_of(self.model, batch, *counts)
        if self.booster is None:
            return own
        guide, boosted = self._losses_of(self.booster, batch, *counts)
        hint = self._mean(tf.square(logits - tf.stop_gradient(guide)), batch)
        return own._replace(total=own.total + boosted.total + self.model.recipe.hint_weight * hint)

    def _counts(self, batch: Batch) -> tuple[tf.Tensor, tf.Tensor]:
        """This replica's share of the rows, and what the auxiliary loss is a mean over."""
        if self.model.recipe.auxiliary_mean == "histories":
            terms = tf.size(batch.history_lengths)
        elif self.model.recipe.auxiliary_mean == "row_pairs":
            terms = tf.size(batch.lengths) / 2
        else:
            terms = tf.reduce_sum(tf.maximum(batch.history_lengths - 1, 0))
        own = tf.stack([tf.cast(count, tf.float32) for count in (tf.size(batch.lengths), terms)])
        all_rows, all_terms = tf.unstack(tf.maximum(replicas.total(own), 1))
        return own[0] / all_rows, all_terms

    def _losses_of(
        self, network: Model, batch: Batch, share_of_rows: tf.Tensor, auxiliary_terms: tf.Tensor
    ) -> tuple[tf.Tensor, Losses]:
        logits, summary = network.forward(batch, training=True)
        signs = 1 - 2 * batch.rows["label"]
        click = self._mean(tf.nn.softplus(signs * logits), batch)
        total, auxiliary = click, tf.zeros_like(click)
        if summary.auxiliary_losses is not None:
            auxiliary = tf.reduce_sum(summary.auxiliary_losses) / auxiliary_terms
            total += network.recipe.auxiliary_weight * auxiliary
        if summary.penalty is not None:
            # On a replica with no rows, a penalty that is a mean over them is NaN.
            total += tf.math.multiply_no_nan(summary.penalty, share_of_rows)
        return logits, Losses(click, auxiliary, total)

    def _mean(self, of_rows: tf.Tensor, batch: Batch) -> tf.Tensor:
        if "weight" in batch.rows:
            of_rows *= batch.rows["weight"]
        return tf.reduce_sum(of_rows) / self.batch_weight
