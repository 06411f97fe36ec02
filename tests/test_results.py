"""A run's typed results, and the file that holds them."""

import dataclasses
import json
import shutil

import pytest

import dien_tf


def test_the_typed_results_and_the_dict_hold_what_the_file_holds(small_run):
    written = json.loads((small_run.folder / "results.json").read_text())
    del written["format_version"]
    run = dien_tf.load(small_run.folder)
    assert run.metrics == written == dataclasses.asdict(run.results)
    assert run.results.test == small_run.results.test
    assert run.results.audit.best_rule_auc == written["audit"]["best_rule_auc"]
    assert "model.weights.h5" in small_run.results.checksums


def edited(run, folder, edit):
    path = shutil.copytree(run.folder, folder) / "results.json"
    content = json.loads(path.read_text())
    edit(content)
    path.write_text(json.dumps(content))
    return folder


def test_a_missing_metric_is_named(small_run, tmp_path):
    folder = edited(small_run, tmp_path / "run", lambda content: content["test"].pop("auc"))
    with pytest.raises(dien_tf.DienError, match=r"results\.json is damaged.*`auc`"):
        dien_tf.load(folder)


def test_a_section_from_a_later_release_stays_in_the_dict(small_run, tmp_path):
    folder = edited(small_run, tmp_path / "run", lambda content: content.update(later={"a": 1}))
    assert dien_tf.load(folder).metrics["later"] == {"a": 1}
