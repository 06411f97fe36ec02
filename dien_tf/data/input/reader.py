"""Streams batches from shards, in three vectorised stages: window, block of steps, step.

Every random choice is a hash of the seed, the epoch and the piece's place in its shard. So a
global batch is the same however it is divided, and wherever the stream starts.
"""

import dataclasses
from typing import NamedTuple

import tensorflow as tf

from dien_tf.core.batch import Batch, Tensors, gathered, renamed
from dien_tf.core.cluster import Share
from dien_tf.core.ranges import Ranges
from dien_tf.data.input import histories
from dien_tf.data.input.hiding import Hiding
from dien_tf.data.input.sampling import (
    PopularItems,
    key_at,
    random_bits,
    step_keys,
    with_unknowns,
)
from dien_tf.data.input.schedule import Schedule
from dien_tf.data.store.manifest import Prepared

_BLOCK_ROWS = 8192
# Each tensor of ids has random bits of its own.
_STEP_STREAMS = {"negative/ids": 1, "item/ids": 2, "behaviour/ids": 5}
_ROW_STREAMS = {"item/ids": 3, "context/ids": 4}


class _Window(NamedTuple):
    """Histories in the order of the steps, as ranges into `timeline` and into `rows`."""

    timeline: Tensors
    rows: Tensors
    row_lengths: tf.Tensor
    starts: tf.Tensor
    lengths: tf.Tensor
    first_rows: tf.Tensor
    row_counts: tf.Tensor
    keys: tf.Tensor  # random bits for each history
    bounds: tf.Tensor  # batch i has histories bounds[i] to bounds[i + 1]


@dataclasses.dataclass
class Reader:
    """The batches of a schedule.

    Attributes:
        share: Which part of each batch this worker reads.
        unknown_rate: The share of ids that are replaced by the unknown one.
        negatives: Whether to draw an item for each step, for the auxiliary loss.
        weights: Whether to read the rows' weights.
        hiding: What to take from some histories.
        frozen: Whether test rows get the counters as they were at the start of the test.
    """

    data: Prepared
    schedule: Schedule
    max_history: int
    share: Share = dataclasses.field(default_factory=Share)
    unknown_rate: float = 0.0
    negatives: bool = False
    weights: bool = False
    hiding: Hiding | None = None
    frozen: bool = False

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
        if self.negatives:
            self._popular = PopularItems(self.data.schema)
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
            in_piece = tf.range(tf.size(pieces)) - tf.gather(firsts, pieces)
            return _Window(
                timeline=found.timeline,
                rows=found.rows,
                row_lengths=found.row_lengths,
                starts=tf.gather(found.starts, shuffled.rows),
                lengths=tf.gather(found.lengths, shuffled.rows),
                first_rows=tf.gather(tf.cumsum(found.row_counts, exclusive=True), shuffled.rows),
                row_counts=tf.gather(found.row_counts, shuffled.rows),
                keys=tf.gather(key_at(tf.gather(own_keys, pieces), in_piece), shuffled.rows),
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
        pieces = self.schedule.pieces
        more = [*pieces.needs, "weight"] if self.weights else [*pieces.needs]
        stored = histories.parse(serialized, self.data, self.max_history, more, self.frozen)
        shard_rows = tf.gather([shard.rows for shard in self.schedule.shards], shards)
        return pieces.arrange(stored, shard_rows, keys)

    def _blocks(self, window: _Window) -> tf.data.Dataset:
        """Gathers many steps' rows at once, so that a step is left with only slices."""
        size = max(1, int(_BLOCK_ROWS / self.schedule.batch_rows)) * self.share.replicas

        def block(first: tf.Tensor) -> tuple[Batch, tf.Tensor]:
            bounds = window.bounds[first : first + size + 1]
            part = slice(bounds[0], bounds[-1])
            steps = Ranges(window.starts[part], window.lengths[part])
            rows = Ranges(window.first_rows[part], window.row_counts[part])
            step_splits, row_splits = (
                tf.cumsum(tf.pad(ranges.lengths, [[1, 0]])) for ranges in (steps, rows)
            )
            batch = Batch(
                steps=gathered(window.timeline, steps.rows),
                rows=gathered(window.rows, rows.rows),
                history_lengths=steps.lengths,
                starts=tf.gather(step_splits, rows.owners),
                lengths=tf.gather(window.row_lengths, rows.rows),
            )
            keys = window.keys[part]
            batch = self._randomised(batch, step_keys(keys, steps), step_keys(keys, rows))
            if self.hiding:
                batch = self.hiding.applied(batch, keys, steps, rows)
            bounds -= bounds[0]
            edges = [bounds, tf.gather(step_splits, bounds), tf.gather(row_splits, bounds)]
            return batch, tf.stack(edges, axis=1)

        firsts = tf.data.Dataset.from_tensor_slices(tf.range(0, tf.size(window.bounds) - 1, size))
        return firsts.map(tf.autograph.experimental.do_not_convert(block))

    def _randomised(self, batch: Batch, of_steps: tf.Tensor, of_rows: tf.Tensor) -> Batch:
        """`of_steps` and `of_rows` have a counter for each step and for each row."""
        steps = batch.steps
        if self.negatives:
            drawn = self._popular.other_than(steps["item/ids"][:, 0], random_bits(of_steps))
            steps = steps | renamed(drawn, "item", "negative")
        return batch._replace(
            steps=self._with_unknowns(steps, of_steps, _STEP_STREAMS),
            rows=self._with_unknowns(batch.rows, of_rows, _ROW_STREAMS),
        )

    def _with_unknowns(
        self, tensors: Tensors, counters: tf.Tensor, streams: dict[str, int]
    ) -> Tensors:
        return tensors | {
            name: with_unknowns(tensors[name], counters + stream * 2**48, self.unknown_rate)
            for name, stream in streams.items()
            if name in tensors
        }


def _steps(block: Batch, edges: tf.Tensor) -> tf.data.Dataset:
    def step(first: tf.Tensor, end: tf.Tensor) -> Batch:
        histories, steps, rows = map(slice, tf.unstack(first), tf.unstack(end))
        return Batch(
            steps={name: values[steps] for name, values in block.steps.items()},
            rows={name: values[rows] for name, values in block.rows.items()},
            history_lengths=block.history_lengths[histories],
            starts=block.starts[rows] - steps.start,
            lengths=block.lengths[rows],
        )

    spans = tf.data.Dataset.from_tensor_slices((edges[:-1], edges[1:]))
    return spans.map(tf.autograph.experimental.do_not_convert(step))
