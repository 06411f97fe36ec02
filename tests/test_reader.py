import collections

import numpy as np
import pandas as pd
import pytest

import dien_tf
from dien_tf.data.input.reader import Share
from tests.support import SMALL_DATA, examples, impressions, training_batches


@pytest.fixture(scope="module")
def data():
    return dien_tf.prepare(**SMALL_DATA)


def rows_of(batch):
    """(history, its negatives, candidate, context, label) for each row."""
    behaviours = batch.steps["item/ids"].numpy()[:, 0].tolist()
    negatives = (
        []
        if "negative/ids" not in batch.steps
        else batch.steps["negative/ids"].numpy()[:, 0].tolist()
    )
    starts = batch.starts.numpy()
    return [
        (tuple(behaviours[span]), tuple(negatives[span]), *rest)
        for span, *rest in zip(
            map(slice, starts, starts + batch.lengths.numpy()),
            batch.rows["item/ids"].numpy()[:, 0].tolist(),
            batch.rows["context/ids"].numpy()[:, 0].tolist(),
            batch.rows["label"].numpy().tolist(),
            strict=True,
        )
    ]


def steps(data, first=0, negatives=False, **options):
    options |= {"batch_size": 2048, "epochs": 2, "max_history": 5}
    batches = training_batches(data, first, auxiliary_weight=float(negatives), **options)
    return [rows_of(batch) for batch in batches]


def test_each_epoch_holds_every_row_once_with_its_latest_behaviours(data, monkeypatch):
    monkeypatch.setattr("dien_tf.data.input.schedule.WINDOW_SHARDS", 3)
    row_of = {item: row for row, item in enumerate(data.schema.kinds["item"].values, 1)}
    stored = examples(data, "train")
    expected = collections.Counter(
        (tuple(row_of.get(item, 0) for item in history[-5:]), (), *rest)
        for history, *rest in stored[["history", "field/item", "field/user", "label"]].values
    )
    rows = [row for step in steps(data) for row in step]
    first, second = rows[: len(stored)], rows[len(stored) :]
    assert collections.Counter(first) == collections.Counter(second) == expected
    assert first != second


def test_a_step_is_the_same_wherever_it_starts_and_however_it_is_divided(data):
    options = {"negatives": True, "unknown_rate": 0.1}
    whole = steps(data, **options)
    assert steps(data, first=13, **options) == whole[13:]
    assert steps(data, seed=1, **options) != whole
    workers = [steps(data, share=Share(worker, 3, 2), **options) for worker in range(3)]
    for index, step in enumerate(whole):
        parts = [part for worker in workers for part in worker[2 * index : 2 * index + 2]]
        assert sorted(row for part in parts for row in part) == sorted(step)


def test_auxiliary_negatives_follow_popularity_and_are_never_the_behaviour(data):
    pairs = np.array(
        [
            pair
            for step in steps(data, negatives=True)
            for row in step
            for pair in zip(*row[:2], strict=True)
        ]
    )
    assert (pairs[:, 0] != pairs[:, 1]).all()
    assert np.corrcoef(np.bincount(pairs[:, 0]), np.bincount(pairs[:, 1]))[0, 1] > 0.95


def test_unknown_ids_replace_clicks_and_non_clicks_alike(data):
    rows = np.array([row[2:] for step in steps(data, unknown_rate=0.2) for row in step])
    for label in (0, 1):
        assert (rows[rows[:, 2] == label, 0] == 0).mean() == pytest.approx(0.2, abs=0.02)


@pytest.mark.parametrize(("preset", "size"), [("paper", 128), ("tuned", 1024)])
def test_batches_are_even_and_mix_users_when_clicks_are_rare(preset, size):
    data = dien_tf.prepare(dataset=impressions(0.006, 1000, 60_000))
    users = [
        batch.rows["context/ids"][:, 0].numpy()
        for batch in training_batches(data, preset=preset, batch_size=size, epochs=1)
    ]
    assert sum(map(len, users)) == data.manifest.total("train")
    assert all(0.9 * size < len(batch) < 1.1 * size for batch in users)
    assert min(len(set(batch)) for batch in users) > 15


def test_a_bots_rows_are_divided_among_batches():
    bot = pd.DataFrame({"user": "bot", "item": 1, "timestamp": 1_704_067_200 + np.arange(20_000)})
    log = pd.concat([bot.assign(label=bot.index < 100), impressions(0.1, 20, 4000)])
    data = dien_tf.prepare(dataset=log, valid_start="2024-01-20", test_start="2024-01-25")
    assert max(len(batch.rows["label"]) for batch in training_batches(data, epochs=1)) <= 132


@pytest.mark.parametrize("options", [{}, {"split": "users"}])
@pytest.mark.parametrize("labelled", [True, False])
def test_tuned_keeps_to_max_history_and_batch_size_on_long_timelines(labelled, options):
    log = impressions(0.5, 200, 40_000)
    data = dien_tf.prepare(dataset=log if labelled else log.drop(columns="label"), **options)
    batches = list(training_batches(data, preset="tuned", batch_size=1024, epochs=1, max_history=7))
    assert max(batch.lengths.numpy().max() for batch in batches) == 7
    assert np.mean([len(batch.rows["label"]) for batch in batches]) == pytest.approx(1024, rel=0.25)


def test_sharing_prefixes_changes_no_row(data):
    apart, shared = (
        collections.Counter(row for step in steps(data, prefixes=prefixes) for row in step)
        for prefixes in (False, True)
    )
    assert shared == apart


def test_tuned_gives_a_small_log_enough_steps_unless_the_batch_size_is_given():
    data = dien_tf.prepare(dataset=impressions(0.5, 20, 20_000))
    steps_by_default, steps_if_given = (
        len(list(training_batches(data, preset="tuned", epochs=1, batch_size=size)))
        for size in (None, 1024)
    )
    assert steps_by_default == pytest.approx(100, abs=2)
    assert steps_if_given == round(data.manifest.total("train") / 1024)
