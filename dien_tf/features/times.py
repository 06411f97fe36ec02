"""The times in a batch: `time` for each step and `request_time` for each row, in milliseconds."""

import tensorflow as tf

from dien_tf.core.batch import Batch
from dien_tf.features.counters.counting import UNKNOWN_STALENESS

NO_TIME = 0


def hidden(batch: Batch, of_steps: tf.Tensor | bool, of_rows: tf.Tensor | bool) -> Batch:
    """The batch as a caller who sends no times would give it, for the steps and rows marked true.

    Such a request cannot tell how old its counters are, unless they are fresh.
    """
    no_time = tf.constant(NO_TIME, tf.int64)
    readings, staleness = batch.rows["counters"][:, :-1], batch.rows["counters"][:, -1]
    staleness = tf.where(of_rows & (staleness > 0), UNKNOWN_STALENESS, staleness)
    rows = {
        "request_time": tf.where(of_rows, no_time, batch.rows["request_time"]),
        "counters": tf.concat([readings, staleness[:, None]], axis=1),
    }
    steps = {"time": tf.where(of_steps, no_time, batch.steps["time"])}
    return batch._replace(steps=batch.steps | steps, rows=batch.rows | rows)
