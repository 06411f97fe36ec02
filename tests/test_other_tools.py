"""Simulated data in the layouts of other tools."""

import numpy as np
import pandas as pd
import pytest

import dien_tf
from tests.support import advised, assert_close, every_row, impressions


@pytest.fixture(scope="module")
def with_histories():
    """A candidate is clicked if it is the last item of its history."""
    random, count = np.random.default_rng(0), 6000
    histories = [random.integers(1, 7, random.integers(1, 5)).tolist() for _ in range(count)]
    last = np.array([history[-1] for history in histories])
    item = np.where(random.random(count) < 0.4, last, random.integers(1, 7, count))
    rows = {"user_id": np.arange(count) // 3, "item_id": item, "cate_id": 10 + item % 2}
    return pd.DataFrame(rows | {"label": (item == last).astype(int), "hist_item_id": histories})


def test_deepctr_rows_train_and_score_without_their_padding(with_histories, tmp_path):
    padded = with_histories["hist_item_id"].map(lambda history: [*history, 0, 0, 0][:4])
    rows = with_histories.assign(hist_item_id=padded)
    run = dien_tf.run(dataset=rows, learning_rate=0.01, out=tmp_path)
    assert run.metrics["test"]["auc"] > 0.9 and "split by users" in str(run)
    scores = [dien_tf.predict(run=run, input=given[:50]).scores for given in (rows, with_histories)]
    assert_close(*scores, 0)


def test_fuxictr_files_keep_their_split_and_their_lists(with_histories, tmp_path):
    lists = with_histories["hist_item_id"]
    rows = with_histories.drop(columns="hist_item_id").assign(
        item_history=lists.map(lambda items: "^".join(map(str, items))),
        cate_history=lists.map(lambda items: "^".join(str(10 + item % 2) for item in items)),
    )
    for name, part in {"train": rows[:4000], "valid": rows[4000:4500], "test": rows[4500:]}.items():
        part.to_csv(tmp_path / f"{name}.csv", index=False)
    with pytest.raises(dien_tf.DienError, match="seems to be several ids") as raised:
        dien_tf.prepare(dataset=tmp_path)
    data = dien_tf.prepare(dataset=tmp_path, **dict(advised(raised.value)[:1]))
    assert every_row(data)["split"].value_counts().tolist() == [4000, 1500, 500]
    assert "history_category=cate_history" in data.manifest.understood["columns"]
    assert "user" not in data.manifest.sizes  # its test users are new
    without_categories = dien_tf.prepare(
        dataset=tmp_path, separator="^", columns="history_category="
    )
    assert without_categories.manifest.fingerprint == data.manifest.fingerprint


def test_three_files_and_a_column_give_the_same_split(tmp_path):
    log = impressions(0.3, 20, 3000).sort_values("timestamp")
    parts = {"train": log[:2000], "dev": log[2000:2400], "TEST": log[2400:]}
    by_column = dien_tf.prepare(dataset=pd.concat(parts, names=["split", None]))
    by_files = dien_tf.prepare(
        dataset=parts["train"], valid_files=parts["dev"], test_files=parts["TEST"]
    )
    assert by_files.manifest.fingerprint == by_column.manifest.fingerprint
    assert every_row(by_files)["split"].value_counts().tolist() == [2000, 600, 400]
    by_time = every_row(dien_tf.prepare(dataset=log))
    assert sorted(every_row(by_files)["history"]) == sorted(by_time["history"])

    run = dien_tf.run(dataset=log[:2400], test_files=log[2400:], refit=True, epochs=1, out=tmp_path)
    assert run.metrics["test"]["rows"] == 600 and "its own split" in str(run)
    assert 100 < run.metrics["validation"]["rows"] < 400


def test_a_split_at_random_keeps_held_out_clicks_out_of_training():
    log = impressions(0.5, 20, 3000)
    log = log.assign(item=log.index, split=np.array(["train", "valid", "test"])[log.index % 3])
    rows = every_row(dien_tf.prepare(dataset=log)).groupby("split")["history"].sum()
    assert {int(item) % 3 for item in rows["train"]} == {0}
    assert {int(item) % 3 for item in rows["validation"]} == {0, 1}


def test_an_experiments_arms_are_no_split():
    log = impressions(0.3, 20, 1000)
    data = dien_tf.prepare(dataset=log.assign(split=np.where(log.index % 2, "test", "control")))
    assert data.manifest.protocol["split"] == "time"
    assert data.manifest.understood["unused"] == "split"


@pytest.fixture(scope="module")
def pages():
    log = impressions(0.3, 20, 1200).assign(page=np.arange(1200) // 4)
    log["item"] = log["item"] // 4 * 4 + log.index % 4  # no page shows an item twice
    log["timestamp"] = log.groupby("page")["timestamp"].transform("first")
    return log.astype({"label": int})


def test_minds_layout(pages, tmp_path):
    shown = "N" + pages["item"].astype(str) + "-" + pages["label"].astype(str)
    rows = pages.assign(shown=shown).groupby(["page", "user", "timestamp"])["shown"].agg(" ".join)
    rows = rows.reset_index()
    rows["timestamp"] = pd.to_datetime(rows["timestamp"], unit="s").dt.strftime(
        "%m/%d/%Y %I:%M:%S %p"
    )
    rows.insert(3, "history", "N1 N" + rows["user"].astype(str))
    rows.to_csv(tmp_path / "behaviors.tsv", sep="\t", header=False, index=False)
    events = {
        "files": tmp_path / "behaviors.tsv",
        "header": ["request", "user", "time", "history", "impressions"],
        "columns": {"labelled_items": "impressions"},
        "time_format": "%m/%d/%Y %I:%M:%S %p",
    }
    with pytest.raises(dien_tf.DienError, match="divides into several items") as raised:
        dien_tf.prepare(dataset={"events": events})
    found = every_row(dien_tf.prepare(dataset={"events": events}, **dict(advised(raised.value))))
    assert sorted(found["item"] + "-" + found["label"].astype(str)) == sorted(shown)
    assert all(row.history == ("N1", f"N{row.user}") for row in found.itertuples())


def test_ebnerds_layout_is_the_same_as_a_row_for_each_item(pages, tmp_path):
    clicks = pages[pages["label"] == 1]
    lists = pages.groupby(["page", "user", "timestamp"])["item"].agg(list).rename("inview")
    lists = lists.reset_index().join(clicks.groupby("page")["item"].agg(list), on="page")
    lists.rename(columns={"item": "clicked"}).assign(article_id=None).to_parquet(
        tmp_path / "b.parquet"
    )
    past = clicks.groupby("user").agg(ids=("item", list), times=("timestamp", list))
    spec = {
        "events": {
            "files": tmp_path / "b.parquet",
            "columns": {"items": "inview", "clicked_items": "clicked"},
        },
        "behaviours": {"files": past, "columns": {"items": "ids", "timestamps": "times"}},
    }
    found, expected = (every_row(dien_tf.prepare(dataset=each)) for each in (spec, pages))
    columns = ["user", "item", "label", "time", "history_times"]
    pd.testing.assert_frame_equal(found[columns], expected[columns])


def test_a_recbole_folder_with_lists(tmp_path):
    lines = ["user_id:token\titem_id_list:token_seq\titem_id:token"]
    lines += [f"{user}\t1 2 {user % 5}\t{user % 7}" for user in range(200)]
    (tmp_path / "shop.inter").write_text("\n".join(lines))
    (tmp_path / "shop.item").write_text("item_id:token\tclass:token\n1\ta\n")
    data = dien_tf.prepare(dataset=tmp_path)
    assert data.manifest.understood["not read"] == "shop.item"
    assert all(r.history == ("1", "2", str(int(r.user) % 5)) for r in every_row(data).itertuples())


def test_a_delta_table_is_refused(tmp_path):
    (tmp_path / "_delta_log").mkdir()
    impressions(0.3, 20, 100).to_parquet(tmp_path / "part-0.parquet")
    with pytest.raises(dien_tf.DienError, match="Delta"):
        dien_tf.prepare(dataset=tmp_path)


@pytest.mark.parametrize("pattern", ["", "*/*.csv"])
def test_subfolders_may_name_the_split(tmp_path, pattern):
    log = impressions(0.3, 20, 1000).sort_values("timestamp")
    for name, part in {"train": log[:700], "eval": log[700:800], "test": log[800:]}.items():
        (tmp_path / name).mkdir()
        part.to_csv(tmp_path / name / "part-0.csv")
    rows = every_row(dien_tf.prepare(dataset=tmp_path / pattern))
    assert rows["split"].value_counts().tolist() == [700, 200, 100]
    log.to_csv(tmp_path / "all.csv")
    with pytest.raises(dien_tf.DienError, match=r"all\.csv lies among"):
        dien_tf.prepare(dataset=tmp_path)
    with pytest.raises(dien_tf.DienError, match="100% of the test rows are training rows"):
        dien_tf.prepare(dataset=log, test_files=log[800:])


def test_a_given_split_continues_only_a_run_that_ended_before_its_held_out_rows(tmp_path):
    log = impressions(0.3, 20, 3000).sort_values("timestamp")
    options = {"epochs": 1, "model": "base"}
    split = {"dataset": log[:1000], "valid_files": log[1000:1500], "test_files": log[1500:2000]}
    first = dien_tf.run(**split, **options, refit=True, out=tmp_path / "first")
    with pytest.raises(dien_tf.DienError, match="may have trained on these held-out rows"):
        dien_tf.run(**split, **options, init_from=first, out=tmp_path / "second")
    later = {"dataset": log[:2000], "valid_files": log[2000:2500], "test_files": log[2500:]}
    second = dien_tf.run(**later, **options, init_from=first, out=tmp_path / "second")
    assert second.results.test.rows == 500


@pytest.mark.parametrize(
    ("history", "more", "expected"),
    [
        ("{1,0}", {}, ("1", "0")),
        ("c(1, 0)", {}, ("1", "0")),
        ("\\N", {}, ()),
        ("[1, 0, -1, -1]", {}, ("1", "0")),
        ("[1, 0, 0, 0]", {"seq_length": 2}, ("1", "0")),
        ("[0, 0, 0, 2]", {"seq_length": 2}, ("0", "2")),
        ("[0, 0]", {"seq_length": 0}, ()),
    ],
)
def test_a_history_in_another_tools_spelling(history, more, expected):
    rows = pd.DataFrame({"user": range(60), "item": np.arange(60) % 3, "history": history, **more})
    assert set(every_row(dien_tf.prepare(dataset=rows))["history"]) == {expected}


def test_a_behaviour_log_leaves_out_its_non_clicks_and_must_match_the_events():
    log = impressions(0.3, 20, 1000)
    spec = {"events": {"files": log}, "behaviours": {"files": log}}
    found, expected = (every_row(dien_tf.prepare(dataset=each)) for each in (spec, log))
    assert found["history"].tolist() == expected["history"].tolist()
    spec["behaviours"]["files"] = log.assign(user=log["user"].map("{:03}".format))
    with pytest.raises(dien_tf.DienError, match="leading zeros"):
        dien_tf.prepare(dataset=spec)
