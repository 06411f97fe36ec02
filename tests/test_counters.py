"""Counters hold exactly what was known before a row, and nothing that gives its label away."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

import dien_tf
from dien_tf.features.counters import state
from dien_tf.features.counters.counting import HISTORY_FIELDS, file_name
from tests.support import counted_rows, examples, shared

MINUTE, HOUR, DAY = 60_000, 3_600_000, 86_400_000
START = 1_704_067_200_000
PERIODS = {"valid_start": START + 2 * DAY, "test_start": START + 3 * DAY}


def pages(seed, count=60, labelled=True):
    """Pages of three rows. Times cluster, so that delays and ties matter."""
    random = np.random.default_rng(seed)
    began = (
        START + random.integers(0, 16, count) * 6 * HOUR + random.integers(0, 4, count) * 5 * MINUTE
    )
    log = pd.DataFrame(
        {"request": np.arange(count), "user": random.integers(0, 4, count), "began": began}
    )
    log = log.loc[log.index.repeat(3)].reset_index(drop=True)
    log["item"] = (np.repeat(random.integers(0, 6, count), 3) + log.index % 3) % 6
    log["category"] = log["item"] % 2
    # A page's last row is logged after the delay has passed.
    log["timestamp"] = log["began"] + log.index % 3 * 7 * MINUTE + log["request"]
    log["began"] += log["request"]
    log["label"] = random.random(len(log)) < 0.5 if labelled else True
    return log.astype(dict.fromkeys(["user", "item", "category", "request"], "str"))


def with_previous_items(log):
    clicks = log[log["label"]].sort_values("timestamp")
    pasts = [
        [
            None,
            None,
            *clicks["item"][(clicks["user"] == row.user) & (clicks["timestamp"] < row.began)],
        ]
        for row in log.itertuples()
    ]
    return log.assign(
        **{name: [past[-back] for past in pasts] for back, name in enumerate(HISTORY_FIELDS, 1)}
    )


def reading_by_definition(log, row, key, before, labelled):
    earlier = log[log["timestamp"] < before]
    for field in key:
        earlier = earlier[earlier[field] == row[field]]
    ages = (before - earlier["timestamp"]).to_numpy()
    measures = [earlier["label"].to_numpy(), 1] if labelled else [1]
    counts = [
        np.sum(measure * 0.5 ** (ages / half_life))
        for half_life in (HOUR, DAY, 7 * DAY, np.inf)
        for measure in measures
    ]
    return [*counts, *([ages.min() / 1000, ages.max() / 1000] if len(ages) else [0, 0])]


@pytest.mark.parametrize("labelled", [True, False])
@settings(max_examples=2, phases=[Phase.generate])
@given(seed=st.integers(0, 999), delay=st.sampled_from([600, 0]))
def test_each_reading_is_what_its_definition_says(labelled, seed, delay):
    log = pages(seed, labelled=labelled)
    spec = {"events": {"files": log.drop(columns="began")}, "counters": [["category"]]}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("dien_tf.data.prepare.pipeline._PARTITION_EVENTS", 70)
        rate = 0.3 if labelled else 1
        data = dien_tf.prepare(dataset=spec, **PERIODS, counter_delay=delay, negative_rate=rate)
    keys, log = data.manifest.counting.keys, with_previous_items(log)
    assert ["user", "category"] in keys and ["category"] in keys
    of_page = log.drop_duplicates("request").set_index("request")

    for split, frozen in [("train", False), ("test", False), ("test", True)]:
        for row in counted_rows(data, split, frozen).iloc[::3].itertuples():
            page = of_page.loc[row.request]
            fields = {**page, "item": row.item, "category": str(int(row.item) % 2)}
            staleness = round(1000 * float(row.counters[-1]))
            own = min(page["began"], PERIODS["test_start"]) if frozen else page["began"] - staleness
            others = own if frozen else min(own, page["began"] - 1000 * delay)
            expected = [
                reading_by_definition(log, fields, key, own if "user" in key else others, labelled)
                for key in keys
            ]
            assert staleness == 0 or frozen or split == "train"
            np.testing.assert_allclose(row.counters[:-1], np.ravel(expected), rtol=1e-3, atol=1e-6)


@given(
    st.lists(st.tuples(st.integers(0, 3), st.integers(0, 99), st.booleans())), st.integers(0, 99)
)
def test_a_saved_state_and_later_events_give_the_state_of_them_all(events, saved_at):
    keys, hours, clicks = np.array(events, np.int64).reshape(-1, 3).T
    entries = state.of_events(keys, hours * HOUR, np.column_stack([clicks, clicks >= 0]))
    saved = state.Totals([entries]).state_before(saved_at * HOUR)
    asked = np.arange(505) % 5, np.arange(505) // 5 * HOUR
    resumed = state.ContinuedTotals(saved, saved_at * HOUR, entries).read(*asked)
    np.testing.assert_allclose(resumed, state.Totals([entries]).read(*asked), rtol=1e-5, atol=1e-12)


def test_a_click_logged_as_a_second_row_counts_once_and_from_its_own_time():
    shown = pd.DataFrame(
        {"user": "u", "item": "a", "timestamp": [0, 2 * DAY, 3 * DAY + 1000], "label": 0}
    )
    later = [("u", "a", 3 * DAY + 9000, 1), ("u", "b", 3 * DAY + 5000, 0), ("u", "b", 4 * DAY, 0)]
    log = pd.concat([shown, pd.DataFrame(later, columns=shown.columns)])
    data = dien_tf.prepare(
        dataset=log.assign(timestamp=log["timestamp"] + START), join_clicks=True, **PERIODS
    )
    of_user = np.stack(counted_rows(data, "test")["counters"])[
        :, data.manifest.counting.columns["user"]
    ]
    assert of_user[:, -4:-2].tolist() == [[0, 2], [0, 3], [1, 4]]  # clicks and impressions, ever


def test_a_negative_is_among_other_users_next_thousand_targets():
    count = 9000
    users, times = np.arange(count) // 30 % 7, START + np.arange(count) * 40_000
    log = pd.DataFrame({"user": users, "item": np.arange(count), "timestamp": times})
    data = dien_tf.prepare(dataset=log, **PERIODS)
    for split in ("train", "validation", "test"):
        rows = examples(data, split).astype({"item": int, "user": int})
        negatives, positives = (rows[rows["label"] == label] for label in (0, 1))
        ahead = negatives["item"].to_numpy() - positives["item"].to_numpy()
        assert ahead.min() > 0 and np.quantile(ahead, 0.99) < 1000
        assert (users[negatives["item"]] != negatives["user"]).all()
        assert negatives["item"].max() <= positives["item"].max() + 30  # never a later split's
    draws = {shard.draw for shard in data.manifest.shards}
    assert len(draws) == 4 and data.manifest.without_negative <= 3 * 30


def test_a_negative_is_not_an_item_that_did_not_exist_yet():
    random, count = np.random.default_rng(0), 4000
    items = np.arange(count) // 1000 * 30 + random.integers(0, 30, count)  # new ones each day
    times = START + np.arange(count) * DAY // 1000
    log = pd.DataFrame({"user": random.integers(0, 99, count), "item": items, "timestamp": times})
    rows = examples(dien_tf.prepare(dataset=log, **PERIODS), "train")
    is_new = rows["item"].astype(int).map(log.groupby("item")["timestamp"].min()) >= rows["time"]
    of_negatives, of_positives = is_new.groupby(rows["label"]).mean()
    assert of_negatives == pytest.approx(of_positives, abs=0.02)


def test_the_split_by_users_and_the_papers_presets_have_neither_counters_nor_times():
    for options in ({"split": "users"}, {"preset": "paper"}, {"protocol": "industrial"}):
        assert dien_tf.prepare(demo_users=100, **options).manifest.counting is None


def test_only_the_latest_keys_of_a_counter_are_saved(monkeypatch, tmp_path):
    monkeypatch.setattr("dien_tf.data.prepare.counters.MOST_SAVED_KEYS", 10)
    times = START + np.arange(96) * HOUR
    log = pd.DataFrame({"user": "u", "item": range(96), "timestamp": times, "label": [0, 1] * 48})
    data = dien_tf.prepare(dataset=log, **PERIODS, cache_dir=tmp_path)
    entries = np.load(data.folder / file_name(PERIODS["test_start"]))
    assert (np.diff(entries["key"]) > 0).all()
    assert sorted(entries["last"][:10]) == times[62:72].tolist()


def test_a_specs_delay_holds_for_rows_that_bring_their_own_histories():
    log = pd.DataFrame(
        {"user": "u", "item": "a", "history": "b", "timestamp": START + np.arange(96) * HOUR}
    )
    spec = {"events": {"files": log.assign(label=log.index % 2)}, "delay_seconds": 86_400}
    data = dien_tf.prepare(dataset=spec, **PERIODS)
    of_user = counted_rows(data, "test")["counters"][0][data.manifest.counting.columns["user"]]
    assert of_user[-3] == 48  # the impressions of the first two days, and not of the third


def test_a_field_may_have_a_name_that_preparation_has_a_use_for():
    names = ["draw", "previous", "request_time"]
    log = pages(0).assign(**{name: lambda rows: rows["user"] for name in names})
    spec = {"events": {"files": log}, "context_fields": dict.fromkeys(names, "categorical")}
    rows = examples(dien_tf.prepare(dataset=spec, **PERIODS), "test")
    assert all(rows[f"field/{name}"].equals(rows["field/user"]) for name in names)


def test_a_counter_of_an_unknown_field_names_the_valid_ones():
    spec = {"events": {"files": pages(0)}, "counters": [["item", "colour"]]}
    with pytest.raises(dien_tf.DienError, match="by colour; the valid fields are item, category"):
        dien_tf.prepare(dataset=spec, **PERIODS)


REAL_LOGS = {
    "kuairand/impressions.parquet": ["user_id", "video_id", "time_ms", "is_click"],
    "globo.parquet": ["user_id", "click_article_id", "click_timestamp"],
    "online_retail.parquet": ["CustomerID", "StockCode", "InvoiceDate"],
}


@pytest.mark.parametrize("name", REAL_LOGS)
@pytest.mark.slow
def test_a_real_log_with_its_signal_shuffled_scores_chance(name, tmp_path, monkeypatch):
    # One epoch reads one draw of the negatives.
    monkeypatch.setattr("dien_tf.data.prepare.counter_plan._MOST_DRAWS", 1)
    log = pd.read_parquet(shared(f"data/logs/{name}"), columns=REAL_LOGS[name])
    log.columns = ["user", "item", "timestamp", "label"][: len(log.columns)]
    signal = "label" if "label" in log else "item"
    log[signal] = np.random.default_rng(0).permutation(log[signal])
    run = dien_tf.run(
        dataset=log, epochs=1, max_history=5, cache_dir=tmp_path, out=tmp_path / "run"
    )
    assert run.results.test.auc == pytest.approx(0.5, abs=0.01)
    assert run.results.frozen.auc == pytest.approx(0.5, abs=0.01)
    assert run.results.test.log_loss < np.log(2) + 0.002
