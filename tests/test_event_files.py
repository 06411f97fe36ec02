"""Files as people save them give the examples of a clean file, or a message with the cause."""

import gzip
import re
import unicodedata

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import dien_tf
from dien_tf.data.store.manifest import SPLITS
from tests.support import advised, every_row, examples, shared

IDS = ["007", "7", "NA", "null", "商品", "café", "a,b", 'say "hi"', "1e5", "2024-01-02"]


@pytest.fixture(scope="module")
def log():
    random = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "user": random.choice(IDS, 300),
            "item": random.choice(IDS, 300),
            "timestamp": 1_704_067_200 + random.integers(0, 20 * 86_400, 300),
            "category": random.choice(["x", "y"], 300),
            "label": random.integers(0, 2, 300),
        }
    )


@pytest.fixture(scope="module")
def clean(log, tmp_path_factory):
    path = tmp_path_factory.mktemp("clean") / "log.csv"
    log.to_csv(path, index=False)
    return dien_tf.prepare(dataset=path)


def csv(log, **options):
    return log.to_csv(index=False, **options)


def dated(log, form, zone="UTC"):
    times = pd.to_datetime(log["timestamp"], unit="s", utc=True).dt.tz_convert(zone)
    return log.assign(timestamp=times.dt.strftime(form) if form else times)


def with_empty_rows(log):
    lines = csv(log).splitlines()
    return "\n".join([*lines[:9], "", ",,,,", *lines[9:], ",,,,", "", ""])


FORMS = {
    "semicolons.csv": lambda log: csv(log, sep=";"),
    "day=1/part.csv": csv,
    "tabs.tsv": lambda log: csv(log, sep="\t"),
    "windows.CSV": lambda log: "\ufeff" + csv(log, lineterminator="\r\n"),
    "mixed.csv": lambda log: csv(log[:9]) + csv(log[9:], header=False, lineterminator="\r\n"),
    "spaces.csv": lambda log: csv(log[:50]) + "  \n" + csv(log[50:], header=False),
    "decomposed.csv": lambda log: unicodedata.normalize("NFD", csv(log)),
    "r.tsv": lambda log: log.set_axis(log.index + 1).to_csv(sep="\t", index_label=False),
    "old_mac.csv": lambda log: csv(log, lineterminator="\r"),
    "excel_hint.csv": lambda log: "sep=;\nExported;2024-02-01;;;\n" + csv(log, sep=";"),
    "no_last_line_end.csv": lambda log: csv(log).rstrip(),
    "zstd.csv.zst": lambda log: pa.compress(csv(log).encode(), "zstd", asbytes=True),
    "go.csv": lambda log: csv(dated(log, "%Y-%m-%d %H:%M:%S %z %Z", "Europe/Berlin")),
    "utc.csv": lambda log: csv(dated(log, "%Y-%m-%d %H:%M:%S UTC")),
    "words.csv": lambda log: csv(
        log.assign(label=log["label"].map(["impression", "click"].__getitem__))
    ),
    "spellings.csv": lambda log: csv(
        log, header=[" User ID", "ITEM_ID ", "Time", "cate", "Clicked"]
    ),
    "title.csv": lambda log: "Click export\n\n" + csv(log),
    "padded_title.csv": lambda log: "Click export,,,,\n,,,,\n" + csv(log),
    "empty_rows.csv": with_empty_rows,
    "milliseconds.csv": lambda log: csv(log.assign(timestamp=log["timestamp"] * 1000)),
    "iso.csv": lambda log: csv(dated(log, "%Y-%m-%d %H:%M:%S")),
    "offsets.csv": lambda log: csv(dated(log, "%Y-%m-%dT%H:%M:%S%z", "Asia/Kolkata")),
    "booleans.csv": lambda log: csv(log.astype({"label": bool})),
    "floats.csv": lambda log: csv(log.astype({"label": float, "timestamp": float})),
    "reordered [1].csv": lambda log: csv(log.iloc[::-1, ::-1].assign(note="a\nb")),
    "compressed.csv.gz": lambda log: gzip.compress(csv(log).encode()),
    "lines.jsonl": lambda log: log.to_json(orient="records", lines=True),
    "typed.parquet": lambda log: dated(log, None, "Asia/Tokyo").to_parquet(),
}


def saved(path, content):
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def test_ids_stay_text(clean):
    rows = examples(clean, "train")
    assert set(rows["user"]) == set(rows["item"]) == set(IDS)


@pytest.mark.parametrize("name", FORMS)
def test_the_same_examples_as_a_clean_file(log, clean, tmp_path, name):
    data = dien_tf.prepare(dataset=saved(tmp_path / name, FORMS[name](log)))
    assert data.manifest.fingerprint == clean.manifest.fingerprint


