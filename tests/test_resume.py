import errno
import signal
import subprocess
import sys

import filelock
import numpy as np
import pytest

import dien_tf
from dien_tf.training.step import Stepper
from tests.support import ROOT, SMALL_RUN, flags

# Runs the command, and signals its own process after a function's nth call.
SIGNALLED = """
import os, pkgutil, runpy, sys
owner, name, calls, number = (sys.argv.pop(1) for _ in range(4))
owner, left = pkgutil.resolve_name(owner), iter(range(int(calls) - 1))
original = getattr(owner, name)
def signalled(*args, **kwargs):
    result = original(*args, **kwargs)
    if next(left, None) is None:
        setattr(owner, name, original)
        os.kill(os.getpid(), int(number))
    return result
setattr(owner, name, signalled)
runpy.run_module("experiments.run", run_name="__main__")
"""


def assert_finishes_as(small_run, options):
    run = dien_tf.run(**options)
    expected = (small_run.folder / "predictions.csv").read_bytes()
    assert (run.folder / "predictions.csv").read_bytes() == expected
    assert not list(run.folder.rglob("*.partial"))


@pytest.fixture
def options(tmp_path):
    return SMALL_RUN | {"out": tmp_path / "run", "cache_dir": tmp_path / "cache"}


@pytest.mark.parametrize(
    ("owner", "name", "calls", "number"),
    [
        ("dien_tf.data.store.records", "write_shard", 3, signal.SIGKILL),
        ("dien_tf.training.step:Stepper", "run", 2, signal.SIGKILL),
        ("numpy.lib.format", "write_array", 200, signal.SIGKILL),  # within a later checkpoint
        ("dien_tf.workflows.score_files", "write", 1, signal.SIGKILL),
        ("dien_tf.training.step:Stepper", "run", 1, signal.SIGTERM),
        ("dien_tf.training.step:Stepper", "run", 3, signal.SIGINT),
    ],
)
def test_a_stopped_run_ends_with_the_same_file(small_run, options, owner, name, calls, number):
    arguments = [owner, name, str(calls), str(int(number)), *flags(options)]
    result = subprocess.run(
        [sys.executable, "-c", SIGNALLED, *arguments], cwd=ROOT, capture_output=True, text=True
    )
    if number == signal.SIGKILL:
        assert result.returncode == -number
    else:
        assert result.returncode == 128 + number and "stopped and saved" in result.stderr
        assert (options["out"] / "checkpoint.npz").exists()
    assert_finishes_as(small_run, options)


def from_second_call(monkeypatch, owner, name, replacement):
    original = getattr(owner, name)

    def first(*arguments, **keywords):
        monkeypatch.setattr(owner, name, lambda *a, **k: replacement(original, *a, **k))
        return original(*arguments, **keywords)

    monkeypatch.setattr(owner, name, first)


def test_a_full_disk_keeps_the_last_checkpoint(small_run, options, monkeypatch, caplog):
    def to_full_disk(save, _, *arrays, **named):
        with open("/dev/full", "wb", 0) as file:
            save(file, *arrays, **named)

    from_second_call(monkeypatch, np, "savez", to_full_disk)
    with pytest.raises(OSError, match=r"No space left.*checkpoint") as raised:
        dien_tf.run(**options)
    assert raised.value.errno == errno.ENOSPC
    monkeypatch.undo()
    with caplog.at_level("INFO"):
        assert_finishes_as(small_run, options)
    assert "Resuming" in caplog.text


def test_a_nan_loss_keeps_the_last_checkpoint(small_run, options, monkeypatch, caplog):
    from_second_call(
        monkeypatch, Stepper, "run", lambda run, *arguments: run(*arguments[:-1], 1e38)
    )
    with pytest.raises(dien_tf.DienError, match="the loss became NaN"):
        dien_tf.run(**options)
    monkeypatch.undo()
    with caplog.at_level("INFO"):
        assert_finishes_as(small_run, options)
    assert "Resuming" in caplog.text


@pytest.mark.parametrize("split", ["train", "test"])
def test_a_corrupt_shard_is_named(small_run, options, split):
    data = dien_tf.prepare(**options)
    path = data.folder / data.manifest.shards_of(split)[1].name
    content = path.read_bytes()
    for damaged in (content[:-9], content[:99] + bytes([content[99] ^ 1]) + content[100:]):
        path.write_bytes(damaged)
        with pytest.raises(dien_tf.DienError, match=f"{path.name} is corrupt"):
            dien_tf.run(**options)
    path.write_bytes(content)
    assert_finishes_as(small_run, options)


def test_two_runs_cannot_share_a_folder(options):
    with (
        filelock.FileLock(options["out"] / ".lock"),
        pytest.raises(dien_tf.DienError, match="another run"),
    ):
        dien_tf.run(**options)


@pytest.mark.parametrize(("average_epochs", "tables"), [(0, 3), (1, 4)])
def test_a_checkpoint_names_its_arrays_and_holds_the_best_weights_once(
    options, monkeypatch, average_epochs, tables
):
    def stop(*arguments):
        raise KeyboardInterrupt

    from_second_call(monkeypatch, Stepper, "run", stop)
    with pytest.raises(KeyboardInterrupt):
        dien_tf.run(**options, average_epochs=average_epochs)
    with np.load(options["out"] / "checkpoint.npz") as file:
        # The weights, Adam's two averages, and the moving average if there is one.
        assert len([name for name in file if "table" in name]) == tables
