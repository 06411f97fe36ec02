"""Simulated files shaped like those in public bug reports. Each is read right, or stops with advice
that works."""

import pandas as pd
import pytest

import dien_tf
from dien_tf.data.store.manifest import SPLITS
from tests.support import ROOT, advised, assert_close, every_row

FILES = ROOT / "tests/fixtures/faults"


def counts(manifest):
    """The events, and the clicks among them if there are non-clicks too."""
    clicks = sum(manifest.total(split, "positives") for split in SPLITS)
    return manifest.events, None if manifest.sampled_negatives else clicks


@pytest.mark.parametrize(
    ("name", "events", "clicks"),
    [
        ("label_named_clicks.csv", 600, 182),
        ("typed_header.inter", 120, 40),
        ("hive_label", 600, 182),
        ("hive_label/*/*.parquet", 600, 182),
        ("spark_folder", 600, 182),
        ("spark_folder/*", 600, 182),
        ("all_ones.csv", 120, None),
        ("minus_one.csv", 600, 182),
        ("mixed_eol.csv", 600, 182),
        ("offset_after_space.csv", 600, 182),
    ],
)
def test_it_is_read_with_no_flags(name, events, clicks):
    manifest = dien_tf.prepare(dataset=FILES / name).manifest
    assert counts(manifest) == (events, clicks) and not manifest.dropped


@pytest.mark.parametrize(
    ("name", "options", "message", "choice", "events", "clicks"),
    [
        ("click_counts.csv", {}, "the labels are 0, 1, 2", 0, 600, 182),
        ("stars.csv", {"max_dropped": 1}, "the labels are 1, 2, 3, 4, 5", 0, 120, 52),
        ("stars.csv", {}, "the labels are 1, 2, 3, 4, 5", 1, 120, None),
        ("stray_quote.tsv", {}, "line 12: ", 0, 120, None),
        ("quoted_word.tsv", {}, "line 12: ", 0, 120, None),
        ("stray_quote.csv", {}, "line 101: ", 0, 600, 182),
        ("cp1252.csv", {}, "line 2: the text is not utf-8", 0, 600, 182),
        ("double_colon.dat", {"header": "user,item,rating,timestamp"}, "4 cells", 0, 120, None),
        ("spaces.txt", {}, "two or more columns", 0, 120, None),
        ("date_and_time.csv", {}, "could be date or time", 0, 600, 182),
        ("time_is_dwell.csv", {}, "could be datetime or time", 0, 600, 182),
        ("item_lists.parquet", {}, "item takes one id", 0, 408, None),
    ],
)
def test_it_stops_and_its_advice_works(name, options, message, choice, events, clicks):
    with pytest.raises(dien_tf.DienError, match=message) as raised:
        dien_tf.prepare(dataset=FILES / name, **options)
    assert "\n" not in str(raised.value)
    flag, value = advised(raised.value)[choice]
    if value == "items=NAME":
        value = "items=item_id"
    data = dien_tf.prepare(dataset=FILES / name, **options, **{flag: value})
    assert counts(data.manifest) == (events, clicks)
    assert data.manifest.understood["days"].startswith(("2023-11-15", "2024-01-01"))


@pytest.mark.parametrize(
    ("name", "columns", "time_format", "first"),
    [
        ("compact_hours.csv", "timestamp=hour", "%y%m%d%H", "2023-11-15 00:00:00"),
        ("excel_serials.csv", None, "excel", "2024-01-01 00:02:44"),
        ("date_and_time.csv", "timestamp=date+time", "%Y-%m-%d %H%M%S", "2024-01-01 00:02:44"),
    ],
)
def test_a_number_that_may_be_a_date_needs_its_format(name, columns, time_format, first):
    with pytest.raises(dien_tf.DienError, match="give its form, as in --time_format"):
        dien_tf.prepare(dataset=FILES / name, columns=columns)
    data = dien_tf.prepare(dataset=FILES / name, columns=columns, time_format=time_format)
    assert pd.Timestamp(every_row(data)["time"].min(), unit="ms") == pd.Timestamp(first)


@pytest.mark.parametrize(
    ("name", "message"),
    [("bad_checksum.csv.gz", "damaged"), ("scientific_ids.csv", "item ids have lost digits")],
)
def test_what_cannot_be_mended_stops(name, message):
    with pytest.raises(dien_tf.DienError, match=message):
        dien_tf.prepare(dataset=FILES / name)


def test_a_list_of_items_gives_its_items_and_is_refused_as_a_category():
    assert (
        dien_tf.prepare(
            dataset=FILES / "item_lists.parquet", columns="items=item_id"
        ).manifest.items
        == 10
    )
    frame = pd.read_parquet(FILES / "item_lists.parquet").rename(columns={"item_id": "category"})
    with pytest.raises(dien_tf.DienError, match="category takes one value"):
        dien_tf.prepare(dataset=frame.assign(item=1))


def test_stray_times_are_dropped_and_block_nothing(tmp_path):
    options = {"held_out_days": 1, "epochs": 1, "model": "base"}
    run = dien_tf.run(dataset=FILES / "stray_future.csv", **options, refit=True, out=tmp_path / "a")
    data = run.metrics["data"]
    assert list(data["dropped"].values()) == [2] and data["events"] == 120
    assert [start[:10] for start in data["starts_shown"].values()] == ["2023-11-19", "2023-11-20"]
    later = pd.read_csv(FILES / "stray_future.csv").eval("timestamp = timestamp + 6 * 86400")
    assert dien_tf.run(dataset=later, init_from=run, **options, out=tmp_path / "b").metrics["steps"]
    assert (
        dien_tf.prepare(dataset=FILES / "stray_future.csv", end="2100-01-01").manifest.events == 122
    )


def test_7_and_7_point_0_are_one_user():
    assert dien_tf.prepare(dataset=FILES / "half_float_ids.csv").manifest.users == 20


def test_a_placeholder_for_most_users_is_no_user():
    manifest = dien_tf.prepare(dataset=FILES / "anonymous_user.csv").manifest
    assert manifest.dropped == {"a placeholder such as NA for the user": 88}


@pytest.mark.parametrize("name", ["with_history.csv", "with_history_no_time.csv"])
def test_each_row_has_its_own_history(name):
    given = pd.read_csv(FILES / name, dtype=str)
    histories = given.iloc[:, -1].str.findall(r"\d+").map(tuple)
    data = dien_tf.prepare(dataset=FILES / name)
    rows = every_row(data)
    assert data.manifest.events == 120
    assert sorted(zip(rows["user"], rows["item"], rows["history"], strict=True)) == sorted(
        zip(given.iloc[:, 0], given.iloc[:, 1], histories, strict=True)
    )


def test_three_spellings_of_a_history_have_one_score(tmp_path):
    run = dien_tf.run(dataset=FILES / "minus_one.csv", epochs=1, out=tmp_path)
    scores = dien_tf.predict(run=run, input=FILES / "predict_histories.csv").scores
    assert_close(scores, run.scorer.score(["1", "2", "3"], ["5"] * 3, user="1"), 1e-6)


@pytest.mark.parametrize("targets", [["buy"], ["view", "buy"]])
def test_a_target_that_no_row_has_is_named(targets):
    events = {"files": FILES / "behaviours.csv", "columns": {"behaviour": "event_type"}}
    with pytest.raises(dien_tf.DienError, match=r"'buy', but no row.*they are purchase, view"):
        dien_tf.prepare(dataset={"events": events, "targets": targets})
