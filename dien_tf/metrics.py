"""Exact ranking and probability metrics, in O(n log n)."""

import itertools

import numpy as np
from numpy.typing import ArrayLike, NDArray


def auc(y_true: ArrayLike, y_pred: ArrayLike) -> float:
    """The area under the ROC curve: the chance that a positive scores above a negative.

    A tie counts as half.

    Args:
        y_true: The labels, each 0 or 1, `[rows]`.
        y_pred: The scores, `[rows]`.

    Returns:
        A number from 0 to 1. It is 0.0 if either class is missing.

    Example:

    >>> auc([0, 1, 1], [0.2, 0.2, 0.9])
    0.75
    """
    clicked, scores = _checked(y_true, y_pred)
    positives, negatives = scores[clicked], scores[~clicked]
    if not len(positives) or not len(negatives):
        return 0.0
    positives.sort()
    negatives.sort()
    # Both searches count a negative that scores lower, and only the second counts a tie.
    halves = int(negatives.searchsorted(positives, "left").sum())
    halves += int(negatives.searchsorted(positives, "right").sum())
    return halves / (2 * len(positives) * len(negatives))


def gauc(y_true: ArrayLike, y_pred: ArrayLike, groups: ArrayLike) -> float:
    """The mean of each group's AUC, weighted by the group's number of rows.

    Groups that lack either class are left out.

    Args:
        y_true: The labels, each 0 or 1, `[rows]`.
        y_pred: The scores, `[rows]`.
        groups: The group of each row, such as its user, `[rows]`.

    Returns:
        A number from 0 to 1. It is 0.0 if no group has both classes.

    Example:

    >>> gauc([0, 1, 0, 1], [0.1, 0.2, 0.9, 0.8], ["ann", "ann", "bob", "bob"])
    0.5
    """
    total, rows = weighted_group_aucs(y_true, y_pred, groups)
    return total / rows if rows else 0.0


def weighted_group_aucs(
    y_true: ArrayLike, y_pred: ArrayLike, groups: ArrayLike
) -> tuple[float, int]:
    """The numerator and denominator of `gauc`, which add up over disjoint sets of groups.

    Args:
        y_true: The labels, each 0 or 1, `[rows]`.
        y_pred: The scores, `[rows]`.
        groups: The group of each row, such as its user, `[rows]`.

    Returns:
        The sum of AUC times rows, and the sum of rows, over the groups with both classes.

    Example:

    >>> weighted_group_aucs([0, 1, 1], [0.1, 0.2, 0.9], ["ann", "ann", "bob"])
    (2.0, 2)
    """
    clicked, scores = _checked(y_true, y_pred)
    group = np.unique(np.ravel(groups), return_inverse=True)[1]
    score_rank = np.unique(scores, return_inverse=True)[1]
    # The keys sort by group and then by score, so one search serves all groups at once.
    lowest_key_of_group = group * len(scores)
    keys = lowest_key_of_group + score_rank
    negative_keys = np.sort(keys[~clicked])
    in_earlier_groups = negative_keys.searchsorted(lowest_key_of_group[clicked])
    below = negative_keys.searchsorted(keys[clicked], "left") - in_earlier_groups
    not_above = negative_keys.searchsorted(keys[clicked], "right") - in_earlier_groups

    rows = np.bincount(group)
    positives = np.bincount(group[clicked], minlength=len(rows))
    pairs = positives * (rows - positives)
    halves = np.bincount(group[clicked], weights=below + not_above, minlength=len(rows))
    mixed = pairs > 0
    aucs = halves[mixed] / (2 * pairs[mixed])
    return float(aucs @ rows[mixed]), int(rows[mixed].sum())


def log_loss(y_true: ArrayLike, y_pred: ArrayLike, weights: ArrayLike | None = None) -> float:
    """The mean negative log-likelihood of the labels.

    Probabilities are kept 1e-7 away from 0 and 1, so that the loss is finite.

    Args:
        y_true: The labels, each 0 or 1, `[rows]`.
        y_pred: The predicted probabilities, `[rows]`.
        weights: How much each row counts, `[rows]`. By default they count alike.

    Returns:
        The loss, in nats.

    Example:

    >>> round(log_loss([0, 1], [0.5, 0.5]), 3)
    0.693
    """
    clicked, scores = _checked(y_true, y_pred)
    likelihood = np.clip(np.where(clicked, scores, 1 - scores), 1e-7, 1 - 1e-7)
    shares = None if weights is None else np.ravel(weights)
    return float(np.average(-np.log(likelihood, dtype=np.float64), weights=shares))


def calibration_bins(y_true: ArrayLike, y_pred: ArrayLike) -> tuple[NDArray[np.float64], ...]:
    """Sorts the rows into tenths by score, to compare the scores with the click rates.

    Equal scores share a bin, so there may be fewer than ten.

    Args:
        y_true: The labels, each 0 or 1, `[rows]`.
        y_pred: The predicted probabilities, `[rows]`.

    Returns:
        Three arrays `[bins]`: the mean score, the share of rows clicked, and the number of rows.

    Example:

    >>> calibration_bins([0, 0, 0, 1], [0.2, 0.2, 0.6, 0.6])
    (array([0.2, 0.6]), array([0. , 0.5]), array([2., 2.]))
    """
    clicked, scores = _checked(y_true, y_pred)
    deciles = np.unique(np.quantile(scores, np.arange(1, 10) / 10))
    bins = []
    for low, high in itertools.pairwise([-np.inf, *deciles, np.inf]):
        inside = (scores > low) & (scores <= high)
        if rows := np.count_nonzero(inside):
            clicks = np.count_nonzero(clicked[inside])
            bins.append((scores[inside].mean(dtype=float), clicks / rows, rows))
    return tuple(np.array(bins).T)


def summary(y_true: ArrayLike, y_pred: ArrayLike) -> dict[str, float]:
    """Every metric that needs no groups.

    Args:
        y_true: The labels, each 0 or 1, `[rows]`.
        y_pred: The predicted probabilities, `[rows]`.

    Returns:
        "auc", "log_loss", "mean_score", "click_rate", "rows" and "calibration_error". The last is
        the mean gap between score and click rate over the bins of `calibration_bins`.

    Example:

    >>> summary([0, 1], [0.25, 0.75])["calibration_error"]
    0.25
    """
    scores, rates, rows = calibration_bins(y_true, y_pred)
    return {
        "auc": auc(y_true, y_pred),
        "log_loss": log_loss(y_true, y_pred),
        "mean_score": float(np.average(scores, weights=rows)),
        "click_rate": float(np.average(rates, weights=rows)),
        "calibration_error": float(np.average(np.abs(scores - rates), weights=rows)),
        "rows": int(rows.sum()),
    }


def _checked(
    y_true: ArrayLike, y_pred: ArrayLike
) -> tuple[NDArray[np.bool_], NDArray[np.floating]]:
    labels, scores = np.ravel(y_true), np.ravel(y_pred)
    if len(labels) != len(scores):
        raise ValueError(f"{len(labels)} labels do not match {len(scores)} scores")
    clicked = labels == 1
    if not (clicked | (labels == 0)).all():
        raise ValueError("labels must be 0 or 1")
    if np.isnan(scores).any():
        raise ValueError("scores must not be NaN")
    return clicked, scores
