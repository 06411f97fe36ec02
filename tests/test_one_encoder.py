"""For random specs, every way of scoring a row gives the score in predictions.csv."""

import tempfile
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import tensorflow as tf
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

import dien_tf
from dien_tf.features import ids

KINDS = ("categorical", "hashed", "numeric", "tags", "vector")
# A spec's table, and the side table that supplies the field, if any.
PLACES = [
    ("item_fields", "item"),
    ("item_fields", None),
    ("behaviour_fields", None),
    ("candidate_fields", "item"),
    ("candidate_fields", None),
    ("user_fields", "user"),
    ("context_fields", "item"),
    ("context_fields", None),
    ("candidate_fields", "both"),  # the item table fills in for the events
]
IDS = ["7", "7.0", " 007 ", "True", "false", "é", "a b", None]
PAGE, ROWS, LONGEST = 3, 900, 6


def random_values(random, kind, count):
    if kind == "numeric":
        return np.where(random.random(count) < 0.1, np.nan, random.lognormal(2, 2, count).round(3))
    if kind == "tags":
        return [list(random.choice(IDS[:-1], random.integers(0, 4))) for _ in range(count)]
    if kind == "vector":
        vectors = random.normal(size=(count, 5)).round(3).tolist()
        return [None if random.random() < 0.1 else vector for vector in vectors]
    return list(random.choice(IDS, count))


def random_spec(random, kinds):
    """Returns it with the log, in which each row has every field."""
    page = np.arange(ROWS) // PAGE
    log = pd.DataFrame({"user": page % 25, "item": (7 * page + np.arange(ROWS) % PAGE) % 40})
    log = log.assign(timestamp=1_704_067_200 + 3000 * page, label=random.random(ROWS) < 0.4)
    tables = {"item": pd.DataFrame({"item": range(38)}), "user": pd.DataFrame({"user": range(24)})}
    spec = {
        "events": {"files": log},
        "tables": [{"files": t, "on": on} for on, t in tables.items()],
    }
    for number, ((section, key), kind) in enumerate(zip(PLACES, kinds, strict=True)):
        options = {"kind": kind, "buckets": 16} if kind == "hashed" else kind
        spec.setdefault(section, {})[f"f{number}"] = options
        if key == "both":
            tables["item"][f"f{number}"] = random_values(random, kind, len(tables["item"]))
            own = pd.Series(random_values(random, kind, ROWS), dtype=object)
            missing = "NA" if kind in ("categorical", "hashed") else None
            log[f"f{number}"] = own.where(random.random(ROWS) < 0.5, missing)
        elif key:
            tables[key][f"f{number}"] = random_values(random, kind, len(tables[key]))
        else:
            values = pd.Series(random_values(random, kind, ROWS))
            log[f"f{number}"] = values[page].tolist() if section == "context_fields" else values
    return spec, log


def requests(log, run):
    """For each test page, the scorer's inputs and the stored scores. Stored fields are not sent."""
    start = run.data.manifest.periods["test"] / 1000
    scores = run.predictions.groupby(["user", "item"])["score"].agg(list).to_dict()
    for (time, user), page in log[log["timestamp"] >= start].groupby(["timestamp", "user"]):
        past = log[(log["user"] == user) & (log["timestamp"] < time) & log["label"]]
        inputs = {"history_item": past["item"].tolist(), "candidate_item": page["item"].tolist()}
        inputs |= {f"history_{name}": past[name].tolist() for name in ("f1", "f2")}
        inputs |= {f"candidate_{name}": page[name].tolist() for name in ("f1", "f4", "f8")}
        inputs |= {"user": user, "f7": page["f7"].iloc[0]}
        yield inputs, [scores[str(user), str(item)].pop(0) for item in page["item"]]


def only_candidate(inputs, place):
    return {n: v[place : place + 1] if n.startswith("candidate_") else v for n, v in inputs.items()}


def for_export(value, kind):
    """As a client in another language would send it."""
    if kind.name == "tags":
        return "|".join(value or [])
    if kind.name == "vector":
        return [np.nan] * 5 if value is None else value
    if kind.name == "numeric":
        return np.nan if value is None else float(value)
    return "" if pd.isna(value) else str(value)


def exported_scores(serve, run, inputs):
    tensors = {}
    for name, value in inputs.items():
        each = run.scorer.encoder.inputs[name]
        values = [value] if each.side == "request" else value
        flat = tf.constant([for_export(v, each.kind) for v in values], each.kind.dtype)
        shape = [1] if each.side == "request" else [1, len(values)]
        tensors[name] = tf.reshape(flat, [*shape, *each.kind.shape])
    return serve(**tensors)["probability"][0]


def scored(run, inputs):
    others = {name: value for name, value in inputs.items() if not name.endswith("_item")}
    return run.scorer.score(inputs["history_item"], inputs["candidate_item"], **others)


@settings(max_examples=4, phases=[Phase.generate])
@given(st.permutations(KINDS), st.sampled_from(["paper", "tuned"]), st.integers(0, 99))
def test_predictions_predict_the_scorer_and_the_export_agree(order, preset, seed):
    random = np.random.default_rng(seed)
    spec, log = random_spec(random, [*order, *random.choice(KINDS, 4).tolist()])
    with tempfile.TemporaryDirectory() as folder:
        # Only predictions.csv has fresh counters. test_default_model.py checks frozen ones.
        options = {"preset": preset, "counters": False, "times": False}
        options |= {"epochs": 1, "learning_rate": 0.02, "batch_size": 64}
        run = dien_tf.run(
            dataset=spec, ties="file", max_history=LONGEST, **options, out=Path(folder, "run")
        )
        exported = tf.saved_model.load(dien_tf.export(run=run, out=Path(folder, "export")))
        serve, pages = exported.signatures["minimal"], list(requests(log, run))
        rows = []
        for inputs, expected in pages:
            alone = [only_candidate(inputs, place) for place in range(PAGE)]
            for score in (scored, lambda run, inputs: exported_scores(serve, run, inputs)):
                np.testing.assert_allclose(score(run, inputs), expected, atol=1e-5)
                one_at_a_time = [score(run, each)[0] for each in alone]
                np.testing.assert_allclose(one_at_a_time, expected, atol=1e-5)
            rows += [
                {
                    name.removeprefix("candidate_"): value[0] if "candidate_" in name else value
                    for name, value in each.items()
                }
                for each in alone
            ]
        expected = np.concatenate([scores for _, scores in pages])
        assert len(expected) == run.results.test.rows and expected.std() > 1e-4
        found = dien_tf.predict(run=run, input=pd.DataFrame(rows)).scores
        np.testing.assert_allclose(found, expected, atol=1e-5)


@given(st.lists(st.one_of(st.text("0179.- \xa0eT", max_size=6), st.sampled_from(IDS[:-1]))))
def test_sql_and_tensorflow_read_an_id_alike(texts):
    read = ids.in_sql("text", "id")
    query = f"SELECT coalesce({read}, '') FROM (SELECT trim(unnest($1::VARCHAR[])) AS text)"
    try:
        in_sql = [text for (text,) in duckdb.execute(query, [texts]).fetchall()]
    except duckdb.InvalidInputException as error:
        assert "lost digits" in str(error)
    else:
        assert in_sql == ids.respelled(texts)
