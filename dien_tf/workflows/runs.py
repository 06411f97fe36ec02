"""The run folder: claiming one to train into, and opening a finished one."""

import contextlib
import dataclasses
import functools
import hashlib
import json
import os
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import filelock
import msgspec
import numpy as np
import pandas as pd
from numpy.typing import NDArray

from dien_tf import models
from dien_tf.config import Config, Protocol, Recipe
from dien_tf.core import files, stored
from dien_tf.data.prepare.cache import slug
from dien_tf.data.store.manifest import MANIFEST, Manifest, Prepared
from dien_tf.data.store.remote import is_prepared
from dien_tf.errors import DienError
from dien_tf.evaluation.calibration import Calibration
from dien_tf.evaluation.results import Results
from dien_tf.reporting.summary import run_summary
from dien_tf.serving.scorer import Scorer
from dien_tf.workflows import score_files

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


class Run:
    """A finished run.

    Attributes:
        folder: Where it is.
        results: What it found, for example `results.test.auc`.
        metrics: The same as a dict, as in `results.json`: `metrics["test"]["auc"]`.
        recipe: The options of its model and training.
    """

    def __init__(
        self,
        folder: str | os.PathLike[str],
        model_file: str | None = None,
        metrics: dict[str, Any] | None = None,
    ) -> None:
        self.folder, self._model_file = Path(folder), model_file
        if metrics is None and not (self.folder / RESULTS).exists():
            raise DienError(f"{self.folder} is not a finished run: it has no {RESULTS}")
        self.metrics = metrics or stored.read_versioned(self.folder / RESULTS, FORMAT_VERSION)[1]
        try:
            self.results = msgspec.convert(self.metrics, Results)
            self.recipe = Recipe.take(dict(self.results.config))
        except (msgspec.ValidationError, TypeError, ValueError) as error:
            raise stored.damaged(self.folder / RESULTS, error) from error

    def __fspath__(self) -> str:
        """So that a run can be given wherever its folder can."""
        return str(self.folder)

    def __str__(self) -> str:
        return run_summary(self.results, self.folder)

    @functools.cached_property
    def predictions(self) -> pd.DataFrame:
        """`user`, `item`, `label` and `score` for each test row."""
        return score_files.read(self._file(PREDICTIONS))

    @functools.cached_property
    def data(self) -> Prepared:
        """The fields, vocabularies and items that it was trained with."""
        return Prepared(self._file(f"{DATA}/{MANIFEST}").parent)

    def test_scores(self) -> NDArray[np.float32]:
        scores = pd.read_csv(self._file(PREDICTIONS), usecols=["score"], dtype="float32")
        return scores["score"].to_numpy()

    @property
    def calibration(self) -> Calibration:
        """What turns the saved model's logits into its scores."""
        if CALIBRATION not in self.results.checksums:  # format version 1
            return Calibration()
        return Calibration(**stored.read_versioned(self._file(CALIBRATION), FORMAT_VERSION)[1])

    def _file(self, name: str) -> Path:
        return stored.verified(self.folder, name, self.results.checksums)

    def load_model(self, kernel: str = "auto") -> models.Model:
        # Opening a run never runs code that the folder names.
        if self.recipe.model not in models.MODELS and not self._model_file:
            raise DienError(f"{self.folder} has the model {self.recipe.model}; give its model_file")
        model = models.create(self.recipe, self.data.manifest, kernel, self._model_file)
        path = self._file(WEIGHTS)
        # Format version 1 has no checksums, so its damage shows only in loading, or in the values.
        try:
            model.load_weights(path)
        except (OSError, ValueError, KeyError, RuntimeError) as error:
            cause = " ".join(str(error).split())[:200]
            raise stored.damaged(path, f"or it is not this model's: {cause}") from error
        if not all(np.isfinite(weight).all() for weight in model.get_weights()):
            raise stored.damaged(path, "a weight is NaN or infinite")
        model.calibration = self.calibration
        return model

    @functools.cached_property
    def scorer(self) -> Scorer:
        return Scorer(self.load_model(), self.data)

    def rank(
        self, history: Sequence[str], candidates: Sequence[str], **others: Any
    ) -> list[tuple[str, float]]:
        """(item, probability) for each candidate, best first. `history` is oldest first."""
        return self.scorer.rank(history, candidates, **others)


