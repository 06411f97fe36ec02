"""Intervals for differences in AUC, from a bootstrap that gives every model the same users."""

import math
from collections.abc import Mapping, Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

_RESAMPLES = 1000
_CELLS = 4_000_000  # rows times resamples in memory at once


def paired_differences(
    labels: ArrayLike, users: ArrayLike, runs: Mapping[str, Sequence[ArrayLike]], reference: str
) -> dict[str, tuple[float, float]]:
    """95% intervals of each model's mean AUC over its runs, minus the reference's.

    They cover the sampling of test users. The runs are taken as given.
    """
    clicked = np.asarray(labels) == 1
    owner = np.unique(np.asarray(users), return_inverse=True)[1]
    user_count = owner.max() + 1
    rankings = {
        name: [_Ranking(clicked, owner, np.asarray(scores)) for scores in each]
        for name, each in runs.items()
    }
    random = np.random.default_rng(0)
    at_once = max(1, min(_RESAMPLES, _CELLS // len(owner)))
    samples: dict[str, list[NDArray[np.float64]]] = {name: [] for name in runs}
    for _ in range(math.ceil(_RESAMPLES / at_once)):
        weights = _times_drawn(random, user_count, at_once)
        for name, each in rankings.items():
            samples[name].append(np.mean([ranking.aucs(weights) for ranking in each], axis=0))
    aucs = {name: np.concatenate(parts) for name, parts in samples.items()}
    return {
        name: tuple(np.nanquantile(values - aucs[reference], [0.025, 0.975]).tolist())
        for name, values in aucs.items()
    }


def _times_drawn(random: np.random.Generator, users: int, resamples: int) -> NDArray[np.int32]:
    """[users, resamples]: how often each user is drawn, with replacement, in each resample."""
    counts = []
    for _ in range(resamples):
        drawn = random.integers(0, users, users)
        counts.append(np.bincount(drawn, minlength=users))
    return np.stack(counts, axis=1).astype(np.int32)


class _Ranking:
    """One run's rows, sorted once for any weighting of their users."""

    def __init__(
        self, clicked: NDArray[np.bool_], owner: NDArray[np.intp], scores: NDArray[np.floating]
    ) -> None:
        order = scores[~clicked].argsort()
        self.negatives, self.positives = owner[~clicked][order], owner[clicked]
        negative_scores = scores[~clicked][order]
        # For each positive, how many negatives score lower, and how many lower or the same.
        self.below = negative_scores.searchsorted(scores[clicked], "left")
        self.not_above = negative_scores.searchsorted(scores[clicked], "right")

    def aucs(self, weights: NDArray[np.int32]) -> NDArray[np.float64]:
        """`weights` is [users, resamples]. A resample without both classes gives NaN."""
        # lower[k] is the total weight of the k negatives with the lowest scores.
        lower = np.pad(weights[self.negatives], [(1, 0), (0, 0)]).cumsum(axis=0, dtype=np.int32)
        positives = weights[self.positives]
        # A negative that scores lower counts as two halves, and a tie as one.
        halves_by_positive = lower[self.below] + lower[self.not_above]
        halves = np.einsum("ij,ij->j", positives, halves_by_positive, dtype=float)
        with np.errstate(invalid="ignore"):
            return halves / (2.0 * positives.sum(axis=0) * lower[-1])
