import numpy as np
import pandas as pd
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

import dien_tf
from dien_tf.data.store.manifest import SPLITS
from tests.support import SMALL_DATA, SMALL_RUN, examples, python

HOUR, DAY = 3600, 86_400
START = 1_704_067_200
PINNED = {"valid_start": START + 6 * DAY, "test_start": START + 8 * DAY}


def events(first_hour, end_hour, largest_id):
    ids = st.integers(0, largest_id)
    row = st.tuples(
        ids, ids, st.integers(first_hour // 12, end_hour // 12 - 1), ids, st.integers(0, 1)
    )
    return st.lists(row, min_size=8, max_size=40)


def frame(rows, labelled):
    log = pd.DataFrame(rows, columns=["user", "item", "timestamp", "category", "label"])
    log["timestamp"] = START + log["timestamp"] * 12 * HOUR
    return log if labelled else log.drop(columns="label")


@settings(max_examples=10, phases=[Phase.generate])
@given(
    events(0, 144, 4), events(144, 192, 5), events(192, 240, 6), events(192, 240, 6), st.booleans()
)
def test_the_test_period_reaches_nothing_earlier(train, validation, test, other_test, labelled):
    rows = [
        (0, 0, 0, 0, 1),
        (0, 1, 0, 0, 0),
        (1, 2, 0, 0, 1),
        (0, 2, 12, 0, 1),
        (1, 0, 12, 0, 1),
        (1, 1, 12, 0, 0),
        *train,
        *validation,
    ]
    first, *others = (
        dien_tf.prepare(dataset=frame(rows + last, labelled), **PINNED)
        for last in (test, other_test, [])
    )
    for other in others:
        for split in SPLITS[:2]:
            pd.testing.assert_frame_equal(examples(other, split), examples(first, split))
        for name, vocabulary in first.schema.kinds.items():
            assert vocabulary.values.equals(other.schema.kinds[name].values)

    log = frame(rows + test, labelled)
    clicks = log[log["label"] == 1] if labelled else log
    for split in (split for split in SPLITS if first.manifest.total(split)):
        for row in examples(first, split).itertuples():
            earlier = clicks[
                (clicks["user"] == int(row.user)) & (clicks["timestamp"] * 1000 < row.time)
            ]
            assert list(row.history_times) == sorted(earlier["timestamp"] * 1000)


def test_the_machines_time_zone_changes_nothing(tmp_path):
    times = pd.date_range("2024-03-01", periods=400, freq="67min")
    pd.DataFrame({"user": np.arange(400) % 7, "item": np.arange(400) % 11, "time": times}).to_csv(
        tmp_path / "log.csv"
    )
    code = "import dien_tf, sys\n"
    code += "print(dien_tf.prepare(dataset=sys.argv[1], cache_dir=sys.argv[2]).manifest)"
    manifest = dien_tf.prepare(dataset=tmp_path / "log.csv").manifest
    assert python(code, tmp_path / "log.csv", tmp_path, TZ="Pacific/Chatham") == f"{manifest}\n"
    shifted = dien_tf.prepare(dataset=tmp_path / "log.csv", time_zone="America/New_York").manifest
    assert shifted.starts_shown["test"].endswith("00:00:00-04")


def test_the_industrial_protocol():
    data = dien_tf.prepare(**SMALL_DATA, protocol="industrial")
    rows = {split: examples(data, split) for split in SPLITS}
    days = {split: sorted(set((rows[split]["time"] // 1000 - START) // DAY)) for split in SPLITS}
    assert days == {"train": list(range(14, 62)), "validation": [62], "test": [63]}
    ages = [row.time - row.history_times[0] for row in rows["train"].itertuples() if row.history]
    assert 13.9 < max(ages) / 1000 / DAY <= 14


@pytest.mark.parametrize("split", ["time", "users"])
def test_a_log_with_shuffled_items_scores_chance(tmp_path, split):
    random, count = np.random.default_rng(0), 100_000
    log = pd.DataFrame(
        {
            "user": random.integers(0, 30_000, count),
            "item": random.zipf(1.2, count) % 3000,
            "timestamp": START + random.integers(0, 30 * DAY, count),
        }
    )
    results = dien_tf.run(dataset=log, split=split, epochs=1, batch_size=512, out=tmp_path).metrics
    assert results["test"]["auc"] == pytest.approx(0.5, abs=0.025)  # 3 standard errors
    assert results["audit"]["best_rule_auc"] < 0.525


def test_scores_are_corrected_for_down_sampled_negatives(tmp_path):
    options = SMALL_RUN | {"demo_users": 3000, "learning_rate": 0.002, "negative_rate": 0.1}
    run = dien_tf.run(**options, out=tmp_path)
    kept = run.data.manifest.total("train", "positives") / run.data.manifest.total("train")
    test = run.metrics["test"]
    assert kept > 5 * test["click_rate"]
    assert test["mean_score"] == pytest.approx(test["click_rate"], rel=0.1)
