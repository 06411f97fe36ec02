import numpy as np
import pandas as pd
import pytest

import dien_tf
from dien_tf.evaluation import calibration
from tests.support import SMALL_DATA, examples, impressions, rows_with_scores, shared


def outcomes(logits):
    chance = np.random.default_rng(1).random(len(logits))
    return (chance < 1 / (1 + np.exp(-logits))).astype(np.int8)


def test_a_known_distortion_is_undone():
    true = np.random.default_rng(0).normal(-3, 1, 200_000)
    found = calibration.fit(outcomes(true), np.float32(2.5 * true + 10), np.ones(len(true)))
    assert found == pytest.approx((1 / 2.5, -10 / 2.5), rel=0.02)


def test_scores_that_rank_backwards_keep_their_order():
    true = np.random.default_rng(0).normal(-1, 1, 20_000)
    labels = outcomes(true)
    found = calibration.fit(labels, np.float32(-true), np.ones(len(true)))
    assert found.slope > 0
    assert found.probabilities(-true).mean() == pytest.approx(labels.mean(), rel=0.01)


@pytest.mark.parametrize("preset", ["paper", "tuned"])
def test_rare_clicks_in_long_logs_score_their_rate_even_before_calibration(tmp_path, preset):
    log = impressions(rate=0.01, per_user=1000, rows=200_000)
    test = dien_tf.run(dataset=log, preset=preset, epochs=1, out=tmp_path).metrics["test"]
    assert test["mean_score_before_calibration"] == pytest.approx(0.01, rel=0.15)
    assert test["mean_score"] == pytest.approx(0.01, rel=0.15)


def test_single_use_items_teach_the_unknown_id(tmp_path):
    log = impressions(rate=0.2, per_user=20, rows=20_000)
    log["label"] = np.random.default_rng(1).random(len(log)) < 0.2
    log["item"] = log["item"].where(log.index % 20 == 0, 1000 + log.index)
    run = dien_tf.run(dataset=log, out=tmp_path)
    assert run.data.manifest.sizes["item"] <= 501
    assert run.metrics["test"]["mean_score_before_calibration"] == pytest.approx(0.2, rel=0.15)


def test_being_known_does_not_depend_on_which_non_clicks_are_kept():
    log = impressions(rate=0.2, per_user=20, rows=4000).assign(item=np.arange(4000) // 2)
    periods = {"valid_start": "2024-01-25", "test_start": "2024-01-28"}
    every, few = (dien_tf.prepare(dataset=log, negative_rate=rate, **periods) for rate in (1, 0.1))
    assert few.schema.kinds["item"].values.equals(every.schema.kinds["item"].values)


def test_the_saved_model_has_the_calibration(small_run):
    assert small_run.calibration != (1, 0)
    row = rows_with_scores(small_run, SMALL_DATA).iloc[0]
    (score,) = small_run.scorer.score(row["history"], [row["item"]], user=row["user"])
    assert score == pytest.approx(row["score"], abs=1e-6)


@pytest.mark.slow
def test_another_negative_rate_and_a_refit_keep_the_scale(tmp_path):
    log = impressions(rate=0.05, per_user=20, rows=60_000)
    first = dien_tf.run(
        dataset=log[log["timestamp"] < log["timestamp"].quantile(0.7)],
        epochs=1,
        refit=True,
        negative_rate=0.1,
        out=tmp_path / "first",
    )
    # With no learning, the scale can only come from the carried weights.
    second = dien_tf.run(
        dataset=log, init_from=first, learning_rate=0, epochs=1, out=tmp_path / "second"
    )
    assert second.metrics["test"]["mean_score_before_calibration"] == pytest.approx(0.05, rel=0.2)
    rows = examples(dien_tf.prepare(dataset=log), "test")
    rows.assign(history=rows["history"].map("|".join)).to_csv(tmp_path / "rows.csv")
    for run in (first, second):
        scores = dien_tf.predict(run=run, input=tmp_path / "rows.csv", out=tmp_path / "out.csv")
        assert pd.read_csv(scores.path)["score"].mean() == pytest.approx(0.05, rel=0.15)


@pytest.mark.slow
def test_kuairand(tmp_path):
    run = dien_tf.run(
        dataset=shared("data/logs/kuairand/impressions.parquet"),
        columns={"item": "video_id", "timestamp": "time_ms"},
        time_zone="Asia/Shanghai",
        out=tmp_path,
    )
    test = run.metrics["test"]
    assert run.metrics["kernel"] == "fused" and test["calibration_error"] <= 0.02
    assert test["mean_score"] == pytest.approx(test["click_rate"], rel=0.05)
