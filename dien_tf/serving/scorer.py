"""Scores candidates for one history, from raw ids."""

import functools
import threading
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd
import tensorflow as tf
from numpy.typing import NDArray

from dien_tf.core import forks
from dien_tf.core.batch import Batch
from dien_tf.data.store.manifest import Prepared
from dien_tf.errors import InvalidOption
from dien_tf.models import Model
from dien_tf.options import refuse_unknown
from dien_tf.serving.encoder import Encoder


class Scorer:
    """Computes the history once for all its candidates. Threads may share one; forks may not."""

    def __init__(self, model: Model, data: Prepared) -> None:
        self.model, self.encoder = model, Encoder(data, model.recipe.max_history)
        sides = ("history", "candidate")
        self.inputs = {
            f"{side}_{name}": name for side in sides for name in self.encoder.item_fields
        }
        self.inputs |= {name: name for name in self.encoder.context_fields}
        self._lock = threading.Lock()
        self._graphs: dict[tuple[str, ...], Any] = {}

    def score(
        self, history: Sequence[str], candidates: Sequence[str], **others: Any
    ) -> NDArray[np.float32]:
        """Each candidate's probability. `history` is oldest first.

        `others` are context fields, as in `user="u1"`, and any attributes that are not the stored
        ones, as lists named `history_FIELD` or `candidate_FIELD`.
        """
        inputs = self._tensors(history, candidates, others)
        names = tuple(inputs)
        with self._lock:
            if names not in self._graphs:
                function = tf.function(functools.partial(self._flat_scores, names), autograph=False)
                self._graphs[names] = function.get_concrete_function(*map(self.spec, names))
        return self._graphs[names](*inputs.values()).numpy()

    def rank(
        self, history: Sequence[str], candidates: Sequence[str], **others: Any
    ) -> list[tuple[str, float]]:
        """(candidate, probability), best first."""
        scores = self.score(history, candidates, **others).tolist()
        return sorted(zip(candidates, scores, strict=True), key=lambda pair: -pair[1])

    def batch(self, history: Sequence[str], candidates: Sequence[str]) -> Batch:
        return self.encode(self._tensors(history, candidates, {}))

    def spec(self, name: str) -> tf.TensorSpec:
        shape = [None] if name in self.encoder.context_fields else [None, None]
        return tf.TensorSpec(shape, self.encoder.dtype(self.inputs[name]), name)

    def encode(self, inputs: dict[str, tf.Tensor]) -> Batch:
        """`inputs` are named and shaped as in the export."""
        fields = self.encoder.item_fields
        history, candidates = (
            {name: inputs[f"{side}_{name}"] for name in fields if f"{side}_{name}" in inputs}
            for side in ("history", "candidate")
        )
        context = {name: inputs[name] for name in self.encoder.context_fields if name in inputs}
        return self.encoder.padded(history, candidates, context)

    def _flat_scores(self, names: tuple[str, ...], *values: tf.Tensor) -> tf.Tensor:
        return self.model.probabilities(self.encode(dict(zip(names, values, strict=True))))

    def _tensors(
        self, history: Sequence[str], candidates: Sequence[str], others: dict[str, Any]
    ) -> dict[str, tf.Tensor]:
        forks.check_tensorflow_can_run()
        refuse_unknown((name for name in others if name not in self.inputs), self.inputs)
        given = {"history_item": history, "candidate_item": candidates, **others}
        tensors = {}
        for name, value in given.items():
            dtype = self.encoder.dtype(self.inputs[name])
            if name in self.encoder.context_fields:
                tensors[name] = tf.constant(_plain(name, [value], dtype), dtype)
                continue
            length = len(history if name.startswith("history") else candidates)
            if isinstance(value, str) or len(value) != length:
                raise InvalidOption(
                    f"{name} must be a list with an entry for each item, not {value!r:.60}"
                )
            tensors[name] = tf.constant([_plain(name, value, dtype)], dtype)
        return tensors


def _plain(name: str, values: Iterable[Any], dtype: tf.DType) -> list[Any]:
    if dtype == tf.string:
        return [value.strip(" ") if isinstance(value, str) else _text(value) for value in values]
    try:
        return [np.nan if pd.isna(value) else float(value) for value in values]
    except (TypeError, ValueError) as error:
        raise InvalidOption(f"{name} must be numeric: {error}") from error


def _text(value: Any) -> str | bytes:
    """An id as a file would have given it to training."""
    if isinstance(value, bytes):
        return value.strip(b" ")
    return "" if pd.isna(value) else str(value).removesuffix(".0")
