"""How well the rows of one request are ordered.

A request's rows share their past. So unlike GAUC, these metrics cannot be raised or lowered by
anything that only follows a user's history over time.
"""

from collections.abc import Iterable

import numpy as np
import pandas as pd

from dien_tf.evaluation.results import Ranking


def of_requests(parts: Iterable[pd.DataFrame]) -> Ranking | None:
    """The means over the requests that have both a click and a non-click, if there are any.

    Args:
        parts: Rows with `user`, `label`, `score`, and `time` or `request`. All of a user's
            rows are in one part. Rows with no request form one with the user's others at that time.
    """
    requests = pd.concat([_each_request(part) for part in parts])
    if requests.empty:
        return None
    return Ranking(requests=len(requests), **requests.mean().to_dict())


def _each_request(rows: pd.DataFrame) -> pd.DataFrame:
    ids = rows.get("request", pd.Series("", rows.index))
    keys = [rows["user"], ids, rows.get("time", pd.Series(0, rows.index)).where(ids == "", 0)]
    rows = rows[["label", "score"]].assign(request=rows.groupby(keys).ngroup())
    # Clicks are often stored first, so tied scores must not keep their order.
    rows = rows.sample(frac=1, random_state=0)
    by_request = rows.groupby("request")
    place = by_request["score"].rank(method="first", ascending=False)
    best_place = by_request["label"].rank(method="first", ascending=False)

    of_clicks = pd.DataFrame({"from_bottom": by_request["score"].rank(), "clicks": 1})
    for depth in (5, 10):
        of_clicks[f"gain{depth}"] = _gain(place, depth)
        of_clicks[f"best{depth}"] = _gain(best_place, depth)
    is_click = rows["label"] == 1
    sums = of_clicks[is_click].groupby(rows["request"]).sum()
    sizes = by_request.size()[sums.index]
    clicks, non_clicks = sums["clicks"], sizes - sums["clicks"]
    # Of the rows below each click, those that are clicks themselves make no pair.
    concordant_pairs = sums["from_bottom"] - clicks * (clicks + 1) / 2
    found = {
        "mean_rows": sizes,
        "auc": concordant_pairs / (clicks * non_clicks),
        "ndcg_at_5": sums["gain5"] / sums["best5"],
        "ndcg_at_10": sums["gain10"] / sums["best10"],
        "mrr": 1 / place[is_click].groupby(rows["request"]).min(),
    }
    return pd.DataFrame(found)[non_clicks > 0]


def _gain(places: pd.Series, depth: int) -> pd.Series:
    return (1 / np.log2(places + 1)).where(places <= depth, 0)
