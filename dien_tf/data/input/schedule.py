"""Which rows each step reads. It follows from the data, the recipe and the seed alone."""

import dataclasses
import math
from typing import NamedTuple

import numpy as np

from dien_tf.config import Recipe
from dien_tf.data.input import pieces
from dien_tf.data.input.pieces import Pieces
from dien_tf.data.store.manifest import Manifest, Prepared, Shard

WINDOW_SHARDS = 16
_SMALLEST_BATCH = 64


class Window(NamedTuple):
    """Shards that are in memory, and shuffled, together."""

    epoch: int
    shards: list[int]  # places in Schedule.shards
    first_step: int
    steps: int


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
        """Each epoch reads one draw of the negatives."""
        draw = epoch % (1 + max((shard.draw for shard in self.shards), default=0))
        places = [place for place, shard in enumerate(self.shards) if shard.draw == draw]
        if self.seed is None:
            return [[place] for place in places]
        order = np.random.RandomState([self.seed, epoch]).permutation(places)
        windows = math.ceil(len(places) / WINDOW_SHARDS)
        return [group.tolist() for group in np.array_split(order, windows)]

    @property
    def steps(self) -> int:
        return self.epoch_starts[-1]

    @property
    def epoch_rows(self) -> float:
        return sum(self.pieces.rows_from(shard) for shard in self.shards if shard.draw == 0)

    @property
    def batch_rows(self) -> float:
        """The mean over the steps."""
        return self.epoch_rows * (len(self.epoch_starts) - 1) / self.steps

    def epoch_of(self, step: int) -> int:
        return int(np.searchsorted(self.epoch_starts, step, side="right")) - 1


def for_scoring(manifest: Manifest, split: str, batch_size: int) -> Schedule:
    whole_batches = Pieces(batch_size, share_prefixes=True)
    return Schedule(manifest.shards_of(split), whole_batches, batch_size)


def for_training(data: Prepared, recipe: Recipe) -> Schedule:
    if recipe.least_epoch_steps:
        rows = max(_SMALLEST_BATCH, data.manifest.total("train") // recipe.least_epoch_steps)
        recipe = dataclasses.replace(recipe, batch_size=min(recipe.batch_size, rows))
    shards, cut = data.manifest.shards_of("train"), pieces.for_training(data, recipe)
    if recipe.prefixes:
        shards += [shard for shard in data.manifest.shards if shard.draw > 0]
    return Schedule(shards, cut, recipe.batch_size, recipe.epochs, recipe.seed)
