"""A model as a SavedModel that takes raw ids. See docs/serving.md."""

import glob
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import filelock
import numpy as np
import tensorflow as tf
from tensorflow_serving.apis import prediction_log_pb2

from dien_tf.core import files
from dien_tf.errors import DienError
from dien_tf.models import Model
from dien_tf.serving.encoder import Encoder, Input

FORMAT_VERSION = 1
_TOLERANCE = 1e-5


def export(model: Model, trained: Model, out: Path) -> Path:
    """Writes `model` as the next version under `out`, if it gives the scores of `trained`.

    The two have the same weights, and may run on different kernels.
    """
    if glob.has_magic(str(out)):
        raise DienError(
            f"TensorFlow cannot load a model from a path with [, * or ?, such as {out}; "
            "choose another --out"
        )
    encoder = Encoder(model.schema, model.recipe.max_history)
    inputs = _inputs_of_signatures(encoder)
    signatures = {name: _signature(model, encoder, each) for name, each in inputs.items()}
    # Only what the signatures read is kept: no auxiliary network, and no Keras objects.
    root = tf.Module()
    root.tables, root.weights = encoder.tables, list(signatures["with_attributes"].variables)
    root.format_version = tf.constant(FORMAT_VERSION)
    request = _trial_request(encoder, inputs["serving_default"])
    expected = trained(encoder.padded(request)).numpy()

    out.mkdir(parents=True, exist_ok=True)
    with filelock.FileLock(out / ".lock"):
        versions = [int(path.name) for path in out.iterdir() if path.name.isdecimal()]
        folder = out / str(max(versions, default=0) + 1)
        with files.atomic(folder) as draft:
            tf.saved_model.save(root, str(draft), signatures)
            _write_warm_up(draft, request)
            found = tf.saved_model.load(str(draft)).signatures["serving_default"](**request)
            gap = np.abs(found["probability"].numpy().ravel() - expected).max()
            if not gap <= _TOLERANCE:
                raise DienError(f"the export's scores differ from the trained model's by {gap:.2g}")
    return folder


def _inputs_of_signatures(encoder: Encoder) -> dict[str, list[Input]]:
    """A signature's inputs must all be sent, so there is one for each way of calling."""
    inputs = encoder.inputs.values()
    features = [each for each in inputs if each.kind.feature.name in encoder.schema.kinds]
    signatures = {
        "serving_default": [
            each for each in features if each.side == "request" or not each.is_stored
        ],
        "with_attributes": features,
        "minimal": [each for each in inputs if not each.is_stored and not each.is_time],
    }
    if encoder.schema.counting:
        signatures["with_times"] = [each for each in inputs if not each.is_stored]
    return signatures


def _signature(model: Model, encoder: Encoder, inputs: Iterable[Input]) -> Any:
    def serve(**given: tf.Tensor) -> dict[str, tf.Tensor]:
        scores = model(encoder.padded(given))
        return {"probability": tf.reshape(scores, tf.shape(given["candidate_item"]))}

    # Tracing here keeps the chosen kernel: a trace made while saving would use stock ops.
    function = tf.function(serve, autograph=False)
    return function.get_concrete_function(**{each.name: each.spec for each in inputs})


def _trial_request(encoder: Encoder, inputs: Iterable[Input]) -> dict[str, tf.Tensor]:
    popular = encoder.schema.items.dropna(subset="item").nlargest(50, "behaviours")["item"].tolist()
    items = {"history": popular, "candidate": [*popular, "an item that is not known"]}
    request = {}
    for each in inputs:
        if each.side == "request":
            request[each.name] = each.kind.tensor([each.kind.example])
            continue
        values = items[each.side]
        if each.kind.feature.name != "item":
            values = [each.kind.example] * len(values)
        request[each.name] = each.kind.tensor(values)[None]
    return request


def _write_warm_up(folder: Path, request: dict[str, tf.Tensor]) -> None:
    log = prediction_log_pb2.PredictionLog()
    log.predict_log.request.model_spec.signature_name = "serving_default"
    for name, tensor in request.items():
        log.predict_log.request.inputs[name].CopyFrom(tf.make_tensor_proto(tensor))
    (folder / "assets.extra").mkdir()
    with tf.io.TFRecordWriter(str(folder / "assets.extra/tf_serving_warmup_requests")) as writer:
        writer.write(log.SerializeToString())
