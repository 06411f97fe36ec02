"""The models. Each is one small file on `Model`."""

import math
import re
import runpy
from pathlib import Path
from typing import Protocol

from dien_tf.config import Recipe
from dien_tf.errors import DienError, check_choice
from dien_tf.features import Schema
from dien_tf.models.agru import Agru
from dien_tf.models.aigru import Aigru
from dien_tf.models.attentive import AttentiveModel
from dien_tf.models.augru import Augru
from dien_tf.models.base import Base
from dien_tf.models.calibration import log_odds
from dien_tf.models.dien import Dien
from dien_tf.models.din import Din
from dien_tf.models.embedded import Embedded, Summary
from dien_tf.models.gru_attention import GruAttention
from dien_tf.models.pnn import Pnn
from dien_tf.models.skeleton import Model
from dien_tf.models.wide_deep import WideDeep

__all__ = ["MODELS", "AttentiveModel", "Embedded", "Model", "Summary", "create", "find"]


class TrainingData(Protocol):
    """What a new model needs to know of its data."""

    @property
    def schema(self) -> Schema: ...

    @property
    def negative_rate(self) -> float: ...

    @property
    def share_of_clicks(self) -> float: ...


def _name(model: type[Model]) -> str:
    return re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", model.__name__).lower()


MODELS: dict[str, type[Model]] = {
    _name(model): model
    for model in (Base, WideDeep, Pnn, Din, GruAttention, Aigru, Agru, Augru, Dien)
}


def find(name: str, model_file: str | None = None) -> type[Model]:
    """A class goes by its name in snake_case, and a file's only model also by the file's name."""
    known = dict(MODELS)
    if model_file:
        own = [
            value
            for value in runpy.run_path(model_file, run_name="model_file").values()
            if isinstance(value, type)
            and issubclass(value, Model)
            and value.__module__ == "model_file"
        ]
        if clashes := set(map(_name, own)) & set(MODELS):
            raise DienError(f"{model_file} must not reuse the built-in model name {min(clashes)}")
        known |= {_name(model): model for model in own}
        if len(own) == 1:
            known.setdefault(Path(model_file).stem, own[0])
    check_choice("model", name, known)
    return known[name]


def create(
    recipe: Recipe, data: TrainingData, kernel: str = "auto", model_file: str | None = None
) -> Model:
    """A new model for the data's features."""
    model = find(recipe.model, model_file)(recipe, data.schema, kernel)
    # Keeping a share of the non-clicks divided the odds of a click by that share.
    model.logit_offset = math.log(data.negative_rate)
    # Starting from a half, a model would spend its first epoch learning that clicks are rare.
    model.output_bias.assign([log_odds(data.share_of_clicks)])
    return model
