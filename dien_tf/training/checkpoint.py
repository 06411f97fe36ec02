"""Everything that training needs to go on from where it stopped, in one atomic file."""

import dataclasses
import json
import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

from dien_tf.core import files, stored
from dien_tf.core.cluster import Cluster
from dien_tf.errors import DienError

FORMAT_VERSION = 2
Arrays = dict[str, NDArray[Any]]


@dataclasses.dataclass
class Position:
    """Batches follow from the seed and the step, so the input has no state to save."""

    step: int = 0
    rows: int = 0
    seconds: float = 0.0  # in training steps and their input
    best_step: int = 0
    best_auc: float = -1.0
    best_merit: float = -math.inf  # by which the checks are compared


class Checkpoint:
    """Saves and restores variables by name, with the model's best weights so far.

    Args:
        model: The model's variables.
        others: All else that training changes.

    Attributes:
        from_other_code: Whether the restored state was saved by other code.
    """

    def __init__(
        self,
        path: Path,
        cluster: Cluster,
        model: Mapping[str, tf.Variable],
        others: Mapping[str, tf.Variable],
    ) -> None:
        self.path, self.cluster = path, cluster
        self.model, self.variables = dict(model), {**model, **others}
        self.position = Position()
        self.from_other_code = False
        self._best: Arrays = {}

    def keep_as_best(self, auc: float, merit: float) -> None:
        position = self.position
        position.best_step, position.best_auc, position.best_merit = position.step, auc, merit
        self._best = _values(self.model)

    def use_best(self) -> None:
        for name, array in self._best.items():
            self.model[name].assign(array)

    def save(self) -> None:
        arrays = _values(self.variables)
        if not all(np.isfinite(array).all() for array in arrays.values()):
            raise diverged("a weight", self.position.step)
        if not self.cluster.is_chief:
            return
        # Just after a best check, the best weights are the current ones or their averages.
        best = {}
        for name, array in self._best.items():
            same = (other for other in arrays if np.array_equal(arrays[other], array))
            best[name] = next(same, f"best/{name}")
            arrays.setdefault(best[name], array)
        about = {"position": vars(self.position), "best": best, "code": stored.code_digest()}
        contents: dict[str, Any] = arrays | {"about": json.dumps(about)}
        with files.atomic(self.path) as draft:
            np.savez(draft, format_version=FORMAT_VERSION, **contents)

    def restore(self) -> None:
        """Every worker takes the chief's state: the saved one, or else its initial one."""
        cluster = self.cluster
        if cluster.is_chief and self.path.exists():
            self._read()
        if cluster.share.workers == 1:
            return
        about = json.dumps([vars(self.position), self.from_other_code, list(self._best)])
        position, self.from_other_code, best_names = json.loads(cluster.text_from_chief(about))
        self.position = Position(**position)
        for variable in self.variables.values():
            variable.assign(cluster.from_chief(variable.numpy()))
        self._best = {
            name: cluster.from_chief(self._best.get(name, self.model[name].numpy()))
            for name in best_names
        }

    def _read(self) -> None:
        try:
            with np.load(self.path, allow_pickle=False) as file:
                version = int(file["format_version"])
                if version > FORMAT_VERSION:
                    raise ValueError(f"format version {version}")
                about, arrays = self._of_version_1(file) if version == 1 else _contents(file)
                for name, variable in self.variables.items():
                    variable.assign(arrays[name])
                self._best = {name: arrays[place] for name, place in about["best"].items()}
        except Exception as error:  # damage to a zip file's directory can raise almost anything
            cause = " ".join(str(error).split())[:200]
            raise DienError(
                f"{self.path} cannot be read ({cause}); delete it to start over"
            ) from error
        self.position = Position(**about["position"])
        self.from_other_code = about["code"] != stored.code_digest()

    def _of_version_1(self, file: Any) -> tuple[dict[str, Any], Mapping[str, NDArray[Any]]]:
        """Its arrays have no names. They are the position, the variables and the best weights."""
        step, rows, seconds, best_step, best_auc = file["arr_0"].tolist()
        position = Position(int(step), int(rows), seconds, int(best_step), best_auc)
        best = {name: f"best/{name}" for name in self.model}
        names = [*self.variables, *best.values()]
        arrays = {name: file[f"arr_{place}"] for place, name in enumerate(names, 1)}
        return {"position": vars(position), "best": best, "code": None}, arrays


def diverged(what: str, step: int) -> DienError:
    return DienError(
        f"{what} became NaN or infinite by step {step}; the last good checkpoint is kept. "
        "Try a lower --learning_rate"
    )


def _contents(file: Any) -> tuple[dict[str, Any], Mapping[str, NDArray[Any]]]:
    return json.loads(str(file["about"])), file


def _values(variables: Mapping[str, tf.Variable]) -> Arrays:
    return {name: variable.numpy() for name, variable in variables.items()}
