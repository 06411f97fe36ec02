"""Streams batches from shards, in three vectorised stages: window, block of steps, step.

Every random choice is a hash of the seed, the epoch and the piece's place in its shard. So a
global batch is the same however it is divided, and wherever the stream starts.
"""

import dataclasses
from typing import NamedTuple

import tensorflow as tf

from dien_tf.core.batch import Batch
from dien_tf.core.cluster import Share
from dien_tf.core.ranges import Ranges
from dien_tf.data.input import histories
from dien_tf.data.input.histories import Targets
from dien_tf.data.input.sampling import PopularItems, random_bits, step_keys, with_unknowns
from dien_tf.data.input.schedule import Schedule
from dien_tf.data.store.manifest import Prepared

_BLOCK_ROWS = 8192
# Spreads the keys of one piece's histories far apart.
_KEY_STRIDE = 0x2545F4914F6CDD1D


class _Window(NamedTuple):
    """Histories in the order of the steps, as ranges into `timeline` and into `targets`."""

    timeline: tf.Tensor
    targets: Targets
    starts: tf.Tensor
    lengths: tf.Tensor
    first_targets: tf.Tensor
    target_counts: tf.Tensor
    keys: tf.Tensor  # random bits for each history
    bounds: tf.Tensor  # batch i has histories bounds[i] to bounds[i + 1]


