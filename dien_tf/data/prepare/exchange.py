"""Passes arrays between the partitions of two stages, through files that every worker can see."""

import dataclasses
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray


@dataclasses.dataclass
class Exchange:
    """Each of `parties` senders writes one file, and each receiver reads a slice of them all."""

    folder: Path
    parties: int

    def send(self, topic: str, sender: int, receivers: NDArray[Any], values: NDArray[Any]) -> None:
        """Value i goes to `receivers[i]`. Those for one receiver keep their order."""
        order = receivers.argsort(kind="stable")
        np.save(self._path(topic, sender, "values"), values.take(order, axis=0))
        bounds = receivers[order].searchsorted(np.arange(self.parties + 1))
        np.save(self._path(topic, sender, "bounds"), bounds)

    def receive(self, topic: str, receiver: int) -> list[NDArray[Any]]:
        """What each sender sent to this receiver."""
        parts = []
        for sender in range(self.parties):
            start, end = np.load(self._path(topic, sender, "bounds"))[receiver : receiver + 2]
            values = np.load(self._path(topic, sender, "values"), mmap_mode="r")
            parts.append(np.array(values[start:end]))
        return parts

    def _path(self, topic: str, sender: int, part: str) -> Path:
        return self.folder / f"{topic}-{sender}-{part}.npy"
