import gzip
import json
import logging
import random

import pytest

import dien_tf
from dien_tf.data.store.manifest import SPLITS
from tests.support import METADATA, REVIEWS, examples, random_reviews, write_amazon, write_lines


def test_the_last_event_is_the_positive_and_its_negative_shares_the_history(tmp_path):
    reviews = random_reviews()
    data = dien_tf.prepare(**write_amazon(tmp_path, reviews), ties="file")
    timelines = {}
    for review in sorted(reviews, key=lambda review: review["unixReviewTime"]):
        timelines.setdefault(review["reviewerID"], []).append(review["asin"])

    seen = []
    for split in SPLITS:
        for user, rows in examples(data, split).groupby("user"):
            negative, positive = rows.itertuples()
            assert (negative.label, positive.label) == (0, 1)
            assert [*positive.history, positive.item] == timelines[user]
            assert negative.history == positive.history and negative.item != positive.item
            seen.append(user)
    assert sorted(seen) == sorted(timelines)
    categories = dict(zip(data.schema.items["item"], data.schema.items["category"], strict=True))
    assert categories["B007"] == "c2"


def test_only_the_content_enters_the_fingerprint(tmp_path, monkeypatch):
    def fingerprint(name, reviews, **options):
        return dien_tf.prepare(
            **write_amazon(tmp_path / name, reviews), **options
        ).manifest.fingerprint

    reviews = random_reviews()
    shuffled = random.Random(0).sample(reviews, len(reviews))
    original = fingerprint("original", reviews)
    assert fingerprint("fewer", reviews[:-1]) != original
    assert fingerprint("seed", reviews, data_seed=1) != original
    assert fingerprint("a", reviews, ties="file") != fingerprint("b", shuffled, ties="file")
    monkeypatch.setattr("dien_tf.data.prepare.pipeline._PARTITION_EVENTS", 200)
    assert fingerprint("shuffled", shuffled) == original


def test_preparation_is_cached_until_a_file_changes(tmp_path):
    options = write_amazon(tmp_path, random_reviews())
    first = dien_tf.prepare(**options)
    written = (first.folder / "manifest.json").stat().st_mtime_ns
    assert (dien_tf.prepare(**options).folder / "manifest.json").stat().st_mtime_ns == written
    write_amazon(tmp_path, random_reviews(users=100))
    assert dien_tf.prepare(**options).manifest.users == 100


def test_other_counts_than_the_papers_give_a_warning(tmp_path, caplog):
    write_amazon(tmp_path, random_reviews())
    for path in tmp_path.iterdir():
        path.rename(tmp_path / path.name.replace("Baby", "Electronics"))
    with caplog.at_level(logging.WARNING):
        dien_tf.prepare(dataset="electronics", data_dir=tmp_path)
    assert "192403 and 63001" in caplog.text


def replace_line(path, number, text):
    lines = gzip.decompress(path.read_bytes()).decode().splitlines()
    write_lines(path, [*lines[: number - 1], text, *lines[number:]])


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        (REVIEWS, '{"reviewerID": "U1", "asin": ', "JSON parse error"),
        (REVIEWS, json.dumps({"reviewerID": "U1", "asin": "B001"}), "unixReviewTime is missing"),
        (METADATA, "{'asin': 'B001', 'categories': [[", "not an item's metadata"),
        (METADATA, "__import__('os').getcwd()", "not an item's metadata"),
    ],
)
def test_a_malformed_line_is_named_and_leaves_nothing(tmp_path, name, text, cause):
    options = write_amazon(tmp_path / "raw", random_reviews())
    replace_line(tmp_path / "raw" / name, 17, text)
    with pytest.raises(dien_tf.DienError, match=f"{name}, line 17: .*{cause}"):
        dien_tf.prepare(**options, cache_dir=tmp_path / "cache")
    assert not [path for path in (tmp_path / "cache/prepared").iterdir() if path.suffix != ".lock"]
