"""A click logged as a second row joins its impression, and an item shown twice stays two rows."""

import numpy as np
import pandas as pd
import pytest

import dien_tf
from dien_tf.data.store.manifest import SPLITS
from tests.support import examples, shared

START, DAY = 1_704_067_200, 86_400


def impressions(count=3000, items=500, seed=0):
    """One row for each impression, with clicks that nothing predicts."""
    random = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "user": random.integers(0, count // 30, count).astype(str),
            "item": random.integers(0, items, count).astype(str),
            "timestamp": START + random.choice(10 * DAY, count, replace=False),
            "label": (random.random(count) < 0.3).astype(int),
        }
    )


def shown_again(log, seconds, rates=0.3):
    """Each item is shown a second time, and both showings are clicked at its rate."""
    twice = pd.concat([log, log.assign(timestamp=log["timestamp"] + seconds)], ignore_index=True)
    chances = np.random.default_rng(1).random(len(twice))
    return twice.assign(label=(chances < np.resize(rates, len(twice))).astype(int))


def with_click_rows(log, delay):
    clicks = log.assign(timestamp=log["timestamp"] + delay)[log["label"] == 1]
    return pd.concat([log.assign(label=0), clicks], ignore_index=True)


def all_rows(data):
    return pd.concat([examples(data, split) for split in SPLITS], ignore_index=True)


def labels(rows):
    return sorted(zip(rows["user"], rows["item"], rows["label"], strict=True))


def pages(second_of_day):
    """Each user sees one page. Unjoined, only a click can have another click in its history."""
    log = impressions(30_000)
    users = log.index // 6
    log = log.assign(user=users.astype(str), timestamp=START + users % 10 * DAY + second_of_day)
    return log.drop_duplicates(["user", "item"])


@pytest.mark.parametrize(
    ("second_of_day", "delays"),
    [(100, [0]), (100, range(1, 30)), (DAY - 1, range(1, 30))],
    ids=["at once", "seconds later", "after midnight"],
)
def test_random_clicks_as_second_rows_score_a_half(tmp_path, second_of_day, delays):
    log = pages(second_of_day)
    delay = np.random.default_rng(0).choice(delays, len(log))
    options = {"model": "din", "epochs": 1, "learning_rate": 0.01, "held_out_days": 2}
    run = dien_tf.run(dataset=with_click_rows(log, delay), out=tmp_path, **options)
    assert run.metrics["test"]["auc"] == pytest.approx(0.5, abs=0.025)  # three standard errors
    assert run.metrics["data"]["joined_clicks"] == log["label"].sum()
    tested = log[log["timestamp"] >= START + 8 * DAY]
    assert labels(run.predictions) == labels(tested)


def test_a_click_enters_histories_once_and_when_it_happened():
    log = impressions()
    data = dien_tf.prepare(dataset=with_click_rows(log, 600))
    rows, clicks = all_rows(data), log[log["label"] == 1]
    assert sorted(rows["time"]) == sorted(log["timestamp"] * 1000)
    click_times = ((clicks["timestamp"] + 600) * 1000).groupby(clicks["user"]).agg(sorted)
    for row in rows.itertuples():
        assert list(row.history_times) == [t for t in click_times[row.user] if t < row.time]
    kept, text = len(log) + len(clicks), dien_tf.describe(data)
    assert f"{kept:,} events = {kept:,} kept + 0 dropped" in text
    assert f"{len(clicks):,} clicks, logged as second rows" in text


@pytest.mark.parametrize("seconds", [2, 40, 600])
@pytest.mark.parametrize("kind", ["plain", "favourites", "never after a click"])
def test_an_item_shown_twice_stays_two_rows(kind, seconds):
    log = shown_again(impressions(), seconds)
    if kind == "favourites":  # only the items that are often clicked come back
        favourites = shown_again(impressions(600, seed=2), seconds, rates=0.5)
        log = pd.concat([favourites, shown_again(impressions(), 3 * DAY, rates=0.01)])
    if kind == "never after a click":
        log = log[log.groupby(["user", "item"])["label"].shift(fill_value=0) == 0]
    data = dien_tf.prepare(dataset=log)
    assert data.manifest.joined_clicks == 0
    assert labels(all_rows(data)) == labels(log)


