"""Scores candidates for one history, from raw ids."""

import functools
import threading
from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

from dien_tf.core import forks
from dien_tf.core.batch import Batch
from dien_tf.errors import InvalidOption
from dien_tf.models import Model
from dien_tf.options import refuse_unknown
from dien_tf.serving.encoder import Encoder, Input

_WHY_REQUIRED = {
    "item": "it changes with time, so a stored value would be stale",
    "behaviour": "it describes each step of the history",
    "candidate": "it is not stored with the items",
}


class Scorer:
    """Computes the history once for all its candidates. Threads may share one; forks may not."""

    def __init__(self, model: Model) -> None:
        self.model, self.encoder = model, Encoder(model.schema, model.recipe.max_history)
        self._lock = threading.Lock()
        self._graphs: dict[tuple[str, ...], Any] = {}

    def score(
        self, history: Sequence[str], candidates: Sequence[str], **others: Any
    ) -> NDArray[np.float32]:
        """Each candidate's probability.

        Args:
            history: Item ids, oldest first.
            candidates: Item ids.
            **others: A request's features by name, as in `user="u1"`. Those of the steps and of
                the candidates are lists, named `history_FIELD` and `candidate_FIELD`. A model
                with counters also takes `time` and `history_time`, and scores better with them.
        """
        inputs = self._tensors(history, candidates, others)
        self._check_required(inputs)
        names = tuple(inputs)
        with self._lock:
            if names not in self._graphs:
                function = tf.function(functools.partial(self._flat_scores, names), autograph=False)
                specs = (self.encoder.inputs[name].spec for name in names)
                self._graphs[names] = function.get_concrete_function(*specs)
        return self._graphs[names](*inputs.values()).numpy()

    def rank(
        self, history: Sequence[str], candidates: Sequence[str], **others: Any
    ) -> list[tuple[str, float]]:
        """(candidate, probability), best first. It takes the arguments of `score`."""
        scores = self.score(history, candidates, **others).tolist()
        return sorted(zip(candidates, scores, strict=True), key=lambda pair: -pair[1])

    def batch(self, history: Sequence[str], candidates: Sequence[str], **others: Any) -> Batch:
        """What the model is called on. A feature that is left out is stored or unknown."""
        return self.encoder.padded(self._tensors(history, candidates, others))

    def _flat_scores(self, names: tuple[str, ...], *values: tf.Tensor) -> tf.Tensor:
        return self.model(self.encoder.padded(dict(zip(names, values, strict=True))))

    def _check_required(self, given: dict[str, tf.Tensor]) -> None:
        for name, each in self.encoder.inputs.items():
            if name in given or each.is_stored or each.is_time or each.side == "request":
                continue
            if given[f"{each.side}_item"].shape[1]:  # an empty list needs no values
                raise InvalidOption(
                    f"{name} must be given, as a list with None for any value that is unknown: "
                    + _WHY_REQUIRED[each.kind.feature.scope]
                )

    def _tensors(
        self, history: Sequence[str], candidates: Sequence[str], others: dict[str, Any]
    ) -> dict[str, tf.Tensor]:
        forks.check_tensorflow_can_run()
        inputs = self.encoder.inputs
        for name in others.keys() - inputs.keys():
            if f"candidate_{name}" in inputs:
                raise InvalidOption(
                    f"each candidate has its own {name}: give the list candidate_{name}, "
                    "or nothing if it is stored"
                )
        refuse_unknown((name for name in others if name not in inputs), inputs)
        given = {"history_item": history, "candidate_item": candidates, **others}
        lengths = {"history": len(history), "candidate": len(candidates)}
        return {name: _one_request(inputs[name], value, lengths) for name, value in given.items()}


def _one_request(wanted: Input, value: Any, lengths: dict[str, int]) -> tf.Tensor:
    if wanted.side != "request":
        is_list = hasattr(value, "__len__") and not isinstance(value, str | bytes)
        if not is_list:
            raise InvalidOption(
                f"{wanted.name} must be a list with an entry for each item, not {value!r:.60}"
            )
        if len(value) != lengths[wanted.side]:
            raise InvalidOption(
                f"{wanted.name} must be a list with an entry for each item: it has {len(value)}, "
                f"and {wanted.side}_item has {lengths[wanted.side]}"
            )
    try:
        if wanted.side == "request":
            return wanted.kind.tensor([value])
        return tf.expand_dims(wanted.kind.tensor(value), 0)
    except (TypeError, ValueError, OverflowError) as error:
        raise InvalidOption(f"{wanted.name} must be {wanted.kind.feature.kind}: {error}") from error
