"""A split's rows in raw ids, a shard at a time, and the metrics that need them."""

from collections.abc import Iterator, Sequence

import msgspec
import numpy as np
import pandas as pd
from numpy.typing import NDArray

from dien_tf import metrics
from dien_tf.data.store import records
from dien_tf.data.store.manifest import SPLITS, Prepared
from dien_tf.errors import DienError
from dien_tf.evaluation import ranking
from dien_tf.evaluation.results import Frozen, Metrics, Ranking
from dien_tf.evaluation.scoring import SplitScorer
from dien_tf.models.calibration import Calibration

_TRUSTED_ROWS = 1000


def check_both_classes(data: Prepared, splits: Sequence[str] = SPLITS) -> None:
    for split in splits:
        rows, positives = data.manifest.total(split), data.manifest.total(split, "positives")
        if not 0 < positives < rows:
            raise DienError(
                f"the {split} split has {positives} clicks and {rows - positives} non-clicks, "
                "and needs some of each"
            )
        if all(shard.weight == 0 for shard in data.manifest.shards_of(split)) and split != "test":
            raise DienError(f"every row of the {split} split has the weight 0")


def size_warnings(data: Prepared) -> list[str]:
    positives = data.manifest.total("test", "positives")
    fewer = min(positives, data.manifest.total("test") - positives)
    if fewer >= _TRUSTED_ROWS:
        return []
    return [
        f"the test set is too small to trust: with {fewer:,} rows of its rarer class, "
        f"chance alone moves its AUC by about {min(0.5, 0.7 / fewer**0.5):.2f}"
    ]


def scored_rows(data: Prepared, split: str, scores: NDArray[np.float32]) -> Iterator[pd.DataFrame]:
    """Yields `user`, `item`, `label` and `score`, then `time` and `request` if the log has them.

    All of a user's rows come together.
    """
    columns = ["user", "item", "label", "score"]
    if data.manifest.has_times:
        columns.append("time")
    if data.manifest.has_requests:
        columns.append("request")
    first = 0
    for shard in data.manifest.shards_of(split):
        rows = records.read_rows(data, shard).targets
        yield rows.assign(score=scores[first : first + shard.rows])[columns]
        first += shard.rows


def tested(scorer: SplitScorer) -> tuple[NDArray[np.float32], Metrics]:
    """The test rows' calibrated scores, and how good they are."""
    labels, logits = scorer.score("test")
    scores = scorer.model.calibration.probabilities(logits)
    total, rows = np.sum(
        [
            metrics.weighted_group_aucs(part["label"], part["score"], pd.factorize(part["user"])[0])
            for part in scored_rows(scorer.data, "test", scores)
        ],
        axis=0,
    )
    found = metrics.summary(labels, scores) | {
        "gauc": float(total / rows) if rows else 0.0,
        "mean_score_before_calibration": float(
            Calibration().probabilities(logits).mean(dtype=float)
        ),
    }
    return scores, msgspec.convert(found, Metrics)


def frozen(scorer: SplitScorer) -> Frozen | None:
    """The test as a model meets it if nobody updates its counters."""
    model = scorer.model
    if not (model.recipe.needs_counted_data and model.schema.counting):
        return None
    found = {}
    for suffix, with_times in (("", True), ("_without_times", False)):
        labels, logits = scorer.score("test", frozen=True, with_times=with_times)
        scores = model.calibration.probabilities(logits)
        found[f"auc{suffix}"] = metrics.auc(labels, scores)
        found[f"log_loss{suffix}"] = metrics.log_loss(labels, scores)
        found[f"mean_score{suffix}"] = float(scores.mean(dtype=float))
    return Frozen(**found)


def ranking_metrics(data: Prepared, split: str, scores: NDArray[np.float32]) -> Ranking | None:
    manifest = data.manifest
    # With one positive for each user, a request is a user, and GAUC says the same.
    if manifest.last_events_only or not (manifest.has_times or manifest.has_requests):
        return None
    return ranking.of_requests(scored_rows(data, split, scores))
