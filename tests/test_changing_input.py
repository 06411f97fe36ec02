"""Input that changes under a run gives one line, and is never cached as what it was before."""

import numpy as np
import pandas as pd
import pytest

import dien_tf
from dien_tf.config import Protocol, SourceOptions
from dien_tf.data.prepare import cache, pipeline
from dien_tf.data.prepare.purpose import Purpose
from dien_tf.data.sources import amazon2014
from dien_tf.data.sources.logs import event_log
from tests.support import METADATA, random_reviews, write_amazon

CHANGES = {
    "replaced": lambda path: path.write_bytes(path.read_bytes().swapcase()),
    "grown": lambda path: path.write_bytes(path.read_bytes() + b"u1,i1,1704067300\n"),
    "cut": lambda path: path.write_bytes(path.read_bytes()[:200]),
    "gone": lambda path: path.unlink(),
}


@pytest.fixture(params=CHANGES)
def change(request):
    return CHANGES[request.param]


def write_log(path):
    rows = np.arange(500)
    log = pd.DataFrame({"user": rows % 20, "item": rows % 31}).astype(str).radd(["u", "i"])
    log = log.assign(timestamp=1_704_067_200 + rows * 2000)
    if path.suffix == ".csv":
        log.to_csv(path, index=False)
    else:
        log.to_parquet(path)
    return path


def just_before(patch, owner, name, action):
    original = getattr(owner, name)

    def interrupted(*arguments, **keywords):
        action()
        return original(*arguments, **keywords)

    patch.setattr(owner, name, interrupted)


def prepared_folders(cache):
    return [path for path in (cache / "prepared").iterdir() if path.is_dir()]


@pytest.mark.parametrize("name", ["log.csv", "log.parquet"])
@pytest.mark.parametrize("moment", ["load", "_note"])
def test_a_log_that_changes_while_it_is_read(tmp_path, monkeypatch, change, moment, name):
    path = write_log(tmp_path / name)
    just_before(monkeypatch, event_log.EventLog, moment, lambda: change(path))
    with pytest.raises(dien_tf.DienError, match=f"^{name} changed while it was being read"):
        dien_tf.prepare(dataset=path, cache_dir=tmp_path)
    assert not prepared_folders(tmp_path)


def test_a_publishers_file_that_changes_while_it_is_read(tmp_path, monkeypatch, change):
    options = write_amazon(tmp_path, random_reviews())
    just_before(monkeypatch, amazon2014, "_categories", lambda: change(tmp_path / METADATA))
    with pytest.raises(dien_tf.DienError, match=r"^baby changed while it was being read"):
        dien_tf.prepare(**options, cache_dir=tmp_path)
    assert not prepared_folders(tmp_path)


def test_a_change_after_the_reading_does_no_harm(tmp_path, monkeypatch, change):
    path = write_log(tmp_path / "log.csv")
    expected = dien_tf.prepare(dataset=path).manifest.fingerprint
    just_before(monkeypatch, pipeline.Pipeline, "_assign", lambda: change(path))
    assert dien_tf.prepare(dataset=path, cache_dir=tmp_path).manifest.fingerprint == expected


def test_a_refit_needs_the_input_of_the_first_preparation(tmp_path, change):
    path = write_log(tmp_path / "log.csv")
    options = SourceOptions(dataset=str(path), cache_dir=str(tmp_path))
    first = cache.prepare(options, Protocol(), Purpose())
    change(path)
    with pytest.raises(dien_tf.DienError, match=r"log.csv changed since|no file .*log.csv"):
        cache.prepare(options, Protocol(), Purpose(earlier=first, refit=True))
    assert prepared_folders(tmp_path) == [first.folder]
