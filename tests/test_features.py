"""Every scope and kind of feature, on simulated logs."""

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf

import dien_tf
from tests import angle_kind  # noqa: F401 (defining a kind is what adds it)
from tests.support import assert_close, every_row, impressions, training_batches

QUICK = {"preset": "paper", "epochs": 2, "learning_rate": 0.01, "checks_per_epoch": 1}


def test_a_new_kind_goes_from_a_csv_to_the_export(tmp_path):
    log = impressions(0.5, 20, 6000)
    log["wind"] = np.random.default_rng(1).uniform(-720, 720, len(log)).round()
    log.assign(label=np.cos(np.radians(log["wind"])) > 0).to_csv(tmp_path / "log.csv")
    spec = '[events]\nfiles = "log.csv"\n[context_fields]\nwind = "angle"'
    (tmp_path / "log.toml").write_text(spec)
    run = dien_tf.run(dataset=tmp_path / "log.toml", **QUICK, out=tmp_path / "run")
    assert run.results.test.auc > 0.98
    serve = tf.saved_model.load(dien_tf.export(run=run, out=tmp_path / "export")).signatures
    request = {"history_item": [["1"]] * 2, "candidate_item": [["2"]] * 2, "user": ["3"] * 2}
    request["wind"] = [10.0, 190.0]
    found = serve["serving_default"](**{k: tf.constant(v) for k, v in request.items()})
    assert found["probability"][0, 0] > 0.8 > 0.2 > found["probability"][1, 0]


@pytest.fixture(scope="module")
def news():
    """Each day has items of its own, and the topic decides how often one is clicked."""
    random, count = np.random.default_rng(0), 20_000
    day = np.arange(count) // 1000
    item = 100 * day + random.integers(0, 100, count)
    topics = random.integers(0, 8, 2000)
    log = pd.DataFrame({"user": random.integers(0, 500, count), "item": item})
    log["timestamp"] = 1_704_067_200 + 86_400 * day + random.integers(0, 86_400, count)
    log["label"] = random.random(count) < 0.05 + topics[item] / 10
    items = pd.DataFrame({"item": range(2000)})
    items["tags"] = [f"t{topic},x{random.integers(20)}" for topic in topics]
    vectors = random.normal(size=(8, 48))[topics] + random.normal(0, 0.5, (2000, 48))
    return log, items, vectors


def test_tags_and_vectors_rank_items_that_are_all_new(news, tmp_path):
    log, items, vectors = news
    np.save(tmp_path / "vectors.npy", vectors)
    table = {"files": items, "on": "item", "arrays": {"vector": tmp_path / "vectors.npy"}}
    ids_alone = dien_tf.run(dataset=log, **QUICK, out=tmp_path / "ids").results
    assert ids_alone.audit.unknown_share == 1
    assert ids_alone.test.auc == pytest.approx(0.5, abs=0.04)
    for kind in ("tags", "vector"):
        spec = {"events": {"files": log}, "tables": [table], "item_fields": {kind: kind}}
        assert dien_tf.run(dataset=spec, **QUICK, out=tmp_path / kind).results.test.auc > 0.7


def random_items_with_campaigns():
    log = impressions(1, 20, 20_000).drop(columns="label")
    log["item"] %= 40
    return log, pd.DataFrame({"item": range(41), "campaign": np.arange(41) % 10})


@pytest.mark.parametrize("preset", ["paper", "tuned"])
def test_a_context_field_joined_on_the_item_goes_with_each_candidate(tmp_path, preset):
    log, campaigns = random_items_with_campaigns()
    spec = {"events": {"files": log}, "tables": [{"files": campaigns, "on": "item"}]}
    spec["context_fields"] = {"campaign": "categorical"}
    run = dien_tf.run(dataset=spec, **QUICK | {"preset": preset}, out=tmp_path)
    assert run.results.test.auc == pytest.approx(0.5, abs=0.03)
    stored = run.scorer.score(["1"], ["2", "3", "40"])  # 40 is in the table, and not in the log
    sent = run.scorer.score(["1"], ["2", "3", "new"], candidate_campaign=[2, 3, 0])
    assert_close(stored, sent, 1e-6)
    with pytest.raises(dien_tf.DienError, match="give the list candidate_campaign"):
        run.scorer.score(["1"], ["2", "3"], campaign="2")


def test_a_context_column_that_follows_the_item_is_refused_with_sampled_negatives():
    log, campaigns = random_items_with_campaigns()
    events = {"files": log.merge(campaigns).assign(device=log["user"] % 3)}
    fields = {"device": "categorical", "campaign": "categorical"}
    with pytest.raises(dien_tf.DienError, match=r"campaign follows the item.*candidate_fields"):
        dien_tf.prepare(dataset={"events": events, "context_fields": fields})
    rows = every_row(dien_tf.prepare(dataset={"events": events, "candidate_fields": fields}))
    assert (rows.groupby("item")["field/campaign"].nunique() == 1).all()


