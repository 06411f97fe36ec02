"""A window of shards in memory, and the ways that training can rearrange it."""

from typing import NamedTuple

import tensorflow as tf

from dien_tf.core.ranges import Ranges
from dien_tf.data.input.sampling import PopularItems, random_bits, step_keys
from dien_tf.data.store import records
from dien_tf.data.store.manifest import Manifest
from dien_tf.features.fields import UNKNOWN

_NEARBY_TARGETS = 500


class Targets(NamedTuple):
    candidates: tf.Tensor  # [C, item fields]
    context: tf.Tensor  # [C, context fields]
    labels: tf.Tensor  # [C]
    lengths: tf.Tensor  # [C], of the prefix of its history that each reads
    lateness: tf.Tensor  # [C]


class Histories(NamedTuple):
    """Ranges into `timeline`. Each has the next `target_counts` of the targets."""

    timeline: tf.Tensor
    starts: tf.Tensor
    lengths: tf.Tensor
    target_counts: tf.Tensor
    targets: Targets


def parse(
    serialized: tf.Tensor, manifest: Manifest, max_history: int, more: list[str]
) -> tuple[Histories, dict[str, tf.Tensor]]:
    """Also returns the records' features, with those named in `more`."""
    timeline = [f"timeline/field/{name}" for name in manifest.item_fields]
    candidates = [f"target/field/{name}" for name in manifest.item_fields]
    context = [f"target/field/{name}" for name in manifest.context_fields]
    others = ["history/length", "history/targets", "target/label", *more]
    parsed = records.parse(serialized, timeline + candidates + context + others)
    flat = {name: tf.cast(feature, tf.int32) for name, feature in parsed.items()}

    def columns(names: list[str]) -> tf.Tensor:
        if not names:
            return tf.zeros([tf.size(flat["target/label"]), 0], tf.int32)
        return tf.stack([flat[name] for name in names], axis=1)

    lengths, counts = tf.minimum(flat["history/length"], max_history), flat["history/targets"]
    targets = Targets(
        columns(candidates),
        columns(context),
        tf.cast(flat["target/label"], tf.float32),
        tf.gather(lengths, Ranges.consecutive(counts).owners),
        tf.ones_like(flat["target/label"], tf.float32),
    )
    starts = flat["history/start"] + flat["history/length"] - lengths
    return Histories(columns(timeline), starts, lengths, counts, targets), parsed


def cut(
    histories: Histories, pieces: tf.Tensor, share_prefixes: bool
) -> tuple[Histories, tf.Tensor]:
    """Gives each piece histories of its own, and returns them with the piece of each.

    `pieces` has each target's piece. With `share_prefixes`, neighbouring targets whose histories
    start at the same behaviour read prefixes of one history, which changes none of their scores.
    """
    targets = histories.targets
    starts = tf.gather(histories.starts, Ranges.consecutive(histories.target_counts).owners)
    is_first = _differs_from_previous(pieces) | _differs_from_previous(starts)
    if not share_prefixes:
        is_first |= _differs_from_previous(targets.lengths)
    owners = tf.cumsum(tf.cast(is_first, tf.int32)) - 1
    divided = histories._replace(
        starts=tf.boolean_mask(starts, is_first),
        lengths=tf.math.segment_max(targets.lengths, owners),
        target_counts=tf.math.segment_sum(tf.ones_like(owners), owners),
    )
    return divided, tf.boolean_mask(pieces, is_first)


def _differs_from_previous(numbers: tf.Tensor) -> tf.Tensor:
    return tf.not_equal(numbers, tf.pad(numbers, [[1, 0]], constant_values=-1)[:-1])


def every_prefix(histories: Histories, keys: tf.Tensor, popular: PopularItems) -> Histories:
    """Adds each history's positive to its end. Every later step is then a positive for the steps
    before it, with a new negative."""
    stored, given = histories.targets, Ranges.consecutive(histories.target_counts)
    positives = tf.where(stored.labels > 0, given.rows, -1)
    answers = tf.math.unsorted_segment_max(positives, given.owners, given.count)
    steps = Ranges(tf.zeros_like(answers), histories.lengths + tf.cast(answers >= 0, tf.int32))
    sources = tf.where(
        steps.rows < tf.gather(histories.lengths, steps.owners),
        steps.rows + tf.gather(histories.starts, steps.owners),
        tf.gather(answers, steps.owners) + tf.shape(histories.timeline)[0],
    )
    timeline = tf.gather(tf.concat([histories.timeline, stored.candidates], axis=0), sources)

    starts = tf.cumsum(steps.lengths, exclusive=True)
    later = Ranges(starts + 1, tf.maximum(steps.lengths - 1, 0))
    clicked = tf.gather(timeline, later.rows)
    sampled = popular.other_than(clicked[:, 0], random_bits(step_keys(keys, later) - 1))
    pairs = tf.range(2 * tf.size(later.rows))
    owners = tf.gather(later.owners, pairs // 2)
    lengths = tf.gather(later.rows, pairs // 2) - tf.gather(starts, owners)
    targets = Targets(
        tf.reshape(tf.concat([clicked, sampled], axis=1), [-1, timeline.shape[1]]),
        tf.gather(stored.context, tf.gather(given.starts, owners)),
        tf.cast(1 - pairs % 2, tf.float32),
        lengths,
        1 / tf.cast(tf.gather(steps.lengths, owners) - lengths, tf.float32),
    )
    return Histories(timeline, starts, steps.lengths, 2 * later.lengths, targets)


def with_new_negatives(histories: Histories, keys: tf.Tensor, times: tf.Tensor) -> Histories:
    """Each positive is followed by its negative, which becomes a positive from about then.

    `keys` and `times` have an entry for each target.
    """
    clicked, stored = histories.targets.candidates[::2], histories.targets.candidates[1::2]
    order = tf.argsort(times[::2], stable=True)
    count = tf.size(order)
    reach = tf.minimum(2 * _NEARBY_TARGETS, count)
    first = tf.clip_by_value(tf.math.invert_permutation(order) - _NEARBY_TARGETS, 0, count - reach)
    bits = random_bits(keys[::2] - 1)
    drawn = tf.gather(
        clicked, tf.gather(order, first + tf.cast(bits % tf.cast(reach, tf.int64), tf.int32))
    )
    # Unknown items are not all the same one. Refusing them would make "unknown" hint at a click.
    is_the_positive = (drawn[:, :1] == clicked[:, :1]) & (drawn[:, :1] != UNKNOWN)
    sampled = tf.where(is_the_positive, stored, drawn)
    candidates = tf.reshape(tf.concat([clicked, sampled], axis=1), [-1, clicked.shape[1]])
    return histories._replace(targets=histories.targets._replace(candidates=candidates))
