import contextlib
import copy
import dataclasses
import os
import signal
import subprocess
import sys
import time

import numpy as np
import pandas as pd
import pytest

import dien_tf
from dien_tf import metrics
from dien_tf.config import Config
from dien_tf.evaluation.intervals import paired_differences
from dien_tf.reporting import figures, published
from dien_tf.reporting.tables import Table
from dien_tf.workflows.runs import Run
from tests.support import ROOT, SMALL_DATA, SMALL_RUN, flags

MINE = """
import tensorflow as tf
from dien_tf.models import Model, Summary

class MaxPool(Model):
    def summarize(self, batch, training):
        steps, mask = batch.padded()
        return Summary([tf.reduce_max(steps * tf.cast(mask, tf.float32)[..., None], axis=1)])
"""


@pytest.mark.slow
def test_a_table_with_a_users_model_resumes_and_refuses_other_data(small_run, tmp_path):
    (tmp_path / "mine.py").write_text(MINE)
    options = SMALL_RUN | {"model_file": tmp_path / "mine.py", "models": "mine,dien", "seeds": 2}
    options["out"] = tmp_path / "table"
    table = dien_tf.table(**options)
    assert table.runs["dien"][0].predictions.equals(small_run.predictions)
    mine = pd.read_csv(table.folder / "table.csv", index_col="model").loc["mine"]
    aucs = [run.metrics["test"]["auc"] for run in table.runs["mine"]]
    assert (mine["mean"], mine["std"]) == pytest.approx((np.mean(aucs), np.std(aucs, ddof=1)))
    assert mine["low"] < mine["difference"] < mine["high"]
    text = (table.folder / "table.md").read_text()
    assert f"| mine | {mine['mean']:.4f}" in text and "Table 3" in text and "0.6541" in text
    assert r"$\pm$" in (table.folder / "table.tex").read_text()
    assert (table.folder / "table.png").read_bytes().startswith(b"\x89PNG")

    written = (table.folder / "mine-seed1/results.json").stat().st_mtime_ns
    assert dien_tf.table(**options).frame.equals(table.frame)
    assert (table.folder / "mine-seed1/results.json").stat().st_mtime_ns == written
    with pytest.raises(dien_tf.DienError, match="the data's fingerprint is"):
        dien_tf.table(**options | {"demo_users": 301})
    with pytest.raises(dien_tf.DienError, match="give its model_file"):
        dien_tf.load(table.folder / "mine-seed0").load_model()
    (tmp_path / "mine.py").write_text(MINE.replace("reduce_max", "reduce_min"))
    with pytest.raises(dien_tf.DienError, match="model_file is"):
        dien_tf.table(**options)


def run_with(run, **options):
    """The same results, as if these options had been given too."""
    results = copy.deepcopy(run.metrics)
    results["config"] |= options
    return Run(run.folder, metrics=results)


def test_every_file_names_the_options_that_differ(small_run, tmp_path, monkeypatch):
    drawn, png = [], figures.png
    monkeypatch.setattr(figures, "png", lambda figure: drawn.append(figure) or png(figure))
    changes = {"head": [9, 4], "reset_after": False, "negative_rate": 0.5, "data_dir": "my $a$"}
    first = run_with(small_run, **changes, seed=3)
    resumed = run_with(small_run, **changes, seed=4, kernel="tf")
    Table(tmp_path, {"dien": [first, resumed]}).write()

    expected = (
        "--preset=paper --data_dir='my $a$' --demo_users=300 --demo_items=100 --split=time "
        "--negative_rate=0.5 --head=9,4 --reset_after=false --epochs=2 --learning_rate=0.01 "
        "--checks_per_epoch=2 --seed=3 --kernel=tf"
    )
    assert pd.read_csv(tmp_path / "table.csv")["options"].tolist() == [expected]
    assert expected in (tmp_path / "table.md").read_text()
    assert expected in (tmp_path / "table.tex").read_text()
    assert drawn[0].get_supxlabel().split() == expected.split()


def test_an_option_that_undoes_a_preset_or_protocol_is_named(small_run, tmp_path):
    given = {"protocol": "authors", "ties": "shuffle", "gate": "paper"}
    run = run_with(small_run, **Config.from_options(given).as_options())
    assert Table(tmp_path, {"dien": [run]}).options == (
        "--preset=released --split=users --ties=shuffle --gate=paper --protocol=authors"
    )


