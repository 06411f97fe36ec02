"""Everything that training needs to go on from where it stopped, in one atomic file."""

import dataclasses
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

from dien_tf.core import files, stored
from dien_tf.core.cluster import Cluster
from dien_tf.errors import DienError

FORMAT_VERSION = 2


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
    def __init__(
        self,
        path: Path,
        cluster: Cluster,
        model: Sequence[tf.Variable],
        optimizer: Sequence[tf.Variable],
    ) -> None:
        self.path, self.cluster = path, cluster
        self.model, self.variables = list(model), [*model, *optimizer]
        self.position = Position()
        self.from_other_code = False  # whether the restored state was saved by other code
        self.best = [variable.numpy() for variable in model]

    def keep_as_best(self, auc: float, merit: float) -> None:
        self.position.best_merit = merit
        self.position.best_auc, self.position.best_step = auc, self.position.step
        self.best = [variable.numpy() for variable in self.model]

    def use_best(self) -> None:
        _assign(self.model, self.best)

    def save(self) -> None:
        arrays = self._arrays()
        if not all(np.isfinite(array).all() for array in arrays[1:]):
            raise diverged("a weight", self.position.step)
        if self.cluster.is_chief:
            with files.atomic(self.path) as draft:
                np.savez(draft, *arrays, format_version=FORMAT_VERSION, code=stored.code_digest())

    def restore(self) -> None:
        """Every worker takes the chief's state: the saved one, or else its initial one."""
        arrays = self._arrays()
        if self.cluster.is_chief and self.path.exists():
            arrays = self._read(like=arrays)
        self.from_other_code = bool(self.cluster.from_chief(np.array(self.from_other_code)))
        position, *arrays = map(self.cluster.from_chief, arrays)
        fields = zip(dataclasses.astuple(Position()), position, strict=True)
        self.position = Position(*(type(default)(value) for default, value in fields))
        _assign(self.variables, arrays[: len(self.variables)])
        self.best = arrays[len(self.variables) :]

    def _arrays(self) -> list[NDArray[Any]]:
        position = np.array(dataclasses.astuple(self.position), np.float64)
        return [position, *(variable.numpy() for variable in self.variables), *self.best]

    def _read(self, like: list[NDArray[Any]]) -> list[NDArray[Any]]:
        try:
            with np.load(self.path, allow_pickle=False) as file:
                if file["format_version"] > FORMAT_VERSION:
                    raise ValueError(f"format version {file['format_version']}")
                self.from_other_code = file.get("code") != stored.code_digest()
                arrays = [file[f"arr_{index}"] for index in range(len(like))]
                if file["format_version"] == 1:
                    arrays[0] = np.append(arrays[0], Position.best_merit)
            if [array.shape for array in arrays] != [array.shape for array in like]:
                raise ValueError("its weights have other shapes")
        except Exception as error:  # damage to a zip file's directory can raise almost anything
            raise DienError(
                f"{self.path} cannot be read ({error}); delete it to start over"
            ) from error
        return arrays


def diverged(what: str, step: int) -> DienError:
    return DienError(
        f"{what} became NaN or infinite by step {step}; the last good checkpoint is kept. "
        "Try a lower --learning_rate"
    )


def _assign(variables: Sequence[tf.Variable], arrays: Sequence[NDArray[Any]]) -> None:
    for variable, array in zip(variables, arrays, strict=True):
        variable.assign(array)