def identity(config: Config, manifest: Manifest) -> dict[str, Any]:
    """What makes two runs the same run, as it reads back from JSON."""
    content = {
        "data": manifest.fingerprint,
        "fields": [dataclasses.astuple(field) for field in manifest.fields],
        **manifest.protocol,
        **dataclasses.asdict(config.recipe),
    }
    if config.recipe.model not in models.MODELS and config.execution.model_file:
        content["model_file"] = stored.checksum(Path(config.execution.model_file))
    if config.retraining.init_from:
        content["init_from"] = stored.checksum(Path(config.retraining.init_from, WEIGHTS))
    if config.retraining.refit:
        content["refit"] = True
    return dict(json.loads(json.dumps(content)))


def digest(config: Config, manifest: Manifest) -> str:
    """It covers the code too, so after an edit the same command gets a new default folder."""
    content = [identity(config, manifest), stored.code_digest()]
    return hashlib.sha256(repr(content).encode()).hexdigest()


def as_started(config: Config) -> Config:
    """A run that format version 1 began has a row for every id, and must go on that way."""
    path = Path(config.execution.out or "", IDENTITY)
    if not config.execution.out or not path.exists() or is_prepared(config.source.dataset):
        return config
    if stored.read_versioned(path, FORMAT_VERSION)[0] > 1:
        return config
    return dataclasses.replace(config, protocol=dataclasses.replace(config.protocol, min_count=1))


def default_folder(config: Config, manifest: Manifest) -> Path:
    recipe = config.recipe
    name = f"{slug(manifest.name)}-{recipe.model}-{config.shortcuts.preset}-seed{recipe.seed}"
    return Path("runs", f"{name}-{digest(config, manifest)[:6]}")


@contextlib.contextmanager
def claimed(folder: Path, wanted: dict[str, Any]) -> Iterator[None]:
    """Holds a folder that is new, or that belongs to this same run, against other processes."""
    folder.mkdir(parents=True, exist_ok=True)
    if not (folder / IDENTITY).exists() and any(folder.glob("[!.]*")):
        raise DienError(f"{folder} holds other files; choose another --out")
    with contextlib.ExitStack() as stack:
        try:
            stack.enter_context(filelock.FileLock(folder / ".lock", blocking=False))
        except filelock.Timeout as error:
            raise DienError(f"another run is using {folder}") from error
        if (folder / IDENTITY).exists():
            check_same(folder, wanted)
        else:
            write_json(folder / IDENTITY, wanted)
        yield


def check_same(folder: Path, wanted: dict[str, Any]) -> None:
    """Refuses a folder of another run, and one whose results other code produced."""
    version, recorded = stored.read_versioned(folder / IDENTITY, FORMAT_VERSION)
    # An option that an earlier release lacked had its default value.
    defaults = json.loads(json.dumps(dataclasses.asdict(Recipe()) | dataclasses.asdict(Protocol())))
    found = defaults | recorded
    if version == 1:
        found["min_count"] = 1
    if differing := [name for name in wanted | found if found.get(name) != wanted.get(name)]:
        name = differing[0]
        what = "the data's fingerprint" if name == "data" else name
        raise DienError(
            f"{folder} holds a different run ({what} is {found.get(name)}, "
            f"not {wanted.get(name)}); choose another --out"
        )
    if not (folder / RESULTS).exists():
        return
    if Run(folder).results.versions.get("code") != stored.code_digest():
        raise DienError(
            f"{folder} was finished by other code, so its results may not be this code's; "
            "choose another --out to train again, or open it with dien_tf.load"
        )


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
