"""A window of shards in memory."""

from typing import NamedTuple

import tensorflow as tf

from dien_tf.core.batch import Tensors
from dien_tf.core.ranges import Ranges
from dien_tf.data.store import records
from dien_tf.data.store.manifest import Prepared
from dien_tf.features.times import NO_TIME


class Histories(NamedTuple):
    """Ranges into `timeline`. Each has the next `row_counts` of the rows."""

    timeline: Tensors  # named as a batch's steps
    starts: tf.Tensor
    lengths: tf.Tensor
    row_counts: tf.Tensor
    rows: Tensors  # named as a batch's rows
    row_lengths: tf.Tensor  # of the prefix of its history that each row reads


def parse(
    serialized: tf.Tensor, data: Prepared, max_history: int, more: list[str], frozen: bool = False
) -> Histories:
    """The rows also get the `target/` features named in `more`, such as `time`.

    With `frozen`, test rows get the counters as they were at the start of the test.
    """
    groups = {"timeline": ("item", "behaviour"), "target": ("item", "context")}
    layouts = {part: records.layout(data.schema, part, names) for part, names in groups.items()}
    stored = [name for layout in layouts.values() for each in layout.values() for name in each]
    plain = [f"target/{name}" for name in ("label", *more)]
    counting = data.schema.counting
    counters = "target/frozen_counters" if frozen else "target/counters"
    if counting:
        plain += [counters, "target/request_time", "timeline/time"]
    parsed = records.parse(serialized, [*stored, *plain, "history/length", "history/targets"])

    def side_by_side(widths: dict[str, int]) -> tf.Tensor:
        columns = [tf.reshape(parsed[name], [-1, width]) for name, width in widths.items()]
        joined = tf.concat(columns, axis=1)
        return tf.cast(joined, tf.int32) if joined.dtype.is_integer else joined

    timeline, rows = (
        {name: side_by_side(widths) for name, widths in layout.items()}
        for layout in layouts.values()
    )
    rows |= {name: parsed[f"target/{name}"] for name in more}
    if counting:
        rows["counters"] = tf.reshape(parsed[counters], [-1, counting.width])
        rows["request_time"] = parsed["target/request_time"]
        timeline["time"] = parsed["timeline/time"]
        if not counting.has_step_times:
            timeline["time"] = tf.fill(tf.shape(timeline["time"]), tf.constant(NO_TIME, tf.int64))
    rows["label"] = tf.cast(parsed["target/label"], tf.float32)
    starts, whole_lengths, counts = (
        tf.cast(parsed[f"history/{name}"], tf.int32) for name in ("start", "length", "targets")
    )
    lengths = tf.minimum(whole_lengths, max_history)
    row_lengths = tf.gather(lengths, Ranges.consecutive(counts).owners)
    return Histories(timeline, starts + whole_lengths - lengths, lengths, counts, rows, row_lengths)