@dataclasses.dataclass
class Reader:
    data: Prepared
    schedule: Schedule
    max_history: int
    share: Share = dataclasses.field(default_factory=Share)
    unknown_rate: float = 0.0
    negatives: bool = False
    prefixes: bool = False  # as in the recipe

    def batches(self, first_step: int = 0) -> tf.data.Dataset:
        windows = [w for w in self.schedule.windows if w.first_step + w.steps > first_step]
        plan = (
            tf.ragged.constant([window.shards for window in windows], tf.int32, ragged_rank=1),
            tf.constant([window.epoch for window in windows], tf.int64),
            tf.constant([window.steps for window in windows], tf.int64),
            tf.constant([max(0, first_step - window.first_step) for window in windows], tf.int32),
        )
        # AutoGraph would take longer to convert these functions than a small run takes to train.
        plain = tf.autograph.experimental.do_not_convert
        if self.negatives or self.schedule.pieces.are_histories:
            self._popular = PopularItems(self.data)
        options = tf.data.Options()
        options.autotune.enabled = False
        options.experimental_optimization.apply_default_optimizations = False
        options.threading.max_intra_op_parallelism = 1
        return (
            tf.data.Dataset.from_tensor_slices(plan)
            .flat_map(plain(self._window))
            .prefetch(1)
            .flat_map(plain(self._blocks))
            .prefetch(1)
            .flat_map(plain(_steps))
            .prefetch(16)
            .with_options(options)
        )

    def _window(
        self, shards: tf.Tensor, epoch: tf.Tensor, steps: tf.Tensor, skipped: tf.Tensor
    ) -> tf.data.Dataset:
        """One element: this worker's histories of the window, in the order of the steps."""
        every = self.schedule.shards
        sizes = tf.gather([self.schedule.pieces.count(shard) for shard in every], shards)
        in_shard = Ranges(tf.zeros_like(sizes), sizes)
        shard_of = tf.gather(shards, in_shard.owners)
        place = tf.cast(shard_of, tf.int64) * 2**32 + tf.cast(in_shard.rows, tf.int64)
        if self.schedule.seed is None:
            keys, order = place, tf.range(tf.size(place))
        else:
            keys = random_bits(random_bits(self.schedule.seed * 2**32 + epoch[None]) + place)
            order = tf.argsort(keys)

        mine = shard_of % self.share.workers == self.share.worker
        own_keys, mine_in_order = tf.boolean_mask(keys, mine), tf.gather(mine, order)
        local = tf.cumsum(tf.cast(mine, tf.int32), exclusive=True)
        own_order = tf.gather(local, tf.boolean_mask(order, mine_in_order))
        piece_bounds = self._bounds(mine_in_order, steps, skipped)

        own = tf.boolean_mask(shards, shards % self.share.workers == self.share.worker)
        paths = tf.gather([self.data.path(shard) for shard in every], own)
        count = tf.reduce_sum(tf.gather(tf.constant([s.records for s in every], tf.int64), own))
        # The empty record in front gives a worker with no shard here its one element too.
        serialized = (
            tf.data.Dataset.from_tensors(tf.constant(b""))
            .concatenate(tf.data.TFRecordDataset(paths, buffer_size=1 << 20))
            .batch(count + 1)
        )

        def arranged(serialized: tf.Tensor) -> _Window:
            found, pieces = self._histories(serialized, own, own_keys)
            counts = tf.math.segment_sum(tf.ones_like(pieces), pieces)
            firsts = tf.cumsum(counts, exclusive=True)
            shuffled = Ranges(tf.gather(firsts, own_order), tf.gather(counts, own_order))
            in_piece = tf.cast(tf.range(tf.size(pieces)) - tf.gather(firsts, pieces), tf.int64)
            first_targets = tf.cumsum(found.target_counts, exclusive=True)
            history_keys = tf.gather(own_keys, pieces) + in_piece * _KEY_STRIDE
            return _Window(
                timeline=found.timeline,
                targets=found.targets,
                starts=tf.gather(found.starts, shuffled.rows),
                lengths=tf.gather(found.lengths, shuffled.rows),
                first_targets=tf.gather(first_targets, shuffled.rows),
                target_counts=tf.gather(found.target_counts, shuffled.rows),
                keys=tf.gather(history_keys, shuffled.rows),
                bounds=tf.gather(tf.cumsum(tf.pad(shuffled.lengths, [[1, 0]])), piece_bounds),
            )

        return serialized.map(tf.autograph.experimental.do_not_convert(arranged))

    def _bounds(self, mine: tf.Tensor, steps: tf.Tensor, skipped: tf.Tensor) -> tf.Tensor:
        """Divides the pieces evenly among the steps, and this worker's among its replicas."""
        replicas = self.share.replicas
        taken = tf.cumsum(tf.pad(tf.cast(mine, tf.int32), [[1, 0]]))
        edges = tf.gather(taken, tf.range(steps + 1) * tf.size(mine, tf.int64) // steps)[skipped:]
        first, counts = edges[:-1, None], (edges[1:] - edges[:-1])[:, None]
        by_replica = first + counts * tf.range(replicas) // replicas
        return tf.concat([tf.reshape(by_replica, [-1]), edges[-1:]], axis=0)

    def _histories(
        self, serialized: tf.Tensor, shards: tf.Tensor, keys: tf.Tensor
    ) -> tuple[histories.Histories, tf.Tensor]:
        """The shards' histories, and the piece of each. `keys` has random bits for each piece."""
        manifest, pieces = self.data.manifest, self.schedule.pieces
        redraws = self.prefixes and manifest.sampled_negatives and not pieces.are_histories
        found, features = histories.parse(
            serialized, manifest, self.max_history, ["target/time"] if redraws else []
        )
        if pieces.are_histories:
            return histories.every_prefix(found, keys, self._popular), tf.range(tf.size(keys))

        rows = tf.gather([shard.rows for shard in self.schedule.shards], shards)
        in_piece = Ranges(tf.zeros_like(rows), rows).rows % int(pieces.rows)
        piece_of_row = tf.cumsum(tf.cast(in_piece == 0, tf.int32)) - 1
        if redraws:
            row_keys = tf.gather(keys, piece_of_row) + tf.cast(in_piece, tf.int64) * _KEY_STRIDE
            found = histories.with_new_negatives(found, row_keys, features["target/time"])
        # The paper's auxiliary loss counts each history for itself, so its training shares none.
        is_scoring = self.schedule.seed is None
        return histories.cut(found, piece_of_row, share_prefixes=self.prefixes or is_scoring)

    def _blocks(self, window: _Window) -> tf.data.Dataset:
        """Gathers many steps' rows at once, so that a step is left with only slices."""
        size = max(1, int(_BLOCK_ROWS / self.schedule.batch_rows)) * self.share.replicas

        def block(first: tf.Tensor) -> tuple[Batch, tf.Tensor]:
            bounds = window.bounds[first : first + size + 1]
            part = slice(bounds[0], bounds[-1])
            steps = Ranges(window.starts[part], window.lengths[part])
            targets = Ranges(window.first_targets[part], window.target_counts[part])
            step_splits, target_splits = (
                tf.cumsum(tf.pad(ranges.lengths, [[1, 0]])) for ranges in (steps, targets)
            )
            chosen = Targets(*(tf.gather(column, targets.rows) for column in window.targets))
            batch = Batch(
                behaviours=tf.gather(window.timeline, steps.rows),
                history_lengths=steps.lengths,
                candidates=chosen.candidates,
                context=chosen.context,
                candidate_starts=tf.gather(step_splits, targets.owners),
                candidate_lengths=chosen.lengths,
                labels=chosen.labels,
                lateness=chosen.lateness if self.prefixes else None,
            )
            batch = self._randomised(batch, window.keys[part], steps, targets)
            bounds -= bounds[0]
            edges = [bounds, tf.gather(step_splits, bounds), tf.gather(target_splits, bounds)]
            return batch, tf.stack(edges, axis=1)

        firsts = tf.data.Dataset.from_tensor_slices(tf.range(0, tf.size(window.bounds) - 1, size))
        return firsts.map(tf.autograph.experimental.do_not_convert(block))

    def _randomised(
        self,
        batch: Batch,
        keys: tf.Tensor,
        steps: Ranges,
        targets: Ranges,
    ) -> Batch:
        step_counters, target_counters = step_keys(keys, steps), step_keys(keys, targets)

        def masked(ids: tf.Tensor, counters: tf.Tensor, stream: int) -> tf.Tensor:
            return with_unknowns(ids, counters + stream * 2**48, self.unknown_rate)

        if self.negatives:
            negatives = self._popular.other_than(batch.behaviours[:, 0], random_bits(step_counters))
            batch = batch._replace(negatives=masked(negatives, step_counters, 1))
        return batch._replace(
            behaviours=masked(batch.behaviours, step_counters, 2),
            candidates=masked(batch.candidates, target_counters, 3),
            context=masked(batch.context, target_counters, 4),
        )


def _steps(block: Batch, edges: tf.Tensor) -> tf.data.Dataset:
    def step(first: tf.Tensor, end: tf.Tensor) -> Batch:
        histories, steps, targets = map(slice, tf.unstack(first), tf.unstack(end))
        return Batch(
            behaviours=block.behaviours[steps],
            history_lengths=block.history_lengths[histories],
            candidates=block.candidates[targets],
            context=block.context[targets],
            candidate_starts=block.candidate_starts[targets] - steps.start,
            candidate_lengths=block.candidate_lengths[targets],
            labels=block.labels[targets],
            negatives=None if block.negatives is None else block.negatives[steps],
            lateness=None if block.lateness is None else block.lateness[targets],
        )

    spans = tf.data.Dataset.from_tensor_slices((edges[:-1], edges[1:]))
    return spans.map(tf.autograph.experimental.do_not_convert(step))
