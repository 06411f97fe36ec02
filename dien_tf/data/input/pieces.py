"""How stored rows are cut into the pieces that are shuffled, and what training makes of them.

A piece is a few neighbouring rows of a shard, which often share a history and so share its
computation. Pieces are small and equal, so every batch has about the same number of rows and mixes
many users, however many rows one user has.
"""

import dataclasses
import logging
import math
from typing import ClassVar

import numpy as np
import tensorflow as tf

from dien_tf.config import Recipe
from dien_tf.core.batch import Tensors, gathered
from dien_tf.core.ranges import Ranges
from dien_tf.data.input.histories import Histories
from dien_tf.data.input.sampling import PopularItems, key_at, random_bits, step_keys
from dien_tf.data.store import records
from dien_tf.data.store.manifest import Prepared, Shard
from dien_tf.features import Schema
from dien_tf.features.feature import names
from dien_tf.features.kind import UNKNOWN

_FEWEST_PIECES = 32  # in a batch
_PREFIXES_IN_A_PIECE = 16
_NEARBY_TARGETS = 500
_log = logging.getLogger(__name__)


@dataclasses.dataclass
class Pieces:
    """The rows as they are stored, `rows` to a piece.

    With `share_prefixes`, a piece's rows whose histories start at the same behaviour read prefixes
    of one history, which changes none of their scores.
    """

    rows: float
    share_prefixes: bool = False
    needs: ClassVar[tuple[str, ...]] = ()  # what `arrange` reads of each row, besides its features

    def count(self, shard: Shard) -> int:
        return math.ceil(shard.rows / self.rows)

    def rows_from(self, shard: Shard) -> float:
        """That the model gets in an epoch."""
        return shard.rows

    def arrange(
        self, stored: Histories, shard_rows: tf.Tensor, keys: tf.Tensor
    ) -> tuple[Histories, tf.Tensor]:
        """Gives each piece histories of its own, and returns them with the piece of each.

        `shard_rows` has the size of each shard in `stored`, and `keys` random bits for each piece.
        """
        in_piece = Ranges(tf.zeros_like(shard_rows), shard_rows).rows % int(self.rows)
        pieces = tf.cumsum(tf.cast(in_piece == 0, tf.int32)) - 1
        rows = self._changed(stored.rows, key_at(tf.gather(keys, pieces), in_piece))

        starts = tf.gather(stored.starts, Ranges.consecutive(stored.row_counts).owners)
        is_first = _differs_from_previous(pieces) | _differs_from_previous(starts)
        if not self.share_prefixes:
            is_first |= _differs_from_previous(stored.row_lengths)
        owners = tf.cumsum(tf.cast(is_first, tf.int32)) - 1
        divided = stored._replace(
            starts=tf.boolean_mask(starts, is_first),
            lengths=tf.math.segment_max(stored.row_lengths, owners),
            row_counts=tf.math.segment_sum(tf.ones_like(owners), owners),
            rows=rows,
        )
        return divided, tf.boolean_mask(pieces, is_first)

    def _changed(self, rows: Tensors, keys: tf.Tensor) -> Tensors:
        return rows


@dataclasses.dataclass(kw_only=True)
class NewNegatives(Pieces):
    """Each positive is followed by a new negative: a positive from about the same time."""

    schema: Schema
    needs = ("time",)

    def _changed(self, rows: Tensors, keys: tf.Tensor) -> Tensors:
        rows = dict(rows)
        order = tf.argsort(rows.pop("time")[::2], stable=True)
        count = tf.size(order)
        reach = tf.minimum(2 * _NEARBY_TARGETS, count)
        places = tf.math.invert_permutation(order)
        first = tf.clip_by_value(places - _NEARBY_TARGETS, 0, count - reach)
        offsets = random_bits(keys[::2] - 1) % tf.cast(reach, tf.int64)
        drawn = 2 * tf.gather(order, first + tf.cast(offsets, tf.int32))

        positives, items = 2 * tf.range(count), rows["item/ids"][:, 0]
        # Unknown items are not all the same one. Refusing them would make them hint at a click.
        is_the_positive = (tf.gather(items, drawn) == items[::2]) & (items[::2] != UNKNOWN)
        sources = _interleaved(positives, tf.where(is_the_positive, positives + 1, drawn))
        for name, is_of_candidate in self._candidates_columns().items():
            rows[name] = tf.where(is_of_candidate, tf.gather(rows[name], sources), rows[name])
        return rows

    def _candidates_columns(self) -> dict[str, list[bool]]:
        """For each tensor of the rows, which columns go with the candidate."""
        columns: dict[str, list[bool]] = {}
        for group in ("item", "context"):
            for kind in self.schema.group(group):
                for part, count in (("ids", kind.id_count), ("numbers", kind.number_count)):
                    flags = columns.setdefault(f"{group}/{part}", [])
                    flags.extend(kind.feature.scope != "request" for _ in range(count))
        return {name: flags for name, flags in columns.items() if any(flags)}


