"""Preparation on Dask, and shards away from the raw files."""

import importlib.util

import distributed
import pytest

import dien_tf
from tests.support import SMALL_DATA, SMALL_RUN, random_reviews, write_amazon


def test_a_dask_cluster_gives_the_same_shards(tmp_path, monkeypatch):
    monkeypatch.setattr("dien_tf.data.prepare.pipeline._PARTITION_EVENTS", 200)
    options = write_amazon(tmp_path, random_reviews()) | {"split": "time", "preset": "tuned"}
    local = dien_tf.prepare(**options, cache_dir=tmp_path / "local")
    with distributed.LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
    ) as cluster:
        spread = dien_tf.prepare(
            **options, cache_dir=tmp_path / "spread", scheduler=cluster.scheduler_address
        )
        assert cluster.scheduler.n_tasks >= 4
    assert spread.manifest == local.manifest and local.manifest.counting
    for shard in local.manifest.shards:
        assert (spread.folder / shard.name).read_bytes() == (local.folder / shard.name).read_bytes()


def test_shards_may_be_behind_gfile_and_used_without_their_source(small_run, tmp_path):
    data = dien_tf.prepare(**SMALL_DATA, cache_dir=f"file://{tmp_path}/bucket")
    assert data.address.startswith("file://") and not list(data.folder.glob("*.tfrecord"))
    run = dien_tf.run(**SMALL_RUN | {"dataset": data.address}, out=tmp_path / "run")
    assert run.predictions.equals(small_run.predictions)


@pytest.mark.skipif(importlib.util.find_spec("tensorflow_io"), reason="the extra is installed")
@pytest.mark.parametrize("option", ["dataset", "cache_dir"])
def test_s3_without_its_extra_names_it(option):
    with pytest.raises(dien_tf.DienError, match=r"\.\[io\]"):
        dien_tf.prepare(**{option: "s3://bucket/folder"})
