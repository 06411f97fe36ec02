import gzip
import json

import numpy as np
import pandas as pd
import pytest

import dien_tf
from dien_tf import metrics
from dien_tf.features.kind import UNKNOWN
from tests.support import examples, shared, write_lines


def under_publishers_names(folder, names):
    for name, sample in names.items():
        (folder / name).symlink_to(shared(f"data/formats/{sample}"))
    return folder


def categories(data):
    return dict(
        zip(data.schema.items["item"], data.schema.items["category"].fillna(""), strict=True)
    )


@pytest.mark.slow
def test_taobao_runs_and_its_negatives_do_not_leak(tmp_path):
    under_publishers_names(tmp_path, {"UserBehavior.csv.gz": "taobao_UserBehavior.head.csv.gz"})
    results = dien_tf.run(
        dataset="taobao", data_dir=tmp_path, preset="paper", epochs=1, out=tmp_path / "run"
    ).metrics
    assert results["data"]["events"] == 84_440 and list(results["data"]["dropped"].values()) == [35]
    assert results["data"]["starts_shown"]["test"] == "2017-12-03 00:00:00+08"
    for rule in ("the candidate is unknown", "the item's popularity in training"):
        assert results["audit"]["rules"][rule] == pytest.approx(0.5, abs=0.02)
    assert "one-line rule" in results["warnings"][0]


def test_taobao_on_a_simulated_file_in_its_layout(tmp_path):
    first_day = 1_511_539_200  # 2017-11-25 in Shanghai
    lines = [
        f"{user},{100 + (user + day) % 10},{500 + (user + day) % 2},pv,{first_day + day * 86_400}"
        for user in range(40)
        for day in range(9)
    ]
    strays = ["0,100,500,pv,-2134949234", "0,100,500,buy,2122867355"]
    write_lines(tmp_path / "UserBehavior.csv.gz", lines + strays)
    data = dien_tf.prepare(dataset="taobao", data_dir=tmp_path)
    assert (data.manifest.users, data.manifest.events) == (40, 360)
    assert data.manifest.periods["test"] == (first_day + 8 * 86_400) * 1000
    assert categories(data) == {str(100 + item): str(500 + item % 2) for item in range(10)}


def test_amazon_2014_on_simulated_files_in_its_layout(tmp_path):
    reviews = [
        {"reviewerID": f"U{user}", "asin": item, "helpful": [0, 0], "overall": 5.0}
        | {"unixReviewTime": 1_400_000_000 + day * 86_400, "reviewTime": "05 13, 2014"}
        for user in range(20)
        for day, item in enumerate("abc")
    ]
    # The metadata is Python literals, not JSON.
    metadata = [
        {"asin": "a", "related": {"also_bought": ["b"]}, "categories": [["Books", "Maps"], ["X"]]},
        {"asin": "b", "title": "It's", "salesRank": {"Books": 7}, "categories": [["Books"]]},
        {"asin": "c", "price": 9.99},
        {"asin": "unreviewed", "categories": [["Books", "Law"]]},
    ]
    write_lines(tmp_path / "reviews_Books_5.json.gz", map(json.dumps, reviews))
    write_lines(tmp_path / "meta_Books.json.gz", map(repr, metadata))
    data = dien_tf.prepare(dataset="books", data_dir=tmp_path)
    assert data.manifest.events == 60
    assert categories(data) == {"a": "Maps", "b": "Books", "c": ""}
    assert set(examples(data, "train")["history_times"]) == {(1_400_000_000_000, 1_400_086_400_000)}


def test_amazon_2018_on_simulated_files_in_its_layout(tmp_path):
    reviews = [(f"U{user}", item, 1_500_000_000) for user in range(20) for item in "ab"]
    metadata = [{"asin": "a", "category": ["Men", "Socks"]}, {"asin": "b", "category": ["Men"]}]
    repeated = reviews[:3]
    data = dien_tf.prepare(
        **write_later_amazon(tmp_path, "amazon2018", reviews + repeated, metadata)
    )
    assert data.manifest.events == 40
    assert categories(data) == {"a": "Socks", "b": "Men"}
    assert set(examples(data, "train")["time"]) == {1_500_000_000_000}