@pytest.mark.slow
def test_the_workers_end_when_the_table_is_killed(tmp_path):
    options = SMALL_DATA | {"models": "base", "seeds": 2, "jobs": 2, "epochs": 100_000}
    table = subprocess.Popen(
        [sys.executable, "-m", "experiments.table", *flags(options), f"--out={tmp_path}"],
        cwd=ROOT,
        stdout=subprocess.PIPE,
        start_new_session=True,
    )
    try:
        while len(list(tmp_path.glob("base-seed*/run.json"))) < 2:
            assert table.poll() is None
            time.sleep(0.1)
        table.kill()
        # The workers share the table's output, so it closes only when all of them have ended.
        assert table.communicate(timeout=60)[0] == b""
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.killpg(table.pid, signal.SIGKILL)


def test_intervals_match_a_plain_bootstrap_of_users():
    random = np.random.default_rng(1)
    users, labels = np.repeat(np.arange(100), 6), np.tile([0, 1], 300)
    # A user's rows repeat, so resampling rows would give a narrower interval.
    good, poor = (
        np.tile(random.normal(size=(100, 2)), 3).ravel().round(1) + gap * labels for gap in (1, 0.3)
    )
    gaps = []
    for _ in range(2000):
        rows = (6 * random.integers(0, 100, 100)[:, None] + np.arange(6)).ravel()
        gaps.append(metrics.auc(labels[rows], poor[rows]) - metrics.auc(labels[rows], good[rows]))
    found = paired_differences(labels, users, {"poor": [poor], "good": [good]}, "good")
    assert found["good"] == (0, 0)
    assert found["poor"] == pytest.approx(np.quantile(gaps, [0.025, 0.975]), abs=0.015)


@pytest.mark.parametrize(
    ("options", "users", "verdict"),
    [
        ({"protocol": "authors"}, 192_403, "like for like (--protocol=authors)"),
        ({"protocol": "authors", "ties": "shuffle"}, 192_403, "not like for like in ties;"),
        ({"protocol": "authors"}, 35_598, "not like for like: its figures are for other data"),
    ],
)
def test_only_the_authors_protocol_on_their_data_is_like_for_like(
    small_run, options, users, verdict
):
    results = dataclasses.replace(
        small_run.results,
        config=Config.from_options(options).as_options(),
        data=dataclasses.replace(small_run.results.data, users=users),
    )
    assert published.comparability(results).startswith(verdict)


@pytest.mark.parametrize(
    ("model", "sees_order"),
    [
        ("base", False),
        ("din", False),
        *((name, True) for name in ("gru_attention", "aigru", "agru", "dien")),
    ],
)
def test_only_recurrent_models_learn_from_order(tmp_path, model, sees_order):
    """Every simulated history holds the same six items, and the last one is clicked again."""
    random, users = np.random.default_rng(0), 6000
    orders = random.permuted(np.tile(np.arange(6), (users, 1)), axis=1)
    items = np.column_stack([orders, orders[:, -1]]).ravel()
    log = pd.DataFrame(
        {"user": np.arange(len(items)) // 7, "item": items, "timestamp": np.arange(len(items))}
    )
    run = dien_tf.run(
        dataset=log,
        split="users",
        preset="paper",
        model=model,
        epochs=2,
        learning_rate=0.01,
        out=tmp_path,
    )
    assert run.metrics["test"]["auc"] > 0.9 if sees_order else run.metrics["test"]["auc"] < 0.56


def test_explain(small_run, tmp_path):
    history, candidates = ["i1", "i2", "$x$", "i4"], ["i5", "i6"]
    found = dien_tf.explain(
        run=small_run.folder, history=history, candidates=candidates, out=tmp_path / "a.png"
    )
    assert found.path.read_bytes().startswith(b"\x89PNG")
    category = small_run.data.schema.items.set_index("item")["category"]["i1"]
    assert list(found.attention)[::2] == [f"{category} (i1)", "$x$ (unknown)"]
    np.testing.assert_allclose(found.attention.sum(axis=1), 1, rtol=1e-6)
    final = small_run.scorer.model.forward(small_run.scorer.batch(history, candidates))[1].features[
        0
    ]
    np.testing.assert_allclose(found.states[:2, -1], final, atol=1e-6)