def test_an_item_field_that_changes_is_required_of_the_request(tmp_path):
    log = impressions(0.3, 20, 4000)
    log = log.assign(item=log["item"] % 20, price=log["timestamp"] // 86_400 % 5)
    fields = {"price": "numeric", "brand": "categorical"}
    spec = {"events": {"files": log.assign(brand=log["item"] % 3)}, "item_fields": fields}
    run = dien_tf.run(dataset=spec, epochs=1, out=tmp_path / "run")
    assert "price: an item's value varies" in str(run)
    with pytest.raises(dien_tf.DienError, match=r"history_price must be given.*changes with time"):
        run.scorer.score(["1"], ["2"])
    serve = tf.saved_model.load(dien_tf.export(run=run, out=tmp_path / "export")).signatures
    inputs = set(serve["serving_default"].structured_input_signature[1])
    assert inputs == {"history_item", "candidate_item", "history_price", "candidate_price", "user"}


def test_a_history_holds_non_clicks_and_kinds_without_the_candidates_label(tmp_path):
    random, count = np.random.default_rng(0), 20_000
    log = pd.DataFrame({"user": np.arange(count) % 500, "item": random.integers(0, 20, count)})
    log["timestamp"] = 1_704_067_200 + 100 * log.index
    log["label"] = random.random(count) < 0.5
    spec = {"non_clicks_in_history": True, "behaviour_fields": {"behaviour": "categorical"}}

    def auc(rows, name):
        events = {"files": rows.assign(behaviour=np.where(rows["label"], "buy", "skip"))}
        run = dien_tf.run(dataset=spec | {"events": events}, **QUICK, out=tmp_path / name)
        return run.results.test.auc

    assert auc(log, "random") == pytest.approx(0.5, abs=0.04)
    # A user's outcome now flips one time in ten, so the last step tells the next.
    flips = pd.Series(random.random(count) < 0.1).groupby(log["user"]).cumsum()
    assert auc(log.assign(label=(flips + log["user"]) % 2 == 1), "moods") > 0.8


def test_a_rows_weight_counts_in_training(tmp_path):
    log = impressions(0.5, 20, 10_000)
    log["item"], log["label"] = log.index % 2, np.random.default_rng(1).random(len(log)) < 0.5
    log["w"] = np.where(log["label"] == log["item"], 9, 1)
    run = dien_tf.run(dataset=log, columns="weight=w", preset="paper", epochs=1, out=tmp_path)
    # Unweighted, each item is clicked half of the time.
    assert run.scorer.score([], ["0", "1"]) == pytest.approx([0.1, 0.9], abs=0.05)


def test_a_number_gives_its_value_within_a_bucket_and_a_field_has_its_own_min_count():
    log = impressions(0.3, 20, 2000)
    log = log.assign(price=log.index % 50, brand=np.minimum(log.index // 5, 100))
    fields = {"price": {"kind": "numeric", "buckets": 1}}
    fields["brand"] = {"kind": "categorical", "min_count": 6}
    data = dien_tf.prepare(dataset={"events": {"files": log}, "context_fields": fields})
    assert data.schema.kinds["brand"].values.tolist() == ["100"]
    batch = next(iter(training_batches(data, batch_size=1000)))
    assert len(np.unique(batch.rows["context/numbers"])) == 50


def test_a_row_scores_the_same_alone_and_beside_any_other(tmp_path):
    log = impressions(0.3, 20, 2000)
    log = log.assign(size=np.float64([1, 2.5])[log.index % 2], member=log.index % 3 == 0)
    fields = dict.fromkeys(["size", "member"], "categorical")
    spec = {"events": {"files": log}, "context_fields": fields}
    run = dien_tf.run(dataset=spec, epochs=1, out=tmp_path / "run")
    (expected,) = run.scorer.score([], ["1"], user=1, size=1, member=True)
    assert expected not in (*run.scorer.score([], ["1"], user=1, size=1),)
    assert expected not in (*run.scorer.score([], ["1"], user=1, member=True),)
    for others in ("", "1,1,,2.5,FALSE\n"):
        (tmp_path / "rows.csv").write_text(
            f"user,item,history,size,member\n1,1,,1.0,True\n{others}"
        )
        found = dien_tf.predict(run=run, input=tmp_path / "rows.csv").scores[0]
        assert found == pytest.approx(expected, abs=1e-6)


def test_a_joined_click_shows_in_no_history_before_it_happens(tmp_path):
    random, count = np.random.default_rng(0), 12_000
    session, place = np.divmod(np.arange(count), 6)
    shown = pd.DataFrame({"user": session, "item": 6 * random.integers(0, 10, count) + place})
    shown = shown.assign(timestamp=1_704_067_200 + 1000 * session + place, label=0)
    is_keen = random.random(count // 6)[session] < 0.5
    clicks = shown[random.random(count) < np.where(is_keen, 0.7, 0.05)]
    clicks = clicks.assign(timestamp=clicks["timestamp"] + 10, label=1)  # after the session
    spec = {"events": {"files": pd.concat([shown, clicks])}, "non_clicks_in_history": True}
    rows = every_row(dien_tf.prepare(dataset=spec, join_clicks=True))
    assert rows["label"].sum() == len(clicks)
    assert (rows["history"].map(len) == rows["item"].astype(int) % 6).all()


@pytest.mark.parametrize("preset", ["paper", "tuned"])
@pytest.mark.parametrize("leak", ["a running count", "a device's placements"])
def test_no_field_gives_a_sampled_negative_away(tmp_path, leak, preset):
    log, _ = random_items_with_campaigns()
    log = log.assign(user=log.index % 5000).sort_values("timestamp")
    if leak == "a running count":
        log["views"] = log.groupby("item").cumcount()
        fields = {"item_fields": {"views": "numeric"}}
    else:
        log["device"] = np.random.default_rng(1).integers(0, 4, len(log))
        log["placement"] = 2 * log["device"] + log.index % 2
        fields = {"context_fields": {"device": "categorical"}}
        fields["candidate_fields"] = {"placement": "categorical"}
    spec = {"events": {"files": log}, **fields}
    run = dien_tf.run(dataset=spec, split="users", **QUICK | {"preset": preset}, out=tmp_path)
    assert run.results.test.auc == pytest.approx(0.5, abs=0.055)  # 3 standard errors


def test_a_users_country_may_have_items_of_its_own():
    log, _ = random_items_with_campaigns()
    log = log.assign(country=log["user"] % 4, item=log["item"] // 4 * 4 + log["user"] % 4)
    spec = {"events": {"files": log}, "user_fields": {"country": "categorical"}}
    assert dien_tf.prepare(dataset=spec).manifest.sizes["country"] == 5


def test_a_behaviour_takes_a_field_that_only_the_events_have():
    log = impressions(0.3, 20, 2000)
    log["item"] %= 20
    spec = {"events": {"files": log.assign(category=log["item"] % 3)}, "behaviours": {"files": log}}
    data = dien_tf.prepare(dataset=spec)
    assert data.schema.kinds["category"].feature.stored_by == "item"
    assert next(iter(training_batches(data))).steps["item/ids"][:, 1].numpy().all()


def test_ready_histories_keep_every_positive_and_need_lists_of_behaviour_fields():
    rows = pd.DataFrame(
        {"user": np.arange(1000) // 5, "item": np.arange(1000) % 9, "history": "1|2"}
    )
    data = dien_tf.prepare(dataset=rows)
    batches = training_batches(data, preset="tuned", epochs=1)
    clicks = sum(batch.rows["label"].numpy().sum() for batch in batches)
    assert clicks == data.manifest.total("train", "positives")
    spec = {"events": {"files": rows.assign(dwell=3.5)}, "behaviour_fields": {"dwell": "numeric"}}
    with pytest.raises(dien_tf.DienError, match="a column history_dwell"):
        dien_tf.prepare(dataset=spec)


@pytest.mark.parametrize(
    ("weight", "message"), [(0, "has the weight 0"), (-1, "from 0, not -1"), (None, "no weight")]
)
def test_weights_that_cannot_be_used_are_refused(tmp_path, weight, message):
    log = impressions(0.3, 20, 1000).assign(w=weight)
    with pytest.raises(dien_tf.DienError, match=message):
        dien_tf.run(dataset=log, columns="weight=w", out=tmp_path)


def test_a_request_may_be_written_in_the_ways_that_callers_try(tmp_path):
    log = impressions(0.3, 20, 2000)
    log = log.assign(position=log.index % 3, liked=log.index % 2)
    spec = {"events": {"files": log}, "candidate_fields": {"position": "categorical"}}
    spec["behaviour_fields"] = {"liked": "categorical"}
    run = dien_tf.run(dataset=spec, epochs=1, out=tmp_path)
    as_numbers, as_booleans, unknown = (
        run.scorer.score(["1", "2"], ["3"], user=4, history_liked=liked, candidate_position=[2])[0]
        for liked in ([1, 0], [True, False], [None, None])
    )
    assert as_numbers == as_booleans != unknown
    assert len(run.scorer.score([], ["3"], candidate_position=[2])) == 1
    row = {"user": [4], "item": 3, "history": "1|2", "history_liked": "1|0"}
    for name in ("position", "candidate_position"):
        found = dien_tf.predict(run=run, input=pd.DataFrame(row | {name: 2})).scores
        assert found == pytest.approx([as_numbers], abs=1e-6)
