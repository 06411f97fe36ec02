"""A run as a SavedModel that takes raw ids. See docs/serving.md."""

import glob
from pathlib import Path
from typing import Any

import filelock
import numpy as np
import pandas as pd
import tensorflow as tf
from tensorflow_serving.apis import prediction_log_pb2

from dien_tf.core import files
from dien_tf.core.batch import Batch
from dien_tf.errors import DienError
from dien_tf.serving.scorer import Scorer
from dien_tf.workflows.runs import Run

FORMAT_VERSION = 1
_TOLERANCE = 1e-5


def export(run: Run, out: Path, kernel: str) -> Path:
    if glob.has_magic(str(out)):
        raise DienError(
            f"TensorFlow cannot load a model from a path with [, * or ?, such as {out}; "
            "choose another --out"
        )
    scorer = Scorer(run.load_model(kernel), run.data)
    required = ["history_item", "candidate_item", *run.data.manifest.context_fields]
    signatures = {
        "serving_default": _signature(scorer, required),
        "with_attributes": _signature(scorer, list(scorer.inputs)),
    }
    # Only what the signatures read is kept: no auxiliary network, and no Keras objects.
    root = tf.Module()
    root.encoder, root.weights = scorer.encoder, list(signatures["with_attributes"].variables)
    root.format_version = tf.constant(FORMAT_VERSION)

    out.mkdir(parents=True, exist_ok=True)
    with filelock.FileLock(out / ".lock"):
        versions = [int(path.name) for path in out.iterdir() if path.name.isdecimal()]
        folder = out / str(max(versions, default=0) + 1)
        with files.atomic(folder) as draft:
            tf.saved_model.save(root, str(draft), signatures)
            request, expected = _example(run, required)
            _write_warm_up(draft, request)
            found = tf.saved_model.load(str(draft)).signatures["serving_default"](**request)
            gap = np.abs(found["probability"].numpy().ravel() - expected).max()
            if not gap <= _TOLERANCE:
                raise DienError(f"the export's scores differ from the trained model's by {gap:.2g}")
    return folder


def _signature(scorer: Scorer, names: list[str]) -> Any:
    def serve(**inputs: tf.Tensor) -> dict[str, tf.Tensor]:
        scores = scorer.model.probabilities(scorer.encode(inputs))
        return {"probability": tf.reshape(scores, tf.shape(inputs["candidate_item"]))}

    # Tracing here keeps the chosen kernel: a trace made while saving would use stock ops.
    function = tf.function(serve, autograph=False)
    return function.get_concrete_function(**{name: scorer.spec(name) for name in names})


def _example(run: Run, names: list[str]) -> tuple[dict[str, tf.Tensor], Any]:
    """A request, and its scores by way of training's own encoding and the default kernel."""
    data, model = run.data, run.load_model()
    items = data.items.dropna(subset="item").nlargest(50, "behaviours")
    history = items.head(model.recipe.max_history)
    candidates = pd.concat([items, pd.DataFrame({"item": ["an item that is not known"]})])
    request = {
        "history_item": [history["item"].tolist()],
        "candidate_item": [candidates["item"].tolist()],
    }
    for name in names[2:]:
        vocabulary = data.vocabularies[name]
        fallback = 0.0 if vocabulary.field.kind == "numeric" else "any"
        request[name] = [next(iter(vocabulary.values), fallback)]
    context = pd.DataFrame({name: request[name] for name in names[2:]}, index=[0])
    count = len(candidates)
    batch = Batch(
        data.encode(history, data.manifest.item_fields),
        [len(history)],
        data.encode(candidates, data.manifest.item_fields),
        data.encode(context, names[2:]).repeat(count, axis=0),
        [0] * count,
        [len(history)] * count,
    )
    expected = model.probabilities(Batch(*map(tf.constant, batch[:6]))).numpy()
    return {name: tf.constant(values) for name, values in request.items()}, expected


def _write_warm_up(folder: Path, request: dict[str, tf.Tensor]) -> None:
    log = prediction_log_pb2.PredictionLog()
    log.predict_log.request.model_spec.signature_name = "serving_default"
    for name, tensor in request.items():
        log.predict_log.request.inputs[name].CopyFrom(tf.make_tensor_proto(tensor))
    (folder / "assets.extra").mkdir()
    with tf.io.TFRecordWriter(str(folder / "assets.extra/tf_serving_warmup_requests")) as writer:
        writer.write(log.SerializeToString())