@pytest.mark.parametrize(
    ("content", "message", "remedy"),
    [
        (
            lambda log: csv(dated(log, "%d/%m/%Y %H:%M:%S")),
            "day first",
            {"time_format": "%d/%m/%Y %H:%M:%S"},
        ),
        (
            lambda log: csv(dated(log, "%Y%m%d%H%M%S")),
            "--time_format",
            {"time_format": "%Y%m%d%H%M%S"},
        ),
        (
            lambda log: csv(log.rename(columns={"user": "who"})),
            "--columns=user=",
            {"columns": {"user": "who"}},
        ),
        (
            lambda log: csv(log, header=False),
            "--header",
            {"header": "user,item,timestamp,category,label"},
        ),
        (
            lambda log: (
                csv(log[:0]).encode("utf-16-le") + csv(log, header=False).encode("utf-16-le")
            ),
            "--encoding",
            {"encoding": "utf-16-le"},
        ),
        (lambda log: csv(log).encode("utf-16"), "--encoding", {"encoding": "utf-16"}),
    ],
)
def test_what_is_ambiguous_names_the_flag_that_settles_it(
    log, clean, tmp_path, content, message, remedy
):
    path = saved(tmp_path / "log.csv", content(log))
    with pytest.raises(dien_tf.DienError, match=message):
        dien_tf.prepare(dataset=path)
    assert (
        dien_tf.prepare(dataset=path, **remedy).manifest.fingerprint == clean.manifest.fingerprint
    )


def test_a_frame_and_a_glob_which_notices_a_new_file(log, clean, tmp_path):
    assert (
        dien_tf.prepare(dataset=dated(log, None)).manifest.fingerprint == clean.manifest.fingerprint
    )
    saved(tmp_path / "a.csv", csv(log[:200]))
    assert dien_tf.prepare(dataset=tmp_path / "*.csv").manifest.events == 200
    saved(tmp_path / "b.csv", csv(log.iloc[200:, ::-1], sep=";"))
    assert (
        dien_tf.prepare(dataset=tmp_path / "*.csv").manifest.fingerprint
        == clean.manifest.fingerprint
    )


@pytest.mark.parametrize(
    ("repeat", "name"),
    [
        (lambda log: pd.concat([log, log["item"]], axis=1), "item"),
        (lambda log: log.assign(a=0, b=0).rename(columns={"a": 1, "b": "1"}), "1"),
        (lambda log: log.set_index([log["user"], log["user"]]).drop(columns="user"), "user"),
    ],
)
def test_a_frame_with_a_repeated_column_is_refused(log, repeat, name):
    with pytest.raises(dien_tf.DienError, match=f"more than one column called '{name}'"):
        dien_tf.prepare(dataset=repeat(log))


def test_integer_ids_that_pandas_wrote_as_floats(log, tmp_path):
    numbered = log.assign(item=log.index % 9)
    gap = pd.concat([numbered, log[:1].assign(item=np.nan)]).set_index("user", drop=False)
    expected = dien_tf.prepare(dataset=numbered).manifest.fingerprint
    for dataset in (gap, saved(tmp_path / "gap.csv", csv(gap))):
        assert dien_tf.prepare(dataset=dataset).manifest.fingerprint == expected


def test_a_path_may_start_at_home(log, clean, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(saved(tmp_path / "log.csv", csv(log)).parent))
    assert dien_tf.prepare(dataset="~/log.csv", cache_dir="~/cache").folder.is_relative_to(tmp_path)


def test_rows_in_are_rows_kept_plus_rows_dropped(log, tmp_path):
    bad = ",i,1704067300,x,1\nu,,1704067300,x,1\nu,i,soon,x,1\nu,i,1704067300,x,maybe\n"
    manifest = dien_tf.prepare(dataset=saved(tmp_path / "few.csv", csv(log) + bad)).manifest
    assert manifest.events == 300 and list(manifest.dropped.values()) == [1, 1, 1, 1]
    with pytest.raises(dien_tf.DienError, match=r"too many rows.*10 with no user"):
        dien_tf.prepare(dataset=saved(tmp_path / "many.csv", csv(log) + 10 * bad))


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("long.csv", lambda log: csv(log) + "u," + "x" * 50_000_000 + ",1,x,1\n", "2000000"),
        ("long.jsonl", lambda log: '{"user": "' + "x" * 50_000_000 + '"}\n', "size"),
        (
            "ragged.csv",
            lambda log: csv(log[:50]) + "u,i,1,x,1,extra\n" + csv(log, header=False),
            "line 52",
        ),
        ("short.csv", lambda log: csv(log[:50]) + "u,i\n" + csv(log, header=False), "line 52"),
        (
            "cut.csv.gz",
            lambda log: gzip.compress(csv(pd.concat([log] * 9)).encode())[:-500],
            "cut short",
        ),
        ("empty.csv", lambda log: "", "is empty"),
        ("header.csv", lambda log: csv(log[:0]), "holds no events"),
        ("book.xlsx", csv, "save it as CSV"),
    ],
)
def test_a_broken_file_gives_one_line(log, tmp_path, name, content, message):
    with pytest.raises(dien_tf.DienError, match=f"{name}.*{message}") as raised:
        dien_tf.prepare(dataset=saved(tmp_path / name, content(log)))
    assert "\n" not in str(raised.value) and len(str(raised.value)) < 700


