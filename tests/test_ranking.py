import numpy as np
import pandas as pd
import pytest

import dien_tf
from dien_tf import metrics
from dien_tf.evaluation import ranking
from tests.support import impressions


def plainly(page):
    labels = page.sort_values("score", ascending=False)["label"].to_numpy()
    gains = 1 / np.log2(np.arange(len(labels)) + 2)
    ndcg = [(labels * gains)[:k].sum() / gains[: min(k, labels.sum())].sum() for k in (5, 10)]
    return [len(page), metrics.auc(page["label"], page["score"]), *ndcg, 1 / (labels.argmax() + 1)]


def test_the_metrics_match_their_definitions():
    random, count = np.random.default_rng(0), 3000
    rows = pd.DataFrame({name: random.integers(0, 20, count) for name in ("user", "time")})
    rows["label"] = np.int64(random.random(count) < 0.2)
    rows["score"] = rows["label"] + random.normal(size=count)
    pages = [page for _, page in rows.groupby(["user", "time"]) if page["label"].nunique() == 2]
    found = ranking.of_requests(part for _, part in rows.groupby(rows["user"] % 3))
    assert found.requests == len(pages)
    assert [found.mean_rows, found.auc, found.ndcg_at_5, found.ndcg_at_10, found.mrr] == (
        pytest.approx(np.mean(list(map(plainly, pages)), axis=0))
    )


def test_tied_scores_gain_nothing_from_clicks_being_stored_first():
    rows = pd.DataFrame({"user": np.arange(4000) // 2, "time": 0, "label": [1, 0] * 2000})
    found = ranking.of_requests([rows.assign(score=0.5)])
    assert found.auc == 0.5 and found.mrr == pytest.approx(0.75, abs=0.02)
    assert ranking.of_requests([rows.assign(score=0.5, time=rows.index)]) is None


def test_a_run_reports_its_requests_and_what_mattered(tmp_path):
    log = impressions(0.5, 40, 12_000)
    log["request"] = log.index // 4
    log["timestamp"] = log.groupby("request")["timestamp"].transform("first") + log.index % 4
    log["slot"], log["noise"] = log.index % 4, log["item"] % 7
    log["label"] = np.random.default_rng(1).random(len(log)) < 0.8 - 0.2 * log["slot"]
    fields = {"noise": "categorical", "slot": "numeric"}
    run = dien_tf.run(dataset={"events": {"files": log}, "candidate_fields": fields}, out=tmp_path)

    rows = run.predictions
    assert list(rows) == ["user", "item", "label", "score", "time", "request"]
    written = rows.merge(log.astype({"request": str, "item": str}), on=["request", "item"])
    assert (written["time"] == 1000 * written["timestamp"]).mean() > 0.98  # but for repeated items
    assert run.results.ranking.mean_rows == 4 and run.results.ranking.auc > 0.7
    assert "NDCG@5" in str(run) and "GAUC" not in str(run)

    importance = dict(run.results.importance)
    assert importance.pop("slot") > 0.15
    assert set(importance) > {"history", "item", "noise", "user", "time", "counter user x noise"}
    assert max(map(abs, importance.values())) < 0.03
