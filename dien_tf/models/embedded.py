"""What a model's own part is given, and what it gives back."""

import dataclasses
from typing import NamedTuple

import tensorflow as tf

from dien_tf.core.batch import Batch
from dien_tf.core.ranges import Ranges, take


@dataclasses.dataclass
class Embedded:
    """A batch as vectors of width E: S histories of N behaviours, and C candidates.

    Attributes:
        behaviours: [N, E], each step's item as changed by its behaviour features.
        items: [N, E], each step's item alone.
        histories: S ranges into the behaviours.
        candidates: [C, E].
        ranges: C ranges into the behaviours, each a prefix of a history; P steps in all.
        context: The candidate and request features, [C, any width], in a list that may be empty.
        negatives: [N, E] in training, if the model has an auxiliary loss.
        source: The batch that all this was made from.
        attention_bias: [P], to add to the attention's scores, if the model uses times.
    """

    behaviours: tf.Tensor
    items: tf.Tensor
    histories: Ranges
    candidates: tf.Tensor
    ranges: Ranges
    context: list[tf.Tensor]
    negatives: tf.Tensor | None
    source: Batch
    attention_bias: tf.Tensor | None = None

    def padded(self) -> tuple[tf.Tensor, tf.Tensor]:
        """Each candidate's history as [C, T, E], zero on the right, and its mask [C, T]."""
        longest = tf.maximum(tf.reduce_max(self.ranges.lengths), 1)
        mask = tf.sequence_mask(self.ranges.lengths, longest)
        places = tf.where(mask, self.ranges.starts[:, None] + tf.range(longest) + 1, 0)
        return take(tf.pad(self.behaviours, [[1, 0], [0, 0]]), places), mask


class Summary(NamedTuple):
    """What a model makes of the histories."""

    features: list[tf.Tensor]  # each [C, any width], for the head
    logits: tf.Tensor | None = None  # [C], added to the head's
    auxiliary_losses: tf.Tensor | None = None  # [S]
    attention: tf.Tensor = None  # [P], if the model has any
    interests: tf.Tensor | None = None  # [N, any width], the steps that the attention is over
    penalty: tf.Tensor | None = None  # the sum of Keras' `losses`, which the skeleton fills in
