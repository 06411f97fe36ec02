"""The models in which the candidate attends to the steps of its history."""

import tensorflow as tf

from dien_tf import layers
from dien_tf.core.ranges import Ranges
from dien_tf.features.kind import UNKNOWN
from dien_tf.models.embedded import Embedded, Summary
from dien_tf.models.skeleton import Model


class AttentiveModel(Model):
    """By default a GRU extracts the interests, and a subclass's `self.evolution` pools them."""

    def setup(self) -> None:
        self.extractor = self.recurrent(layers.GRU, return_sequences=True)
        self.attention = layers.Attention(self.recipe.attention, kernel=self.kernel)
        if self.needs_negatives:
            self.auxiliary = layers.AuxiliaryLoss(self.recipe.auxiliary_score, kernel=self.kernel)

    def interests(self, batch: Embedded, training: bool) -> tf.Tensor:
        """[N, H]. They do not depend on the candidate."""
        return self.extractor(batch.behaviours, ranges=batch.histories, training=training)

    def pool(
        self, interests: tf.Tensor, attention: tf.Tensor, ranges: Ranges, training: bool
    ) -> tf.Tensor:
        """The interests [N, H] and the attention [P] to each range's final interest."""
        return self.evolution(interests, attention, ranges=ranges, training=training)

    def summarize(self, batch: Embedded, training: bool) -> Summary:
        interests = self.interests(batch, training)
        attention = self.attention(
            interests, batch.candidates, ranges=batch.ranges, bias=batch.attention_bias
        )
        features = [self.pool(interests, attention, batch.ranges, training)]
        losses = None
        if batch.negatives is not None:
            steps = batch.source.steps
            losses = self.auxiliary(
                interests,
                batch.items,
                batch.negatives,
                ranges=self._auxiliary_ranges(batch),
                ids=(steps["item/ids"][:, 0], steps["negative/ids"][:, 0]),
            )
        return Summary(features, auxiliary_losses=losses, attention=attention, interests=interests)

    def _auxiliary_ranges(self, batch: Embedded) -> Ranges:
        """The steps that pay the auxiliary loss.

        With "clicked", each click pays for one step at the end of its history, so a behaviour is
        paid for about once in an epoch. Otherwise each later row pays for it again, and the GRU
        learns long timelines by heart, with the clicks that are training's labels.
        """
        histories, labels = batch.histories, batch.source.rows.get("label")
        if self.recipe.auxiliary_histories == "all" or labels is None:
            return histories
        owners = tf.searchsorted(histories.starts, batch.ranges.starts, side="right") - 1
        is_counted = (labels > 0) & (batch.ranges.lengths > 0)
        if self.recipe.hide_passing_ids:  # a hidden id would stand out among its known negatives
            is_counted &= batch.source.rows["item/ids"][:, 0] != UNKNOWN
        clicks = tf.math.unsorted_segment_sum(tf.where(is_counted, 1, 0), owners, histories.count)
        # A click may itself be the next step of a history that it shares.
        reaches = tf.where(is_counted, batch.ranges.lengths + 1, 0)
        longest = tf.math.unsorted_segment_max(reaches, owners, histories.count)
        ends = tf.clip_by_value(longest, 0, histories.lengths)
        lengths = tf.minimum(clicks + 1, ends)
        return Ranges(histories.starts + ends - lengths, lengths)
