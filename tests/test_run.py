import dataclasses
import json

import keras
import numpy as np
import pandas as pd
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import dien_tf
from dien_tf import metrics, models
from dien_tf.config import Config
from dien_tf.data.sources.demo import Demo
from tests.support import SMALL_RUN, python, rows_with_scores, shared


def test_results_describe_the_predictions(small_run):
    results, rows = (
        json.loads((small_run.folder / "results.json").read_text()),
        small_run.predictions,
    )
    assert list(rows) == ["user", "item", "label", "score", "time"]
    assert {
        name: results["test"][name] for name in ("auc", "gauc", "log_loss", "rows")
    } == pytest.approx(
        {
            "auc": metrics.auc(rows["label"], rows["score"]),
            "gauc": metrics.gauc(rows["label"], rows["score"], rows["user"]),
            "log_loss": metrics.log_loss(rows["label"], rows["score"]),
            "rows": len(rows),
        }
    )
    assert 0.65 < results["test"]["auc"] < results["data"]["best_auc"]
    assert results["kernel"] == "fused" and results["data"]["users"] == 300
    assert "simulated" in str(small_run)


def test_the_best_validation_check_is_chosen(small_run):
    logs = EventAccumulator(str(small_run.folder / "tensorboard"), {"tensors": 0}).Reload()
    checks = {
        event.step: np.frombuffer(event.tensor_proto.tensor_content, "float32")[0]
        for event in logs.Tensors("validation/log_loss")
    }
    assert len(checks) == 3 + 4  # the early ones, and two in each epoch
    assert small_run.metrics["validation"]["step"] == min(checks, key=checks.get)


def test_the_projector_has_a_category_for_each_vector(small_run):
    items = pd.read_csv(small_run.folder / "tensorboard/items.tsv", sep="\t")
    assert np.loadtxt(small_run.folder / "tensorboard/vectors.tsv").shape == (len(items), 36)
    assert items["category"].nunique() == 20


def test_a_profile_is_recorded_on_request(tmp_path):
    dien_tf.run(**SMALL_RUN | {"epochs": 1, "model": "base"}, profile=True, out=tmp_path)
    assert len(list(tmp_path.glob("tensorboard/plugins/profile/*/*.xplane.pb"))) == 1


def test_a_row_scores_the_same_after_reloading_in_a_new_process(small_run):
    row = rows_with_scores(small_run).iloc[5]
    code = "import dien_tf, sys; _, run, user, item, *history = sys.argv\n"
    code += "print(dien_tf.load(run).rank(history, [item], user=user)[0][1])"
    score = python(code, small_run.folder, row["user"], row["item"], *row["history"])
    assert float(score) == pytest.approx(row["score"], abs=1e-6)


def test_the_unknown_rows_are_learnt(small_run):
    trained = small_run.load_model().embedding
    recipe = Config.from_options(SMALL_RUN).recipe
    keras.utils.set_random_seed(recipe.seed)
    initial = models.create(recipe, small_run.data, "auto").embedding
    change = np.abs(trained.table.numpy() - initial.table.numpy())
    assert (change[list(trained.offsets[:-1])].max(axis=1) > 0.01).all()


def with_labels(monkeypatch, expression):
    load = Demo.load

    def relabelled(self, db):
        dropped = load(self, db)
        db.execute(f"UPDATE impressions SET label = {expression}")
        return dropped

    monkeypatch.setattr(Demo, "load", relabelled)


def test_random_labels_give_chance(tmp_path, monkeypatch):
    with_labels(monkeypatch, "hash(rowid) % 2")
    run = dien_tf.run(**SMALL_RUN | {"demo_users": 1000}, cache_dir=tmp_path, out=tmp_path / "run")
    assert run.metrics["test"]["auc"] == pytest.approx(0.5, abs=0.02)  # 3 standard errors


def test_test_labels_cannot_change_the_chosen_checkpoint(small_run, tmp_path, monkeypatch):
    start = small_run.data.manifest.periods["test"]
    with_labels(monkeypatch, f"if(time >= {start}, 1 - label, label)")
    flipped = dien_tf.run(**SMALL_RUN, cache_dir=tmp_path, out=tmp_path / "run")
    assert flipped.metrics["test"]["auc"] < 0.5
    assert flipped.metrics["validation"] == small_run.metrics["validation"]
    for weights in zip(
        *(run.load_model().get_weights() for run in (flipped, small_run)), strict=True
    ):
        np.testing.assert_array_equal(*weights)


def test_a_split_with_one_class_is_refused_by_name(tmp_path, monkeypatch):
    with_labels(monkeypatch, "0")
    with pytest.raises(dien_tf.DienError, match="the train split has 0 clicks"):
        dien_tf.run(**SMALL_RUN, cache_dir=tmp_path, out=tmp_path / "run")


def test_a_folder_is_never_overwritten(small_run, tmp_path):
    assert (
        dien_tf.run(**SMALL_RUN, out=small_run.folder).metrics["test"] == small_run.metrics["test"]
    )
    with pytest.raises(dien_tf.DienError, match=r"different run \(seed is 0, not 1\)"):
        dien_tf.run(**SMALL_RUN, seed=1, out=small_run.folder)
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(dien_tf.DienError, match="holds other files"):
        dien_tf.run(**SMALL_RUN, out=tmp_path)


def test_a_flag_changes_one_field_of_a_preset():
    released = Config.from_options({"preset": "released"}).recipe
    changed = Config.from_options({"preset": "released", "gate": "paper"}).recipe
    assert changed == dataclasses.replace(released, gate="paper") != released
    with pytest.raises(dien_tf.DienError, match="did you mean epochs"):
        dien_tf.run(epoch=1)


def test_sports_reaches_its_auc(tmp_path):
    run = dien_tf.run(dataset="sports", data_dir=shared("data/amazon2014"), out=tmp_path / "run")
    data = run.metrics["data"]
    assert (data["users"], data["items"], data["events"]) == (35_598, 18_357, 296_337)
    assert run.metrics["test"]["auc"] >= 0.74