@dataclasses.dataclass(kw_only=True)
class EveryPrefix(Pieces):
    """A piece is one stored history with its positive added to its end. Every later step of that
    is a positive for the steps before it, with a new negative."""

    popular: PopularItems

    def count(self, shard: Shard) -> int:
        return shard.histories

    def rows_from(self, shard: Shard) -> float:
        return self.rows * shard.histories

    def arrange(
        self, stored: Histories, shard_rows: tf.Tensor, keys: tf.Tensor
    ) -> tuple[Histories, tf.Tensor]:
        given = Ranges.consecutive(stored.row_counts)
        timeline, lengths = _with_positives(stored, given)
        starts = tf.cumsum(lengths, exclusive=True)
        later = Ranges(starts + 1, tf.maximum(lengths - 1, 0))
        clicked = gathered(timeline, later.rows)
        bits = random_bits(step_keys(keys, later) - 1)
        sampled = self.popular.other_than(clicked["item/ids"][:, 0], bits)

        owners = _interleaved(later.owners, later.owners)
        row_lengths = _interleaved(later.rows, later.rows) - tf.gather(starts, owners)
        rows = gathered(stored.rows, tf.gather(given.starts, owners))
        rows |= {name: _interleaved(clicked[name], sampled[name]) for name in sampled}
        ones = tf.ones_like(later.rows, tf.float32)
        rows["label"] = _interleaved(ones, 0 * ones)
        rows["lateness"] = 1 / tf.cast(tf.gather(lengths, owners) - row_lengths, tf.float32)
        arranged = Histories(timeline, starts, lengths, 2 * later.lengths, rows, row_lengths)
        return arranged, tf.range(tf.size(keys))


def _with_positives(stored: Histories, given: Ranges) -> tuple[Tensors, tf.Tensor]:
    """A timeline of the histories end to end, each followed by its positive, and their lengths."""
    positives = tf.where(stored.rows["label"] > 0, given.rows, -1)
    answers = tf.math.unsorted_segment_max(positives, given.owners, given.count)
    steps = Ranges(
        tf.zeros_like(answers), tf.where(answers >= 0, stored.lengths + 1, stored.lengths)
    )
    sources = tf.where(
        steps.rows < tf.gather(stored.lengths, steps.owners),
        steps.rows + tf.gather(stored.starts, steps.owners),
        tf.gather(answers, steps.owners) + tf.shape(stored.timeline["item/ids"])[0],
    )
    extended = {}
    for name, values in stored.timeline.items():
        # No row reads a history's last step, so its behaviour features can be blank.
        blank = tf.zeros([tf.size(positives), values.shape[1]], values.dtype)
        extended[name] = tf.concat([values, stored.rows.get(name, blank)], axis=0)
    return gathered(extended, sources), steps.lengths


def _interleaved(even: tf.Tensor, odd: tf.Tensor) -> tf.Tensor:
    return tf.reshape(tf.stack([even, odd], axis=1), [-1, *even.shape[1:]])


def _differs_from_previous(numbers: tf.Tensor) -> tf.Tensor:
    return tf.not_equal(numbers, tf.pad(numbers, [[1, 0]], constant_values=-1)[:-1])


def for_training(data: Prepared, recipe: Recipe) -> Pieces:
    manifest = data.manifest
    # A new negative would take such a value from another moment, which would give it away.
    varying = [feature.name for feature in manifest.features if feature.varies_for_an_item]
    # Counters depend on the user, the item and the time, so only preparation can count for one.
    is_counted = recipe.counters and manifest.counting is not None
    can_redraw = recipe.prefixes and manifest.sampled_negatives and not varying and not is_counted
    # A timeline has no candidate features, so with those its steps cannot become candidates.
    can_expand = can_redraw and not names(manifest.features, "candidate")
    if recipe.prefixes and manifest.sampled_negatives and not can_expand and not is_counted:
        _log.info("Candidate or changing fields keep training to the stored targets")
    if can_expand and manifest.last_events_only:
        # A shard holds a random sample of the users, so the first one gives the mean length.
        lengths = records.history_lengths(data, manifest.shards_of("train")[0])
        prefixes = float(np.minimum(lengths, recipe.max_history).mean())
        return EveryPrefix(max(1.0, 2 * prefixes), popular=PopularItems(data.schema))

    rows_that_share = manifest.total("train") / manifest.total("train", "histories")
    if recipe.prefixes:
        rows_that_share *= _PREFIXES_IN_A_PIECE
    rows = min(rows_that_share, recipe.batch_size / _FEWEST_PIECES)
    if not manifest.sampled_negatives:
        return Pieces(max(1, round(rows)), recipe.prefixes)
    in_pairs = 2 * max(1, round(rows / 2))  # a positive stays with its negative
    if can_redraw:
        return NewNegatives(in_pairs, share_prefixes=True, schema=data.schema)
    return Pieces(in_pairs, recipe.prefixes)
