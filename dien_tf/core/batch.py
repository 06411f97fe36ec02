"""What the input pipeline gives a model."""

from typing import NamedTuple

import tensorflow as tf


class Batch(NamedTuple):
    """S histories of N behaviours in all, and C candidates that each read a prefix of one.

    Nothing is padded. Ids are int32 rows of their field's embedding; row 0 is the unknown id.
    """

    behaviours: tf.Tensor  # [N, item fields], history after history, oldest first
    history_lengths: tf.Tensor  # [S]
    candidates: tf.Tensor  # [C, item fields]
    context: tf.Tensor  # [C, context fields]
    candidate_starts: tf.Tensor  # [C], the first row in [N] of the candidate's history
    candidate_lengths: tf.Tensor  # [C]
    labels: tf.Tensor = None  # [C] float32, in training and evaluation
    negatives: tf.Tensor | None = None  # [N, item fields], for the auxiliary loss
    lateness: tf.Tensor | None = (
        None  # [C], 1 / k for a user's kth event from the end; by default 1
    )