def test_amazon_2023_on_simulated_files_in_its_layout(tmp_path):
    reviews = [
        {"user_id": f"U{user}", "asin": f"{item}-size-{user}", "parent_asin": item}
        | {"rating": 5.0, "images": [], "timestamp": 1_600_000_000_123}
        for user in range(20)
        for item in "ab"
    ]
    metadata = [
        {"parent_asin": "a", "main_category": "Gift Cards", "categories": ["Gifts", "Cafes"]},
        {"parent_asin": "b", "main_category": None, "categories": []},
    ]
    write_lines(tmp_path / "Gift_Cards.jsonl.gz", map(json.dumps, reviews))
    write_lines(tmp_path / "meta_Gift_Cards.jsonl.gz", map(json.dumps, metadata))
    data = dien_tf.prepare(dataset="amazon2023:Gift_Cards", data_dir=tmp_path)
    assert data.manifest.events == 40
    assert categories(data) == {"a": "Cafes", "b": ""}
    assert set(examples(data, "train")["time"]) == {1_600_000_000_123}


def test_amazon_2018_runs(tmp_path):
    names = ["Magazine_Subscriptions_5.json.gz", "meta_Magazine_Subscriptions.json.gz"]
    under_publishers_names(tmp_path, {name: f"2018_{name}" for name in names})
    run = dien_tf.run(
        dataset="amazon2018:Magazine_Subscriptions", data_dir=tmp_path, out=tmp_path / "run"
    )
    data = run.metrics["data"]
    assert data["events"] + sum(data["dropped"].values()) == 2375 and data["dropped"]
    assert "too small to trust" in str(run)


def test_amazon_2023_has_milliseconds_and_parent_items(tmp_path):
    samples = {"Gift_Cards.jsonl.gz": "2023_Gift_Cards.head.jsonl.gz"}
    under_publishers_names(
        tmp_path, samples | {"meta_Gift_Cards.jsonl.gz": "2023_meta_Gift_Cards.jsonl.gz"}
    )
    data = dien_tf.prepare(dataset="amazon2023:Gift_Cards", data_dir=tmp_path)
    assert data.manifest.events == 10 and data.schema.items["category"].notna().any()
    assert 1549866158332 in set(examples(data, "train")["time"])


def write_later_amazon(folder, edition, reviews, metadata):
    """`reviews` are (user, item, time). Returns the options that read the files."""
    names, keys = {
        "amazon2018": (["X_5.json.gz", "meta_X.json.gz"], ["reviewerID", "asin", "unixReviewTime"]),
        "amazon2023": (["X.jsonl.gz", "meta_X.jsonl.gz"], ["user_id", "parent_asin", "timestamp"]),
    }[edition]
    lines = [json.dumps(dict(zip(keys, review, strict=True))) for review in reviews]
    write_lines(folder / names[0], lines)
    write_lines(folder / names[1], map(json.dumps, metadata))
    return {"dataset": f"{edition}:X", "data_dir": folder}


@pytest.mark.parametrize("edition", ["amazon2018", "amazon2023"])
def test_on_a_long_tail_an_unknown_candidate_says_nothing(tmp_path, edition):
    random = np.random.default_rng(0)
    reviews = []
    for user in range(12_000):
        # Those who write few reviews choose rarer items, and each of them has one last event too.
        count, items = (1, 1_000_000) if random.random() < 0.7 else (8, 300)
        reviews += [(f"U{user}", f"B{random.integers(items)}", day) for day in range(count)]
    data = dien_tf.prepare(**write_later_amazon(tmp_path, edition, reviews, []))
    for split in ("train", "test"):
        rows = examples(data, split)
        unknown = rows["field/item"] == UNKNOWN
        assert metrics.auc(rows["label"], unknown) == pytest.approx(0.5, abs=0.02)
    assert unknown.mean() > 0.5


def test_amazon_2018_features_are_not_categories(tmp_path):
    features = ["Imported", "Soft & warm "]
    metadata = [
        {"asin": "a", "category": ["Men", "Socks", "Imported", "Soft &amp; warm"]}
        | {"feature": features},
        {"asin": "b", "category": ["Men", "Hats"], "feature": features},
        {"asin": "c", "category": ["Men", "Ties"]},
        {"asin": "d", "category": ["Imported"], "feature": features},
    ]
    reviews = [(f"U{user}", item, 1) for user in range(20) for item in "abcd"]
    data = dien_tf.prepare(**write_later_amazon(tmp_path, "amazon2018", reviews, metadata))
    assert data.schema.items["category"].fillna("").tolist() == ["Socks", "Hats", "Ties", ""]
    assert "no category" not in dien_tf.describe(data)


