"""One default run on a simulated news log: what it reports, how it serves, and `evaluate`."""

import json

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf

import dien_tf
from dien_tf import metrics
from dien_tf.config import Config
from dien_tf.data.input import schedule
from dien_tf.data.prepare.cache import prepare
from dien_tf.data.prepare.purpose import Purpose
from dien_tf.data.sources import frames
from dien_tf.workflows import defaults
from tests.support import (
    assert_close,
    command,
    counted_rows,
    examples,
    random_reviews,
    write_amazon,
)

DAY = 86_400_000
START = 1_704_067_200_000
PERIODS = {"valid_start": START + 6 * DAY, "test_start": START + 8 * DAY}
ITEMS = pd.DataFrame({"item": range(200), "topics": ["a|b", "b", "c|a", ""] * 50})


def news(days=10):
    """Each day has its own ten articles, so only counters can tell a good one from a bad one."""
    random, rows = np.random.default_rng(0), 12 * 1200
    page = np.arange(rows) // 4
    times = START + page * (4 * DAY // 1200)
    items = (times - START) // DAY * 10 + (page * 7 + np.arange(rows) % 4) % 10
    log = pd.DataFrame(
        {"visitor": random.integers(0, 60, rows)[page], "item": items, "timestamp": times}
    )
    log["label"] = random.random(rows) < random.beta(1, 4, 200)[items]
    return log[times < START + days * DAY]


@pytest.fixture(scope="module")
def spec():
    return {
        "events": {"files": news(), "columns": {"user": "visitor"}},
        "tables": [{"files": ITEMS, "on": "item"}],
        "item_fields": {"topics": "tags"},
    }


@pytest.fixture(scope="module")
def run(spec, tmp_path_factory):
    return dien_tf.run(dataset=spec, **PERIODS, out=tmp_path_factory.mktemp("news") / "run")


def test_it_ranks_items_that_training_never_saw_and_says_what_mattered(run):
    results = run.results
    assert results.config["preset"] == "tuned" and results.audit.unknown_share == 1
    assert results.test.auc > 0.7 and results.ranking.auc > 0.68
    assert next(iter(results.importance)) == "counter item"
    assert results.frozen.auc < 0.6 and f"{results.frozen.auc:.4f} with the counters frozen" in str(
        run
    )
    assert run.data.manifest.turnover["item"] > 0.5 > run.data.manifest.turnover["user"]


def test_it_stops_when_validation_stops_improving(spec, tmp_path):
    run = dien_tf.run(dataset=spec, **PERIODS, model="base", epochs=50, out=tmp_path)
    epoch = schedule.for_training(run.data, run.recipe).epoch_starts[1]
    assert 0 < run.results.steps - run.results.validation.step <= 2 * epoch


def test_every_way_of_serving_gives_the_frozen_scores(run, spec, tmp_path):
    rows = examples(dien_tf.prepare(dataset=spec, **PERIODS), "test")
    given = rows[["user", "item", "label"]].assign(history=rows["history"].map(list))
    plain = dien_tf.predict(run=run, input=given).scores
    times = {"timestamp": rows["time"], "history_timestamp": rows["history_times"].map(list)}
    timed = dien_tf.predict(run=run, input=given.assign(**times)).scores
    frozen = run.results.frozen
    assert metrics.log_loss(rows["label"], timed) == pytest.approx(frozen.log_loss, abs=1e-6)
    assert metrics.log_loss(rows["label"], plain) == pytest.approx(
        frozen.log_loss_without_times, abs=1e-6
    )
    assert np.abs(timed - plain).max() > 1e-3

    signatures = tf.saved_model.load(dien_tf.export(run=run, out=tmp_path)).signatures
    for row in rows.iloc[::150].itertuples():
        request = {"history": row.history, "candidates": [row.item], "user": row.user}
        moment = pd.Timestamp(row.time, unit="ms")
        for time in (row.time, row.time // 1000, moment, f"{moment.isoformat()}Z"):
            found = run.scorer.score(**request, time=time, history_time=row.history_times)
            assert_close(found, timed[[row.Index]])
        assert_close(run.scorer.score(**request), plain[[row.Index]])

        tensors = {
            "history_item": tf.constant([row.history], tf.string),
            "candidate_item": tf.constant([[row.item]]),
            "user": tf.constant([row.user]),
        }
        assert_close(signatures["serving_default"](**tensors)["probability"][0], plain[[row.Index]])
        tensors["time"] = tf.constant([row.time], tf.int64)
        tensors["history_time"] = tf.constant([row.history_times], tf.int64)
        assert_close(signatures["with_times"](**tensors)["probability"][0], timed[[row.Index]])


def test_a_small_time_is_seconds_whatever_its_type(run):
    times = (3600, 3600.0, np.int64(3600), "3600")
    assert {int(run.scorer.batch([], ["1"], time=t).rows["request_time"][0]) for t in times} == {
        3_600_000
    }


def test_a_time_that_could_be_read_in_two_ways_is_refused(run):
    with pytest.raises(dien_tf.DienError, match=r"time must be a time.*ISO"):
        run.scorer.score([], ["1"], time="01/02/2024")


def test_evaluate_on_the_training_log_reproduces_the_predictions(run, tmp_path):
    news().to_csv(tmp_path / "copy.csv", index=False)
    out = tmp_path / "evaluation"
    result = command(
        "evaluate", f"--run={run.folder}", f"--dataset={tmp_path}/copy.csv", f"--out={out}"
    )
    assert f"AUC {run.results.test.auc:.4f}" in result.stdout, result.stderr
    assert (out / "predictions.csv").read_bytes() == (run.folder / "predictions.csv").read_bytes()
    found = json.loads((out / "results.json").read_text())
    assert all(found[part] == run.metrics[part] for part in ("test", "ranking", "frozen"))
    with pytest.raises(dien_tf.DienError, match="holds other files"):
        dien_tf.evaluate(run=run, dataset=news(), out=out)


@pytest.mark.parametrize("split", ["time", "users"])
def test_evaluate_draws_the_same_sampled_negatives(split, tmp_path):
    options = write_amazon(tmp_path, random_reviews(users=400))
    run = dien_tf.run(
        **options, split=split, preset="tuned", model="base", epochs=1, out=tmp_path / "run"
    )
    found = dien_tf.evaluate(run=run, dataset=options["dataset"])
    pd.testing.assert_frame_equal(found.predictions, run.predictions)


def test_nothing_at_or_after_a_rows_time_changes_its_score(run):
    log, random = news(), np.random.default_rng(1)
    now = log["timestamp"].iloc[-500]
    is_later = log["timestamp"] > now
    changed = log.assign(
        label=log["label"] ^ (log["timestamp"] >= now),
        item=log["item"].mask(is_later, random.integers(0, 100, len(log))),
        visitor=log["visitor"].mask(is_later, random.integers(0, 9, len(log))),
    )
    more = log[log["timestamp"] == now].assign(item=lambda rows: rows["item"] - 10, label=True)
    found = dien_tf.evaluate(run=run, dataset=pd.concat([changed, more])).predictions
    before = run.predictions[run.predictions["time"] <= now]
    both = before.merge(found, on=["user", "item", "time"])
    assert len(both) == len(before) and (both["label_x"] != both["label_y"]).any()
    np.testing.assert_allclose(both["score_x"], both["score_y"], atol=1e-6)


def test_a_later_log_goes_on_from_the_runs_counters(run, spec):
    def item_and_user_counters(log, **options):
        path = frames.stored_spec(spec | {"events": spec["events"] | {"files": log}}, None)
        config = Config.from_options({"dataset": path, **options})
        purpose = Purpose(with_counters=True, earlier=run.data)
        rows = counted_rows(prepare(config.source, config.protocol, purpose), "test")
        return np.stack(rows["counters"])[:, : data_columns["user x item"].stop]

    data_columns = run.data.manifest.counting.columns
    periods = {"valid_start": START + 21 * DAY // 2, "test_start": START + 11 * DAY}
    whole, new_days = news(12), news(12)[len(news()) :]
    expected = item_and_user_counters(whole, **periods)
    for log in (new_days, whole[len(news(7)) :]):
        np.testing.assert_allclose(
            item_and_user_counters(log, **periods), expected, rtol=1e-5, atol=1e-9
        )
    found = dien_tf.evaluate(run=run, dataset=new_days)
    assert found.results.test.rows == len(new_days) and found.results.test.auc > 0.68


def test_a_run_that_went_on_from_another_is_reproduced_and_keeps_its_counters(run, spec, tmp_path):
    new_days = spec | {"events": spec["events"] | {"files": news(12)[len(news()) :]}}
    later = dien_tf.run(dataset=new_days, init_from=run, epochs=1, out=tmp_path)
    assert later.results.test.auc > 0.65
    pd.testing.assert_frame_equal(
        dien_tf.evaluate(run=later, dataset=new_days).predictions, later.predictions
    )
    other_counters = new_days | {"counters": [["topics"]]}
    with pytest.raises(dien_tf.DienError, match="give the same `counters`"):
        dien_tf.run(dataset=other_counters, init_from=run)
    with pytest.raises(dien_tf.DienError, match="need --split=time"):
        dien_tf.run(dataset=new_days, init_from=run, split="users")
    with pytest.raises(dien_tf.DienError, match=r"different run \(what is counted"):
        dien_tf.run(dataset=spec | {"counters": [["topics"]]}, **PERIODS, out=run.folder)


def test_evaluate_scores_rows_that_were_trained_on_only_when_told_to(run):
    with pytest.raises(dien_tf.DienError, match="give --test_start"):
        dien_tf.evaluate(run=run, dataset=news(5))
    found = dien_tf.evaluate(run=run, dataset=news(5), test_start="2024-01-04")
    assert found.results.test.rows == 2400 and "may have trained on" in str(found)
    with pytest.raises(dien_tf.DienError, match="had real non-clicks"):
        dien_tf.evaluate(run=run, dataset=news().drop(columns="label"))


def test_amazon_keeps_the_papers_preset_even_as_a_prepared_folder(tmp_path):
    options = write_amazon(tmp_path, random_reviews())
    for dataset in (options, {"dataset": dien_tf.prepare(**options).folder}):
        assert defaults.resolved(dataset).shortcuts.preset == "paper"
    assert defaults.resolved({}).shortcuts.preset == "tuned"


def test_two_replicas_train_on_counters_and_times(spec, tmp_path):
    run = dien_tf.run(dataset=spec, **PERIODS, cpu_replicas=2, epochs=1, out=tmp_path)
    assert run.results.replicas == 2 and run.results.test.auc > 0.65
