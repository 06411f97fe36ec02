import re
import tomllib

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf

import dien_tf
from dien_tf.config import Config
from dien_tf.workflows import claims
from tests.support import assert_close, examples, impressions

DAY = 86_400
SPEC = """
targets = ["buy"]

[events]
files = "log.csv"
columns = { request = "page", position = "rank" }

[[tables]]
files = "items.csv"
on = "item"

[[tables]]
files = "users.csv"
on = "user"

[item_fields]
item = { kind = "hashed", buckets = 50 }
brand = "categorical"
price = { kind = "numeric", buckets = 4 }

[user_fields]
age = "numeric"

[context_fields]
position = "categorical"
"""


@pytest.fixture
def folder(tmp_path):
    random, count = np.random.default_rng(0), 3000
    page = np.arange(count) // 3
    log = {"user": page % 20, "item": random.integers(0, 30, count), "page": page}
    log |= {"rank": np.arange(count) % 3, "label": random.integers(0, 2, count)}
    log |= {"timestamp": 1_700_000_000 + page * 1000 + log["rank"]}
    log |= {"behaviour": random.choice(["buy", "view"], count)}
    pd.DataFrame(log).to_csv(tmp_path / "log.csv", index=False)
    items = {
        "item": range(29),
        "brand": [f"b{i % 4}" for i in range(29)],
        "price": np.arange(29) / 10,
    }
    pd.DataFrame(items).to_csv(tmp_path / "items.csv", index=False)
    pd.DataFrame({"user": range(19), "age": range(20, 39)}).to_csv(
        tmp_path / "users.csv", index=False
    )
    (tmp_path / "shop.toml").write_text(SPEC)
    return tmp_path