def test_a_set_with_no_categories_says_so(tmp_path):
    reviews = [(f"U{user}", item, 1) for user in range(20) for item in "ab"]
    metadata = [{"asin": item, "category": []} for item in "ab"]
    data = dien_tf.prepare(**write_later_amazon(tmp_path, "amazon2018", reviews, metadata))
    assert "training has no category values" in dien_tf.describe(data)


def test_the_real_2014_metadata_lines_are_read(tmp_path):
    names = {"reviews_Books_5.json.gz": "2014_reviews_Books_5.head.json.gz"}
    under_publishers_names(tmp_path, names | {"meta_Books.json.gz": "2014_meta_Books.head.json.gz"})
    data = dien_tf.prepare(dataset="books", data_dir=tmp_path)
    assert data.manifest.events == 1000 and "Books" in set(data.schema.items["category"])


def test_taobao_ads_on_simulated_files_in_its_layout(tmp_path):
    random = np.random.default_rng(0)

    def write(name, header, *columns):
        pd.DataFrame(dict(zip(header.split(","), columns, strict=True))).to_csv(
            tmp_path / name, index=False
        )

    def draws(high, count=2000):
        return random.integers(0, high, count)

    clicks, first = draws(2), 1_494_000_000
    write(
        "raw_sample.csv",
        "user,time_stamp,adgroup_id,pid,nonclk,clk",
        draws(20),
        first + draws(8 * 86_400),
        draws(30),
        "430_1",
        1 - clicks,
        clicks,
    )
    write(
        "ad_feature.csv",
        "adgroup_id,cate_id,campaign_id,customer,brand,price",
        range(30),
        *draws(5, (5, 30)),
    )
    profile = (
        "userid,cms_segid,cms_group_id,final_gender_code,age_level,pvalue_level,shopping_level,"
    )
    write(
        "user_profile.csv",
        profile + "occupation,new_user_class_level ",
        range(19),
        *draws(3, (7, 19)),
        "",
    )
    write(
        "behavior_log.csv",
        "user,time_stamp,btag,cate,brand",
        draws(20),
        first + draws(8 * 86_400),
        "pv",
        draws(5),
        draws(5),
    )

    run = dien_tf.run(dataset="taobao_ads", data_dir=tmp_path, epochs=1, out=tmp_path / "run")
    assert run.data.manifest.periods["test"] == 1_494_604_800_000
    assert run.data.manifest.total("train", "behaviours") > 1000
    scores = [run.scorer.score(["", ""], ["1"], history_category=[c, c])[0] for c in ("", "1", "2")]
    assert len(set(scores)) == 3


def test_the_authors_files_keep_their_split_and_negatives(tmp_path):
    def line(label, user, item, history):
        lists = "\x02".join(history), "\x02".join("c" * len(history))
        return "\t".join([str(label), user, item, "c", *lists]) + "\r\n"

    (tmp_path / "local_train_splitByUser").write_text(
        line(0, "a", "n", "xy") + line(1, "a", "p", "xy")
    )
    test = (
        line(0, "b", "m", "yx")
        + line(1, "b", "q", "yx")
        + line(1, "b", "r", "z")
        + line(0, "c", "s", "")
    )
    (tmp_path / "local_test_splitByUser.gz").write_bytes(gzip.compress(test.encode()))
    rows = examples(dien_tf.prepare(dataset=tmp_path), "test")
    assert [(r.label, r.user, r.item, "".join(r.history)) for r in rows.itertuples()] == [
        (0, "b", "m", "yx"),
        (1, "b", "q", "yx"),
        (1, "b", "r", "z"),
        (0, "c", "s", ""),
    ]
    (tmp_path / "local_train_splitByUser").write_text(line(0, "a", "n", "xy") + "1\ta\tp\n")
    with pytest.raises(dien_tf.DienError, match="line 2: it has 3 tab-separated columns"):
        dien_tf.prepare(dataset=tmp_path)


def test_the_audit_finds_the_order_of_ids_in_the_authors_split(tmp_path):
    options = {"model": "base", "epochs": 1, "out": tmp_path}
    run = dien_tf.run(dataset=shared("data/authors_split"), **options)
    assert run.metrics["test"]["rows"] == 7160
    assert run.metrics["audit"]["best_rule_auc"] == pytest.approx(0.642, abs=0.001)
    assert "the order of ids predicts the label" in str(run)