@pytest.mark.parametrize("share", [1, 0.2])
def test_second_rows_are_told_from_items_shown_again_in_the_same_log(share):
    log = shown_again(impressions(), 120)
    two_rows = log["user"].astype(int) < 100 * share
    delays = np.random.default_rng(0).integers(0, 40, two_rows.sum())
    mixed = pd.concat([with_click_rows(log[two_rows], delays), log[~two_rows]])
    data = dien_tf.prepare(dataset=mixed)
    assert labels(all_rows(data)) == labels(log)
    shuffled = dien_tf.prepare(dataset=mixed.sample(frac=1, random_state=0))
    assert shuffled.manifest.fingerprint == data.manifest.fingerprint


CASES = {  # an item's rows as (second, label, request), and the targets as (second, label)
    "double click": ([(0, 0, None), (3, 1, None), (4, 1, None)], [(0, 1)]),
    "no impression": ([(0, 1, None)], [(0, 1)]),
    "the latest": ([(0, 0, None), (5, 0, None), (8, 1, None)], [(0, 0), (5, 1)]),
    "click first": ([(0, 1, None), (1, 0, None)], [(0, 1), (1, 0)]),
    "hours later": ([(0, 0, None), (9000, 1, None)], [(0, 0), (9000, 1)]),
    "same request": ([(0, 0, "a"), (8995, 0, "b"), (9000, 1, "a")], [(0, 1), (8995, 0)]),
    "other request": ([(0, 0, "c"), (2, 1, "d")], [(0, 0), (2, 1)]),
    "only the impression has a request": ([(0, 0, "e"), (2, 1, None)], [(0, 1)]),
    "only the click has a request": ([(0, 0, None), (2, 1, "f")], [(0, 1)]),
}


def test_which_impression_a_click_joins():
    cases = pd.DataFrame(
        {"item": item, "timestamp": START + second, "label": label, "request": request}
        | {"user": "ann", "category": None if label else "shown"}
        for item, (rows, _) in CASES.items()
        for second, label, request in rows
    )
    data = dien_tf.prepare(dataset=pd.concat([with_click_rows(impressions(), 3), cases]))
    rows = examples(data, "train").query("user == 'ann'")
    for item, (_, expected) in CASES.items():
        found = rows[rows["item"] == item]
        assert list(zip(found["time"] // 1000 - START, found["label"], strict=True)) == expected
    assert data.schema.items.set_index("item")["category"]["double click"] == "shown"


def test_a_few_suspects_give_a_warning_and_the_option_settles_it(tmp_path, caplog):
    log = impressions()
    few = pd.concat([with_click_rows(log[:60], 2), log[60:]])
    few.to_csv(tmp_path / "log.csv", index=False)
    assert dien_tf.prepare(dataset=few).manifest.joined_clicks == 0
    assert "give --join_clicks" in caplog.text

    spec = tmp_path / "log.toml"
    spec.write_text('join_clicks = true\n[events]\nfiles = "log.csv"')
    assert labels(all_rows(dien_tf.prepare(dataset=spec))) == labels(log)
    assert labels(all_rows(dien_tf.prepare(dataset=spec, join_clicks=False))) == labels(few)


def test_a_tiny_log_is_not_joined_on_a_coincidence():
    log = with_click_rows(impressions(30), 0)
    assert dien_tf.prepare(dataset=log, preset="paper").manifest.joined_clicks == 0


def test_a_real_log_is_left_alone_and_comes_back_from_second_rows():
    names = {"user_id": "user", "video_id": "item", "time_ms": "timestamp", "is_click": "label"}
    log = pd.read_parquet(shared("data/logs/kuairand/impressions.parquet"), columns=list(names))
    log = log.rename(columns=names).astype({"user": str, "item": str})
    assert dien_tf.prepare(dataset=log, preset="paper").manifest.joined_clicks == 0

    # Two clicked showings at one instant cannot be told from a double click.
    log = log[log["user"].str.endswith("0")].drop_duplicates(["user", "item", "timestamp"])
    assert labels(all_rows(dien_tf.prepare(dataset=with_click_rows(log, 100)))) == labels(log)
