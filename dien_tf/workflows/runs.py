"""A finished run, opened from its folder."""

import functools
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import pandas as pd
from numpy.typing import NDArray

from dien_tf import models
from dien_tf.config import Recipe
from dien_tf.core import stored
from dien_tf.data.store.manifest import MANIFEST, Prepared
from dien_tf.errors import DienError
from dien_tf.evaluation.results import Results
from dien_tf.models.calibration import Calibration
from dien_tf.reporting.summary import run_summary
from dien_tf.serving.scorer import Scorer
from dien_tf.workflows import score_files
from dien_tf.workflows.run_folder import (
    CALIBRATION,
    DATA,
    FORMAT_VERSION,
    PREDICTIONS,
    RESULTS,
    WEIGHTS,
)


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
        """`metrics` stands in for the folder's, which only the chief of several workers has."""
        self.folder = Path(folder)
        self._model_file = model_file
        if metrics is None:
            if not (self.folder / RESULTS).exists():
                raise DienError(f"{self.folder} is not a finished run: it has no {RESULTS}")
            _, metrics = stored.read_versioned(self.folder / RESULTS, FORMAT_VERSION)
        self.metrics = metrics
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
        """`user`, `item`, `label` and `score` for each test row, and any `time` and `request`."""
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
        _, content = stored.read_versioned(self._file(CALIBRATION), FORMAT_VERSION)
        return Calibration(**content)

    def _file(self, name: str) -> Path:
        return stored.verified(self.folder, name, self.results.checksums)

    def load_model(self, kernel: str = "auto") -> models.Model:
        # Opening a run never runs code that the folder names.
        if self.recipe.model not in models.MODELS and not self._model_file:
            raise DienError(f"{self.folder} has the model {self.recipe.model}; give its model_file")
        model = models.create(self.recipe, self.data, kernel, self._model_file)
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
        return Scorer(self.load_model())

    def rank(
        self, history: Sequence[str], candidates: Sequence[str], **others: Any
    ) -> list[tuple[str, float]]:
        """(item, probability) for each candidate, best first. `history` is oldest first."""
        return self.scorer.rank(history, candidates, **others)
