"""What the input pipeline gives a model."""

from typing import NamedTuple, TypeVar

import tensorflow as tf

T = TypeVar("T")
Tensors = dict[str, tf.Tensor]


class Batch(NamedTuple):
    """S histories of N steps in all, and C rows whose candidates each read a prefix of one.

    Nothing is padded. The tensors go by name, so that the code between the shards and the model
    can pass them on without listing them. A group of features, such as `item`, is `item/ids` and,
    if it has any numbers, `item/numbers`.

    Attributes:
        steps: [N, ...] each, history after history and oldest first. The groups `item` and
            `behaviour`, and for the auxiliary loss `negative`, a sampled item for each step.
        rows: [C, ...] each. The groups `item` and `context`, and in training `label`.
        history_lengths: [S].
        starts: [C], the first step of the row's history.
        lengths: [C], the number of steps that the row reads.
    """

    steps: Tensors
    rows: Tensors
    history_lengths: tf.Tensor
    starts: tf.Tensor
    lengths: tf.Tensor

    def without_labels(self) -> "Batch":
        return self._replace(rows={name: v for name, v in self.rows.items() if name != "label"})


def gathered(tensors: Tensors, places: tf.Tensor) -> Tensors:
    return {name: tf.gather(values, places) for name, values in tensors.items()}


def renamed(tensors: dict[str, T], group: str, new_name: str) -> dict[str, T]:
    """One group's tensors, or their specs, under another group's name."""
    return {
        new_name + name.removeprefix(group): values
        for name, values in tensors.items()
        if name.startswith(f"{group}/")
    }