def test_a_field_reaches_shards_model_and_export(folder):
    run = dien_tf.run(dataset=folder / "shop.toml", preset="paper", epochs=1, out=folder / "run")
    sizes = run.data.manifest.sizes
    assert sizes == {"item": 51, "brand": 5, "price": 5, "age": 20, "position": 4, "user": 21}

    data = dien_tf.prepare(dataset=folder / "shop.toml")
    rows = examples(data, "test").drop_duplicates(["user", "item"], keep=False)
    log = pd.read_csv(folder / "log.csv")
    assert (
        sum(map(data.manifest.total, ["train", "validation", "test"]))
        == (log["behaviour"] == "buy").sum()
    )
    # A click on the same page, a second earlier, is not in the history.
    assert min(row.time - row.history_times[-1] for row in rows.itertuples()) > 900_000

    signatures = tf.saved_model.load(
        dien_tf.export(run=run.folder, out=folder / "export")
    ).signatures
    stored = run.predictions.drop_duplicates(["user", "item"], keep=False).set_index(
        ["user", "item"]
    )
    for row in rows.itertuples():
        request = {
            "history_item": tf.constant([row.history]),
            "candidate_item": tf.constant([[row.item]]),
            "user": tf.constant([row.user]),
            "age": tf.constant([20.0 + int(row.user) if row.user != "19" else np.nan]),
            "position": tf.constant([str(row.time // 1000 % 1000)]),
        }
        score = signatures["serving_default"](**request)["probability"]
        assert_close(score[0, 0], stored["score"][row.user, row.item], 1e-5)

    plain = run.scorer.score(["1"], ["new", "new"], age=30)
    described = run.scorer.score(["1"], ["new", "new"], age=30, candidate_price=[None, 2.5])
    assert described[0] == plain[0] and described[1] != plain[1]


def test_another_kind_of_field_is_another_run(folder):
    config = Config.from_options({})
    before = claims.identity(config, dien_tf.prepare(dataset=folder / "shop.toml").manifest)
    (folder / "shop.toml").write_text(SPEC.replace("buckets = 4", "buckets = 8"))
    assert claims.identity(config, dien_tf.prepare(dataset=folder / "shop.toml").manifest) != before


def test_a_behaviour_log_that_holds_the_target_does_not_put_it_in_its_history(folder):
    pd.read_csv(folder / "log.csv").drop(columns=["label", "page"]).to_csv(
        folder / "log.csv", index=False
    )
    spec = SPEC.replace('request = "page", ', "") + '[behaviours]\nfiles = "log.csv"'
    (folder / "shop.toml").write_text(spec)
    rows = examples(dien_tf.prepare(dataset=folder / "shop.toml", split="users"), "train")
    assert all(row.history_times[-1] < row.time for row in rows.itertuples())


def test_a_delay_keeps_recent_clicks_out(folder):
    (folder / "shop.toml").write_text("delay_seconds = 30000\n" + SPEC)
    rows = examples(dien_tf.prepare(dataset=folder / "shop.toml"), "test")
    assert min(row.time - row.history_times[-1] for row in rows.itertuples()) > 30_000_000


@pytest.mark.parametrize(
    ("name", "old", "new", "message"),
    [
        ("shop.toml", "targets", "target", "no key `target`; the valid ones are events, .*targets"),
        (
            "shop.toml",
            '"numeric"\n',
            '"number"\n',
            "field age must be one of .*categorical, .*'number'",
        ),
        ("shop.toml", "buckets = 4", "bucket = 4", "field price has no key `bucket`.* buckets"),
        ("shop.toml", 'on = "user"', 'key = "user"', r"\[\[tables\]\] has no key `key`"),
        ("users.csv", "\n1,", "\n01,", "leading zeros"),
        ("shop.toml", "brand =", "colour =", "column for 'colour'"),
        ("shop.toml", "brand =", '"a; drop" =', "cannot be called"),
        ("shop.toml", "users.csv", "people.csv", "no file .*people.csv"),
        ("shop.toml", "request =", "reqest =", "maps 'reqest'"),
        ("items.csv", "\n2,b2", "\n1,b2", "disagree about item '1'"),
        ("users.csv", "age", "years", "users.csv has none of the fields"),
        ("items.csv", "0.3", '"0,3"', "price must be a number .* 0,3"),
    ],
)
def test_a_mistake_is_named(folder, name, old, new, message):
    (folder / name).write_text((folder / name).read_text().replace(old, new))
    with pytest.raises(dien_tf.DienError, match=message):
        dien_tf.prepare(dataset=folder / "shop.toml")


@pytest.mark.parametrize(
    ("change", "name"),
    [
        (lambda text: text.replace("b1", "b€").encode("cp1252"), None),
        (lambda text: text.replace(",", "::").encode(), None),
        (lambda text: text.replace("b1", '"b"1').encode(), None),
        (lambda text: text.replace("item", "code").encode(), "code"),
    ],
)
def test_the_advice_for_a_side_table_works(folder, change, name):
    path = folder / "items.csv"
    path.write_bytes(change(path.read_text()))
    with pytest.raises(dien_tf.DienError, match=r"in its \[\[tables\]\] entry") as raised:
        dien_tf.prepare(dataset=folder / "shop.toml")
    setting = re.search("`(.*?)`", str(raised.value))[1].replace("NAME", name or "")
    (folder / "shop.toml").write_text(SPEC.replace('on = "item"', f'on = "item"\n{setting}'))
    manifest = dien_tf.prepare(dataset=folder / "shop.toml").manifest
    assert manifest.sizes["brand"] == 5 and "96.7% of the log's item" in str(manifest.understood)


def test_a_dict_of_frames_is_the_same_as_the_files(folder):
    spec = tomllib.loads(SPEC)
    for table in (spec["events"], *spec["tables"]):
        table["files"] = pd.read_csv(folder / table["files"])
    expected = dien_tf.prepare(dataset=folder / "shop.toml").manifest.fingerprint
    assert dien_tf.prepare(dataset=spec).manifest.fingerprint == expected


def test_a_field_may_have_a_name_that_a_query_also_uses():
    names = ["slot", "day", "value", "rows", "n", "same", "pairs", "later", "first", "entry", "id"]
    names += ["ours", "theirs", "known", "weight", "earlier", "click", "place", "steps", "text"]
    log = impressions(0.3, 20, 2000)
    log = log.assign(**dict.fromkeys(names, log["user"] % 3 + 2))
    for table in ("item_fields", "context_fields", "candidate_fields"):
        for events in (log, log.drop(columns="label")):
            columns = {} if "label" in events else {"label": ""}
            spec = {"events": {"files": events, "columns": columns}}
            spec[table] = dict.fromkeys(names, "categorical")
            sizes = dien_tf.prepare(dataset=spec).manifest.sizes
            assert {sizes[name] for name in names} == {4}
