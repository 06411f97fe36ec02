import numpy as np
import pandas as pd
import pytest
import tensorflow as tf

import dien_tf
from dien_tf.config import Config
from dien_tf.data.prepare.cache import prepare
from dien_tf.data.prepare.purpose import Purpose
from dien_tf.data.sources import frames
from dien_tf.data.store.manifest import SPLITS
from dien_tf.workflows import defaults
from tests.support import SMALL_DATA, assert_close, examples

DAY = 86_400


def log(days):
    """Each day brings one new item, and item 0 is the one that gets clicked."""
    random = np.random.default_rng(0)
    day = np.repeat(np.arange(days), 200)
    item = np.array([random.choice([0, 1, 100 + today]) for today in day])
    times = 19_700 * DAY + day * DAY + np.arange(len(day)) % 200
    return pd.DataFrame(
        {"user": np.arange(len(day)) % 9, "item": item, "timestamp": times, "label": item == 0}
    )


@pytest.fixture(scope="module")
def yesterday(tmp_path_factory):
    return dien_tf.run(dataset=log(10), refit=True, out=tmp_path_factory.mktemp("run"))


def test_refit_learns_the_held_out_days_and_keeps_the_earlier_metrics(yesterday, tmp_path):
    plain = dien_tf.run(dataset=log(10), out=tmp_path)
    assert yesterday.metrics["test"] == plain.metrics["test"] and "from before" in str(yesterday)
    assert "109" not in set(plain.data.schema.kinds["item"].values)
    assert len(set(plain.scorer.score(["0"], ["109", "never seen"]))) == 1
    assert len(set(yesterday.scorer.score(["0"], ["109", "never seen"]))) == 2


def test_weights_carry_over_by_raw_id_and_are_tested_on_new_rows(yesterday, tmp_path):
    recent = log(13)[1000:]
    today = dien_tf.run(dataset=recent, init_from=yesterday.folder, learning_rate=0, out=tmp_path)
    assert {"100", "110"} <= set(today.data.schema.kinds["item"].values)
    tables = [run.load_model().embedding.table.numpy() for run in (yesterday, today)]
    for item in ("0", "1", "100", "109", "110"):
        rows = [
            run.data.schema.kinds["item"].encode(tf.constant([item])).ids[0].numpy()
            for run in (yesterday, today)
        ]
        assert_close(tables[1][rows[1]], tables[0][rows[0]], 0)
    assert today.data.manifest.periods["validation"] > log(10)["timestamp"].max() * 1000


def test_one_new_day_is_divided_between_validation_and_test(yesterday, tmp_path):
    today = dien_tf.run(dataset=log(11), init_from=yesterday.folder, epochs=1, out=tmp_path)
    assert today.metrics["validation"]["rows"] + today.metrics["test"]["rows"] == 200


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"dataset": log(10)}, "no target is later"),
        ({"valid_start": 19_705 * DAY}, "must start then or later"),
        ({"split": "users"}, "has counters, which need --split=time"),
        ({"gate": "released"}, "has gate=paper"),
        ({"dataset": log(13).assign(category="c")}, "has the fields"),
    ],
)
def test_what_would_leak_or_not_fit_is_refused(yesterday, tmp_path, options, message):
    with pytest.raises(dien_tf.DienError, match=message):
        dien_tf.run(**{"dataset": log(13)} | options, init_from=yesterday.folder, out=tmp_path)


@pytest.mark.parametrize("whole_days", [False, True])
@pytest.mark.parametrize(
    ("first_day", "end_day", "expected"),
    [(10, 11, [160, 20, 20]), (10, 12, [200, 100, 100]), (8, 11, [400, 100, 100])],
)
def test_the_new_days_alone_are_enough(yesterday, whole_days, first_day, end_day, expected):
    new = log(end_day)[200 * first_day :]
    if whole_days:
        new = new.assign(timestamp=new["timestamp"] // DAY * DAY, user=new.index % 200)
    config = Config.from_options({"dataset": frames.stored(new, None)})
    data = prepare(config.source, config.protocol, Purpose(earlier=yesterday.data))
    assert [data.manifest.total(split) for split in SPLITS] == pytest.approx(expected, abs=3)
    assert examples(data, "train")["time"].max() < data.manifest.trained_until


@pytest.mark.slow
def test_whole_days_retrain_day_after_day_with_the_first_preset(tmp_path):
    days = log(7).assign(timestamp=lambda rows: rows["timestamp"] // DAY * DAY)
    days["user"] = days.index % 200
    options = {"refit": True, "epochs": 1}
    run = dien_tf.run(dataset=days[:1000], preset="released", **options, out=tmp_path / "4")
    for day in (5, 6):
        new = days[200 * day : 200 * day + 200]
        run = dien_tf.run(dataset=new, init_from=run, **options, out=tmp_path / str(day))
    assert run.recipe.gate == "released" and "106" in set(run.data.schema.kinds["item"].values)


def test_a_split_by_users_cannot_follow_one_by_time(small_run, tmp_path):
    with pytest.raises(dien_tf.DienError, match="may have trained on these held-out rows"):
        dien_tf.run(**SMALL_DATA, split="users", init_from=small_run, out=tmp_path)


def test_tuned_goes_on_gently_unless_told_otherwise(yesterday):
    recipe = defaults.resolved({"init_from": yesterday}).recipe
    assert (recipe.learning_rate, recipe.weight_decay) == (yesterday.recipe.learning_rate / 20, 0)
    assert defaults.resolved({"init_from": yesterday, "learning_rate": 1}).recipe.learning_rate == 1