def test_ids_that_are_all_distinct_work_up_to_the_limit(log, monkeypatch, tmp_path):
    distinct = log.assign(user=log.index, item=log.index)
    manifest = dien_tf.prepare(dataset=distinct).manifest
    assert manifest.total("train", "empty_history_rows") == manifest.total("train")
    monkeypatch.setattr("dien_tf.features.kinds.categorical.MAX_VALUES", 100)
    with pytest.raises(dien_tf.DienError, match="item has over 100 distinct values"):
        dien_tf.prepare(dataset=distinct, cache_dir=tmp_path, min_count=1)


def test_one_user_past_the_limit_is_refused(log, monkeypatch):
    monkeypatch.setattr("dien_tf.data.prepare.pipeline.MAX_USER_EVENTS", 299)
    with pytest.raises(dien_tf.DienError, match="'bot' has 300 events, and the limit is 299"):
        dien_tf.prepare(dataset=log.assign(user="bot"))


@pytest.mark.parametrize("time_format", [None, "%Y-%m-%d %H:%M:%S %Z"])
def test_a_zones_abbreviation_is_read_only_with_its_zone(log, tmp_path, time_format):
    summer = log.assign(timestamp=log["timestamp"] + 290 * 86_400)  # the clocks go back within it
    text = csv(dated(summer, "%Y-%m-%d %H:%M:%S %Z", "Europe/London"))
    options = {"dataset": saved(tmp_path / "log.csv", text), "time_format": time_format}
    with pytest.raises(dien_tf.DienError, match=r"ambiguous.*BST") as raised:
        dien_tf.prepare(**options)
    data = dien_tf.prepare(**options, **dict(advised(raised.value)))
    assert sorted(every_row(data)["time"]) == sorted(1000 * summer["timestamp"])


def test_every_line_is_a_row_or_is_counted(log, tmp_path):
    text = "Clicks\n\n" + with_empty_rows(log) + csv(log[:0])
    manifest = dien_tf.prepare(dataset=saved(tmp_path / "log.csv", text)).manifest
    assert manifest.events == 300 and manifest.dropped["a line above the header"] == 2
    assert manifest.events + sum(manifest.dropped.values()) == text.count("\n") - 1


def test_what_was_understood_is_shown(log):
    renamed = log.rename(columns={"user": "customer_id"}).assign(note="x")
    data = dien_tf.prepare(dataset=renamed, start="2024-01-03", end="2024-01-19")
    lines = dict(
        re.split(r"\s{2,}", line, maxsplit=1) for line in dien_tf.describe(data).splitlines()
    )
    assert "user=customer_id" in lines["columns"] and lines["unused"] == "note"
    assert lines["days"] == "2024-01-03 to 2024-01-18, UTC"
    assert lines["rows"].startswith("impressions") and "outside the start" in lines["input"]


@pytest.mark.parametrize(
    "label",
    [
        lambda log: log["label"],
        lambda log: log["label"].where(log["label"] == 1),
        lambda log: log["label"].map({0: "No", 1: "Yes"}),
        lambda log: log["label"].map({0: "ad_display", 1: "ad_click"}),
        lambda log: log["label"].map({0: "impression", 1: "click"}),
    ],
)
def test_a_label_under_another_name_is_a_question(log, label):
    late_clicks = pd.concat([log[log["label"] == 0]] * 9 + [log], ignore_index=True)
    frame = late_clicks.assign(outcome=label(late_clicks)).drop(columns="label")
    with pytest.raises(dien_tf.DienError, match="outcome might be one") as raised:
        dien_tf.prepare(dataset=frame)
    *as_label, as_none = advised(raised.value)
    manifest = dien_tf.prepare(dataset=frame, **dict(as_label)).manifest
    assert sum(manifest.total(split, "positives") for split in SPLITS) == log["label"].sum()
    assert as_none == ("columns", "label=")
    assert dien_tf.prepare(dataset=frame, columns="label=").manifest.sampled_negatives


