import dataclasses
import json
import shutil
import subprocess
import sys

import numpy as np
import pytest
import tensorflow as tf
from tensorflow.core.protobuf import saved_model_pb2
from tensorflow_serving.apis import prediction_log_pb2

import dien_tf
from dien_tf.models import MODELS
from dien_tf.ops import choice
from dien_tf.ops.dense import twin_dense
from tests.support import SMALL_RUN, assert_close, rows_with_scores

STOCK_PROCESS = """
import json, sys
sys.modules["dien_tf"] = None
import tensorflow as tf
model = tf.saved_model.load(sys.argv[1])
request = {name: tf.constant(value) for name, value in json.load(sys.stdin).items()}
print(model.signatures["serving_default"](**request)["probability"].numpy()[:, 0].tolist())
"""


def assert_serves_the_predictions(run, folder, python):
    copy = shutil.copytree(run.folder, folder / "copy")
    moved = shutil.move(dien_tf.export(run=copy, out=folder / "export"), folder / "moved")
    shutil.rmtree(copy)
    rows = rows_with_scores(run)
    request = {
        "history_item": [[*history, *[""] * (60 - len(history))] for history in rows["history"]],
        "candidate_item": [[item] for item in rows["item"]],
        "user": rows["user"].tolist(),
    }
    result = subprocess.run(
        [python, "-c", STOCK_PROCESS, moved],
        input=json.dumps(request),
        cwd=folder,
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stderr[-3000:]
    assert "custom gradients" not in result.stderr
    assert_close(np.array(json.loads(result.stdout)), rows["score"].to_numpy(), 1e-5)


def test_it_gives_the_predictions_without_this_package(small_run, tmp_path):
    assert_serves_the_predictions(small_run, tmp_path, sys.executable)


def nodes_of(folder):
    graph = (
        saved_model_pb2.SavedModel.FromString((folder / "saved_model.pb").read_bytes())
        .meta_graphs[0]
        .graph_def
    )
    return [
        *graph.node,
        *(node for function in graph.library.function for node in function.node_def),
    ]


def test_versions_ops_and_warm_up(small_run, tmp_path):
    stock, fused = (
        dien_tf.export(run=small_run.folder, out=tmp_path, kernel=k) for k in ("tf", "fused")
    )
    assert (stock.name, fused.name) == ("1", "2")
    assert "DienScan" in {node.op for node in nodes_of(fused)}
    for node in nodes_of(stock):
        assert not node.op.startswith(("Dien", "Xla", "Cudnn")) and "GPU" not in node.device
        assert not node.attr["_XlaMustCompile"].b

    (record,) = tf.data.TFRecordDataset(str(stock / "assets.extra/tf_serving_warmup_requests"))
    request = prediction_log_pb2.PredictionLog.FromString(record.numpy()).predict_log.request
    inputs = {name: tf.constant(tf.make_ndarray(proto)) for name, proto in request.inputs.items()}
    serve = tf.saved_model.load(stock).signatures[request.model_spec.signature_name]
    assert serve(**inputs)["probability"].shape == inputs["candidate_item"].shape
    for rows, steps, count in [(2, 0, 3), (2, 3, 0), (0, 3, 3)]:
        shapes = {"history_item": [rows, steps], "candidate_item": [rows, count], "user": [rows]}
        scores = serve(**{name: tf.fill(shape, "i1") for name, shape in shapes.items()})[
            "probability"
        ]
        assert scores.shape == (rows, count) and np.isfinite(scores).all()
    with pytest.raises(tf.errors.InvalidArgumentError, match="shape"):
        serve(**inputs | {"user": tf.constant(["u1", "u2"])})


def test_a_wrong_export_never_appears(small_run, tmp_path, monkeypatch):
    def twice_the_bias(inputs, matrix, bias, sigmoid):
        return twin_dense(inputs, matrix, 2 * bias, sigmoid)

    monkeypatch.setattr(choice, "TWINS", dataclasses.replace(choice.TWINS, dense=twice_the_bias))
    with pytest.raises(dien_tf.DienError, match="differ from the trained model"):
        dien_tf.export(run=small_run.folder, out=tmp_path)
    assert [path.name for path in tmp_path.iterdir() if path.name != ".lock"] == []


def test_it_holds_the_light_network_and_nothing_of_training(tmp_path):
    options = {"preset": "released", "units": 32, "booster_units": 108, "epochs": 1}
    run = dien_tf.run(**SMALL_RUN | options, out=tmp_path / "run")
    assert run.metrics["test"]["auc"] > 0.6
    folder = dien_tf.export(run=run.folder, out=tmp_path / "export")
    stored = [
        shape
        for name, shape in tf.train.list_variables(str(folder / "variables/variables"))
        if shape
    ]
    model = run.load_model()
    needed = [w for w in model.weights if all(w is not other for other in model.auxiliary.weights)]
    assert sorted(stored) == sorted(list(weight.shape) for weight in needed)


@pytest.mark.parametrize("model", [name for name in MODELS if name not in ("dien", "augru")])
def test_every_other_model_exports(small_run, tmp_path, model):
    """An export checks its own scores. Untrained weights are enough for that."""
    run = shutil.copytree(small_run.folder, tmp_path / "run")
    results = json.loads((run / "results.json").read_text())
    results["config"]["model"] = model
    del results["checksums"]["model.weights.h5"]
    (run / "results.json").write_text(json.dumps(results))
    untrained = dien_tf.load(run)
    dien_tf.models.create(untrained.recipe, untrained.data, "tf").save_weights(
        run / "model.weights.h5"
    )
    assert (dien_tf.export(run=run, out=tmp_path / "export") / "saved_model.pb").exists()


def test_brackets_work_in_a_run_folder_and_are_refused_in_an_exports(tmp_path):
    options = SMALL_RUN | {"model": "base", "epochs": 1, "cache_dir": tmp_path / "cache [1]"}
    run = dien_tf.run(**options, out=tmp_path / "run [1]")
    assert not [warning for warning in run.metrics["warnings"] if "could not" in warning]
    assert dien_tf.export(run=run, out=tmp_path / "export").exists()
    with pytest.raises(dien_tf.DienError, match="choose another --out"):
        dien_tf.export(run=run, out=tmp_path / "export [1]")
