"""Stored files are checked, are never taken for other code's, and open in later releases."""

import shutil
import zipfile
from pathlib import Path

import pandas as pd
import pytest

import dien_tf
from dien_tf.core import stored
from tests.support import ROOT, SMALL_DATA, assert_close, python


@pytest.mark.parametrize("damage", ["flipped", "cut", "missing"])
@pytest.mark.parametrize(
    "name",
    [
        "model.weights.h5",
        "calibration.json",
        "predictions.csv",
        "data/manifest.json",
        "data/items.parquet",
        "data/vocabulary-item.parquet",
    ],
)
def test_a_damaged_file_is_named(small_run, tmp_path, name, damage):
    path = shutil.copytree(small_run.folder, tmp_path / "run") / name
    content = bytearray(path.read_bytes())
    content[-9] ^= 1
    path.write_bytes(content if damage == "flipped" else content[:-20])
    if damage == "missing":
        path.unlink()
    run = dien_tf.load(tmp_path / "run")
    with pytest.raises(dien_tf.DienError, match=f"damaged.*{path.name}|{path.name} is damaged"):
        print(run.predictions, run.load_model())


def test_an_edit_changes_the_digest_of_its_part_of_the_code(tmp_path):
    shutil.copytree(ROOT / "dien_tf", tmp_path / "dien_tf")
    code = "from dien_tf.core.stored import code_digest; print(code_digest(), code_digest('data'))"
    digests = [python(code, cwd=tmp_path).split()]
    for part in ("models", "data"):
        with (tmp_path / "dien_tf" / part / "__init__.py").open("a") as file:
            file.write("EDITED = True\n")
        digests.append(python(code, cwd=tmp_path).split())
    whole, data = zip(*digests, strict=True)
    assert len(set(whole)) == 3 and data[0] == data[1] != data[2]


def test_other_code_gets_new_shards_and_a_new_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    options = SMALL_DATA | {"model": "base", "epochs": 1}
    shards, run = dien_tf.prepare(**options).folder, dien_tf.run(**options)
    monkeypatch.setattr(stored, "code_digest", lambda subpackage="": "edited")
    assert dien_tf.prepare(**options).folder != shards
    assert dien_tf.run(**options).folder != run.folder
    with pytest.raises(dien_tf.DienError, match="finished by other code"):
        dien_tf.run(**options, out=run.folder)


@pytest.fixture
def released(tmp_path, monkeypatch):
    """What format version 1 stored. tests/fixtures/make_version_1.py says how it was made."""
    with zipfile.ZipFile(ROOT / "tests/fixtures/version_1.zip") as archive:
        archive.extractall(tmp_path)
    monkeypatch.chdir(tmp_path)
    return {"dataset": "shop.toml", "embedding_width": 4, "units": 8, "head": (8,), "epochs": 2}


@pytest.mark.parametrize("preset", ["paper", "released", "tuned"])
def test_a_version_1_run_gives_its_scores_and_exports(released, preset):
    found = dien_tf.predict(run=preset, input="rows.csv", out="scores.csv")
    assert_close(pd.read_csv(found.path)["score"], pd.read_csv(f"{preset}.csv")["score"], 1e-6)
    assert "AUC" in str(dien_tf.load(preset))
    assert dien_tf.export(run=preset, out="export").exists()


def test_a_version_1_run_starts_another(released):
    run = dien_tf.run(**released, init_from="tuned", out="next")
    assert run.metrics["config"]["preset"] == "tuned" and run.metrics["test"]["auc"] > 0.7


def test_version_1_shards_train(released):
    run = dien_tf.run(**released | {"dataset": "shards"}, preset="tuned", batch_size=64, out="new")
    assert run.metrics["test"]["auc"] > 0.7


@pytest.mark.parametrize("dataset", ["shop.toml", "shards"])
def test_a_version_1_checkpoint_resumes_from_its_epochs_start(released, dataset, caplog):
    with caplog.at_level("INFO"):
        run = dien_tf.run(**released | {"dataset": dataset}, learning_rate=0.02, out="unfinished")
    assert f"Resuming at step {run.metrics['steps'] // 2} " in caplog.text
    assert "began with other code" in str(run) and run.metrics["test"]["auc"] > 0.7


def test_damaged_version_1_weights_are_named(released):
    path = Path("paper/model.weights.h5")
    table = dien_tf.load("paper").load_model().embedding.table.numpy().tobytes()
    content = path.read_bytes()
    for damaged in (content[:999], content.replace(table, b"\xff" * len(table))):
        path.write_bytes(damaged)
        with pytest.raises(dien_tf.DienError, match=r"model\.weights\.h5 is damaged"):
            dien_tf.load("paper").load_model()