def test_a_cell_of_several_lines_can_be_vouched_for(log, clean, tmp_path):
    path = saved(tmp_path / "log.csv", csv(log.assign(note="a, b, c,\nd, e, f")))
    with pytest.raises(dien_tf.DienError, match=r"line 2.*--quotes=trust"):
        dien_tf.prepare(dataset=path)
    data = dien_tf.prepare(dataset=path, quotes="trust")
    assert data.manifest.fingerprint == clean.manifest.fingerprint


@pytest.mark.parametrize("name", ["log.csv.zst", "log.jsonl.zst", "log.jsonl.gz"])
def test_a_compressed_file_that_is_cut_short_is_refused(log, tmp_path, name):
    text = csv(log) if ".csv" in name else log.to_json(orient="records", lines=True)
    whole = pa.compress(text.encode(), "zstd" if "zst" in name else "gzip", asbytes=True)
    assert dien_tf.prepare(dataset=saved(tmp_path / name, whole)).manifest.events == 300
    with pytest.raises(dien_tf.DienError, match="cut short"):
        dien_tf.prepare(dataset=saved(tmp_path / name, whole[:-3]))


@pytest.mark.parametrize(
    "change",
    [
        lambda log: log.assign(item=1.2345678901234567e18 + 1000 * log.index.to_numpy()),
        lambda log: log.assign(item=np.float32(20_000_000 + log.index)),
        lambda log: log.assign(timestamp=log["timestamp"].map("{:.5E}".format)),
        lambda log: log.astype({"timestamp": "float32"}),
    ],
)
def test_numbers_that_have_lost_digits_are_refused(log, change):
    with pytest.raises(dien_tf.DienError, match="lost digits"):
        dien_tf.prepare(dataset=change(log))


@pytest.mark.parametrize(
    ("name", "events", "columns"),
    [
        ("kuairand", 222_496, {}),
        ("globo.parquet", 295_958, {"item": "click_article_id", "timestamp": "click_timestamp"}),
        ("online_retail.parquet", 397_924, {"item": "StockCode", "timestamp": "InvoiceDate"}),
        ("amazon_books_sample.parquet", 517_167, {}),
    ],
)
def test_the_real_logs_load_whole(name, events, columns):
    manifest = dien_tf.prepare(
        dataset=shared(f"data/logs/{name}"), columns=columns, preset="paper"
    ).manifest
    assert (manifest.events, manifest.dropped, manifest.joined_clicks) == (events, {}, 0)


@pytest.mark.parametrize(
    ("content", "choice"),
    [
        (lambda log: csv(log, doublequote=False, escapechar="\\", quoting=1), 1),
        (lambda log: csv(dated(log, "%d/%m/%y %H:%M:%S")), 0),
        (lambda log: csv(dated(log, "%Y%m%d%H%M%S")), 0),
        (lambda log: csv(dated(log, "%y%m%d%H%M%S")), 0),
    ],
    ids=["spark's quotes", "short years", "compact", "compact with short years"],
)
def test_the_advised_value_is_the_right_one(log, clean, tmp_path, content, choice):
    path = saved(tmp_path / "log.csv", content(log))
    with pytest.raises(dien_tf.DienError) as raised:
        dien_tf.prepare(dataset=path)
    data = dien_tf.prepare(dataset=path, **dict([advised(raised.value)[choice]]))
    assert data.manifest.fingerprint == clean.manifest.fingerprint


def test_a_time_that_only_clicks_have_may_be_the_label(log, clean):
    frame = log.assign(click_time=log["timestamp"].where(log["label"] == 1)).drop(columns="label")
    with pytest.raises(dien_tf.DienError, match="click_time might be one") as raised:
        dien_tf.prepare(dataset=frame)
    data = dien_tf.prepare(dataset=frame, **dict(advised(raised.value)[:2]))
    assert data.manifest.fingerprint == clean.manifest.fingerprint


def test_rows_that_would_be_misread_or_doubled_are_refused(log, tmp_path):
    swapped = log[["item", "user", "timestamp", "category", "label"]]
    with pytest.raises(dien_tf.DienError, match="a second header"):
        dien_tf.prepare(dataset=saved(tmp_path / "log.csv", csv(log) + csv(swapped)))
    saved(tmp_path / "log.csv.gz", gzip.compress(csv(log).encode()))
    with pytest.raises(dien_tf.DienError, match="read twice"):
        dien_tf.prepare(dataset=tmp_path)


def test_start_and_end_are_refused_where_they_would_do_nothing():
    with pytest.raises(dien_tf.DienError, match="not to demo"):
        dien_tf.prepare(dataset="demo", end="2024-02-01")
