"""The files of a run folder, and how a run that has ended writes them."""

import dataclasses
import json
import shutil
from pathlib import Path
from typing import Any

from dien_tf import models
from dien_tf.core import files, stored
from dien_tf.data.store.manifest import MANIFEST, Prepared
from dien_tf.evaluation.results import Results

FORMAT_VERSION = 2
IDENTITY = "run.json"
RESULTS = "results.json"  # written last: a folder that has it is finished
PREDICTIONS = "predictions.csv"
WEIGHTS = "model.weights.h5"
CALIBRATION = "calibration.json"
CHECKPOINT = "checkpoint.npz"
REFIT_CHECKPOINT = "refit-checkpoint.npz"
DATA = "data"
TENSORBOARD = "tensorboard"


def finish(folder: Path, model: models.Model, data: Prepared, results: Results) -> Results:
    """Saves the model beside the predictions, and returns `results` with their checksums."""
    with files.atomic(folder / WEIGHTS) as draft:
        model.save_weights(draft)
    write_json(folder / CALIBRATION, model.calibration._asdict())
    for path in data.description_files():
        with files.atomic(folder / DATA / path.name) as draft:
            shutil.copyfile(path, draft)
    names = (WEIGHTS, CALIBRATION, PREDICTIONS, f"{DATA}/{MANIFEST}")
    checksums = {name: stored.checksum(folder / name) for name in names}
    results = dataclasses.replace(results, checksums=checksums)
    write_json(folder / RESULTS, dataclasses.asdict(results))
    for name in (CHECKPOINT, REFIT_CHECKPOINT):
        (folder / name).unlink(missing_ok=True)
    return results


def write_json(path: Path, content: dict[str, Any]) -> None:
    with files.atomic(path) as draft:
        draft.write_text(json.dumps({"format_version": FORMAT_VERSION, **content}, indent=1) + "\n")


def options_of_version_1(out: str | None) -> dict[str, Any] | None:
    """What the run in `out` was begun with, if format version 1 began it."""
    if not out or not Path(out, IDENTITY).exists():
        return None
    version, recorded = stored.read_versioned(Path(out, IDENTITY), FORMAT_VERSION)
    return recorded if version == 1 else None
