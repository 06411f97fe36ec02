"""Scores every row of a split exactly once, with the shards divided among the workers."""

import itertools
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor, wait

import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

from dien_tf.core.batch import Batch
from dien_tf.core.cluster import Cluster, Share
from dien_tf.data.input import schedule
from dien_tf.data.input.reader import Reader
from dien_tf.data.store.manifest import Prepared
from dien_tf.features import times
from dien_tf.models import Model

_BATCH_STEPS = 400_000  # if every history were full
_FEWEST_ROWS, _MOST_ROWS = 256, 8192


class SplitScorer:
    def __init__(self, model: Model, data: Prepared, cluster: Cluster) -> None:
        self.model, self.data, self.cluster = model, data, cluster
        self.logits = model.scoring_function()
        self._batches: dict[tuple[str, bool], tuple[Iterator[Batch], int]] = {}
        self._datasets: dict[tuple[str, Share, bool], tuple[tf.data.Dataset, int]] = {}

    def score(
        self, split: str, frozen: bool = False, with_times: bool = True
    ) -> tuple[NDArray[np.int8], NDArray[np.float32]]:
        """Labels and uncalibrated logits, in the order of the shards' rows.

        With `frozen`, test rows get the counters as they were at the start of the test.
        """
        shards = self.data.manifest.shards_of(split)
        worker, workers, _ = self.cluster.share
        mine = np.repeat(
            np.arange(len(shards)) % workers == worker, [shard.rows for shard in shards]
        )
        # A batch has too little work for many threads, so two are scored at once.
        scored = []
        with ThreadPoolExecutor(2) as pool:
            for batch in self._read(split, frozen):
                scored.append(pool.submit(self._scored, batch, with_times))
                wait(scored[-4:-3])  # bounds the batches in memory
        own_labels, own_scores = zip(*(part.result() for part in scored), strict=True)
        labels, scores = np.zeros(len(mine), np.int8), np.zeros(len(mine), np.float32)
        labels[mine], scores[mine] = np.concatenate(own_labels), np.concatenate(own_scores)
        return self.cluster.sum(labels), self.cluster.sum(scores)

    def _scored(
        self, batch: Batch, with_times: bool
    ) -> tuple[NDArray[np.int8], NDArray[np.float32]]:
        if not with_times:
            batch = times.hidden(batch, of_steps=True, of_rows=True)
        labels = batch.rows["label"].numpy().astype(np.int8)
        return labels, self.logits(batch.without_labels()).numpy()

    def _read(self, split: str, frozen: bool) -> Iterator[Batch]:
        """One pass. Starting an iterator takes as long as scoring 100,000 rows, so it is kept."""
        if (split, frozen) not in self._batches:
            batches, steps = self._dataset(split, self.cluster.share._replace(replicas=1), frozen)
            self._batches[split, frozen] = iter(batches.repeat()), steps
        return itertools.islice(*self._batches[split, frozen])

    def every_batch(self, split: str) -> Iterator[Batch]:
        """A new pass over the whole split, not only this worker's share."""
        return iter(self._dataset(split, Share(), frozen=False)[0])

    def _dataset(self, split: str, share: Share, frozen: bool) -> tuple[tf.data.Dataset, int]:
        """A split's batches and their number. Building its graph is slow, so that is kept too."""
        key = split, share, frozen
        if key not in self._datasets:
            longest = self.model.recipe.max_history
            rows = min(max(_BATCH_STEPS // longest, _FEWEST_ROWS), _MOST_ROWS)
            plan = schedule.for_scoring(self.data.manifest, split, rows)
            batches = Reader(self.data, plan, longest, share, frozen=frozen).batches()
            self._datasets[key] = batches, plan.steps
        return self._datasets[key]
