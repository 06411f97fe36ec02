import json
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import dien_tf
from tests.one_update import state_after_steps
from tests.support import SMALL_RUN, assert_close, finish, flags, free_ports, python, start


def cluster_configs():
    workers = [f"127.0.0.1:{port}" for port in free_ports(2)]
    return [
        json.dumps({"cluster": {"worker": workers}, "task": {"type": "worker", "index": index}})
        for index in range(2)
    ]


@pytest.fixture(scope="module")
def on_one_replica():
    return state_after_steps(strategy="single")


def test_two_replicas_make_the_same_updates(on_one_replica):
    for actual, expected in zip(state_after_steps(cpu_replicas=2), on_one_replica, strict=True):
        assert_close(actual, expected)


def test_two_workers_make_the_same_updates(on_one_replica, tmp_path):
    code = "import runpy; runpy.run_module('tests.one_update', run_name='__main__')"
    paths = [tmp_path / f"{index}.npz" for index in range(2)]
    with ThreadPoolExecutor() as pool:
        list(
            pool.map(
                lambda path, config: python(code, path, TF_CONFIG=config), paths, cluster_configs()
            )
        )
    for path in paths:
        for actual, expected in zip(np.load(path).values(), on_one_replica, strict=True):
            assert_close(actual, expected)


@pytest.mark.slow
def test_workers_with_unequal_data_resume_after_one_is_killed(tmp_path):
    # So few users that the shards differ in size, and some workers' steps are empty.
    options = SMALL_RUN | {"demo_users": 7, "demo_pages": 100, "batch_size": 32}
    alone = dien_tf.run(**options, out=tmp_path / "alone")
    assert len({shard.rows for shard in alone.data.manifest.shards_of("train")}) > 1

    def start_workers():
        arguments = flags(options | {"out": tmp_path / "run"})
        return [start("run", *arguments, TF_CONFIG=config) for config in cluster_configs()]

    chief, other = start_workers()
    while not (tmp_path / "run/checkpoint.npz").exists() and chief.poll() is None:
        time.sleep(0.01)
    other.kill()
    finish(other)
    survivor = finish(chief)
    assert survivor.returncode == 1 and "a worker stopped" in survivor.stderr.splitlines()[-1]

    results = [finish(worker) for worker in start_workers()]
    assert [result.returncode for result in results] == [0, 0]
    assert "Resuming at step" in results[0].stderr
    together = dien_tf.load(tmp_path / "run")
    assert together.metrics["replicas"] == 2
    assert together.predictions.drop(columns="score").equals(
        alone.predictions.drop(columns="score")
    )
    assert_close(together.predictions["score"], alone.predictions["score"], 1e-3)
