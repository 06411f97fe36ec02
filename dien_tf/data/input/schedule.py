"""Which rows each step reads. It follows from the data, the recipe and the seed alone.

Rows are shuffled in *pieces*: a few neighbouring rows of a shard, which often share a history and
so share its computation. Pieces are small and equal, so every batch has about the same number of
rows and mixes many users, however many rows one user has.
"""

import math
from typing import NamedTuple

import numpy as np

from dien_tf.config import Recipe
from dien_tf.data.store import records
from dien_tf.data.store.manifest import Manifest, Prepared, Shard

WINDOW_SHARDS = 16
_FEWEST_PIECES = 32  # in a batch
_PREFIXES_IN_A_PIECE = 16


class Window(NamedTuple):
    """Shards that are in memory, and shuffled, together."""

    epoch: int
    shards: list[int]  # places in Schedule.shards
    first_step: int
    steps: int


class Pieces(NamedTuple):
    """How shards are cut."""

    rows: float  # that a piece gives the model
    are_histories: bool = False  # a piece is one stored history, and gives a row for each prefix

    def count(self, shard: Shard) -> int:
        return shard.histories if self.are_histories else math.ceil(shard.rows / self.rows)


class Schedule:
    """Shuffled windows for `epochs` epochs, or with no seed, one pass in the shards' own order."""

    def __init__(
        self,
        shards: list[Shard],
        pieces: Pieces,
        batch_size: int,
        epochs: int = 1,
        seed: int | None = None,
    ) -> None:
        self.shards, self.pieces, self.seed = shards, pieces, seed
        self.windows: list[Window] = []
        self.epoch_starts = [0]  # the last entry is the number of steps
        for epoch in range(epochs):
            step = self.epoch_starts[-1]
            for group in self._groups(epoch):
                count = sum(pieces.count(shards[index]) for index in group)
                steps = min(count, max(1, round(count * pieces.rows / batch_size)))
                self.windows.append(Window(epoch, group, step, steps))
                step += steps
            self.epoch_starts.append(step)

    def _groups(self, epoch: int) -> list[list[int]]:
        count = len(self.shards)
        if self.seed is None:
            return [[index] for index in range(count)]
        order = np.random.RandomState([self.seed, epoch]).permutation(count)
        return [group.tolist() for group in np.array_split(order, math.ceil(count / WINDOW_SHARDS))]

    @property
    def steps(self) -> int:
        return self.epoch_starts[-1]

    @property
    def epoch_rows(self) -> float:
        if self.pieces.are_histories:
            return self.pieces.rows * sum(shard.histories for shard in self.shards)
        return sum(shard.rows for shard in self.shards)

    @property
    def batch_rows(self) -> float:
        """The mean over the steps."""
        return self.epoch_rows * (len(self.epoch_starts) - 1) / self.steps

    def epoch_of(self, step: int) -> int:
        return int(np.searchsorted(self.epoch_starts, step, side="right")) - 1


def for_scoring(manifest: Manifest, split: str, batch_size: int) -> Schedule:
    return Schedule(manifest.shards_of(split), Pieces(batch_size), batch_size)


def for_training(data: Prepared, recipe: Recipe) -> Schedule:
    shards = data.manifest.shards_of("train")
    pieces = _training_pieces(data, recipe)
    return Schedule(shards, pieces, recipe.batch_size, recipe.epochs, recipe.seed)


def _training_pieces(data: Prepared, recipe: Recipe) -> Pieces:
    manifest = data.manifest
    if recipe.prefixes and manifest.last_events_only:
        # A shard holds a random sample of the users, so the first one gives the mean length.
        lengths = records.history_lengths(data, manifest.shards_of("train")[0])
        prefixes = float(np.minimum(lengths, recipe.max_history).mean())
        return Pieces(rows=max(1.0, 2 * prefixes), are_histories=True)

    rows_that_share = manifest.total("train") / manifest.total("train", "histories")
    if recipe.prefixes:
        rows_that_share *= _PREFIXES_IN_A_PIECE
    rows = min(rows_that_share, recipe.batch_size / _FEWEST_PIECES)
    if manifest.sampled_negatives:  # a positive stays with its negative
        return Pieces(2 * max(1, round(rows / 2)))
    return Pieces(max(1, round(rows)))
