"""Times the PyTorch peers on rows that `ours.save_rows` wrote. Needs the peers' environment.

Each gets length-sorted batches in memory, fused Adam, and the quickest of the set-ups in `_setups`.
"""

import itertools
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from sklearn.metrics import roc_auc_score

from benchmarks import timing
from benchmarks.peer_models import PEERS

WIDTH = 36
# A timing covers this many history steps, so that long histories take no longer to time.
_TIMED_STEPS = 64_000


class Peer:
    def __init__(self, name: str, rows: str, fields: int, sparse: bool, threads: int) -> None:
        torch.manual_seed(0)
        self.threads = threads
        sizes = (np.load(rows)["sizes"][:fields] + 1).tolist()
        self.network = PEERS[name](sizes, WIDTH // fields, 1)
        model = self.network.model
        tables = []
        if sparse:
            tables = [part for part in model.modules() if isinstance(part, torch.nn.Embedding)]
        for table in tables:
            table.sparse = True
        sparse_weights = {table.weight for table in tables}
        dense = [weight for weight in model.parameters() if weight not in sparse_weights]
        self.optimizers = [torch.optim.Adam(dense, fused=True)]
        if sparse:
            self.optimizers.append(torch.optim.SparseAdam(list(sparse_weights)))

    def batches(self, rows: str, size: int, limit: int | None = None) -> list[tuple[Any, Any]]:
        """Batches of rows of like length. `limit` caps their steps by keeping an even sample."""
        arrays = {name: torch.from_numpy(array) for name, array in np.load(rows).items()}
        groups = arrays["length"].argsort(stable=True).split(size)
        batch_steps = size * int(arrays["length"].float().mean())
        count = min(len(groups), max(1, limit // batch_steps)) if limit else len(groups)
        batches = []
        for index in (np.arange(count) + 0.5) * len(groups) / count:
            group = groups[int(index)]
            length = arrays["length"][group].long()
            steps = torch.arange(max(2, length.max()))
            real = steps < length[:, None]
            places = torch.where(real, arrays["start"][group, None] + steps, 0)
            # The ids move up by one, because the peers keep 0 for padding.
            ids = {
                name: torch.where(real[..., None], arrays[name][places].long() + 1, 0)
                for name in ("history", "negatives")
            }
            ids |= {"candidate": arrays["candidate"][group].long() + 1, "length": length}
            batches.append((self.network.inputs(ids), arrays["label"][group]))
        return batches

    def train(self, batches: list[tuple[Any, Any]]) -> int:
        torch.set_num_threads(self.threads)
        for inputs, labels in batches:
            probabilities, auxiliary = self.network.predict(inputs)
            loss = torch.nn.functional.binary_cross_entropy(probabilities, labels) + auxiliary
            loss.backward()
            for optimizer in self.optimizers:
                optimizer.step()
                optimizer.zero_grad()
        return sum(len(labels) for _, labels in batches)

    @torch.inference_mode()
    def score(self, batches: list[tuple[Any, Any]]) -> torch.Tensor:
        torch.set_num_threads(self.threads)
        return torch.cat([self.network.predict(inputs)[0] for inputs, _ in batches])


def _setups(training: bool) -> list[dict[str, Any]]:
    sparse_choices = [False, True] if training else [False]
    choices = itertools.product([1, 2], sparse_choices, {1, torch.get_num_threads()})
    return [
        {"fields": fields, "sparse": sparse, "threads": threads}
        for fields, sparse, threads in choices
    ]


def _best(
    setups: list[dict[str, Any]], prepare: Callable[..., Callable[[], int]], repeats: int = 5
) -> dict[str, Any]:
    """Tries each set-up briefly, and then times the quickest in full."""
    trials = [max(timing.rates(prepare(_TIMED_STEPS // 8, **setup), 2)) for setup in setups]
    setup = setups[int(np.argmax(trials))]
    return {"values": timing.rates(prepare(_TIMED_STEPS, **setup), repeats), "setup": setup}


def training(name: str, rows: str, batch_size: int) -> dict[str, Any]:
    def prepare(limit: int, **setup: Any) -> Callable[[], int]:
        peer = Peer(name, rows, **setup)
        batches = peer.batches(rows, batch_size, limit)
        return lambda: peer.train(batches)

    return _best(_setups(training=True), prepare, 3)


def scoring(name: str, rows: str, batch_sizes: list[int], repeats: int = 5) -> dict[str, Any]:
    def prepare(limit: int, batch_size: int, **setup: Any) -> Callable[[], int]:
        peer = Peer(name, rows, **setup)
        peer.network.for_inference()
        batches = peer.batches(rows, batch_size, 4 * limit)
        return lambda: len(peer.score(batches))

    setups = [setup | {"batch_size": size} for setup in _setups(False) for size in batch_sizes]
    return _best(setups, prepare, repeats)


def test_auc(name: str, rows: str, test_rows: str, batch_size: int, **setup: Any) -> dict[str, Any]:
    """After the paper's three epochs, with the rate halved after each."""
    peer = Peer(name, rows, **setup)
    batches = peer.batches(rows, batch_size)
    for epoch in range(3):
        for optimizer in peer.optimizers:
            optimizer.param_groups[0]["lr"] = 0.001 / 2**epoch
        peer.train([batches[index] for index in torch.randperm(len(batches))])
    peer.network.for_inference()
    test = peer.batches(test_rows, 1024)
    return {"values": [roc_auc_score(torch.cat([labels for _, labels in test]), peer.score(test))]}


def gru_layer(shape: list[int]) -> dict[str, Any]:
    layer = torch.nn.GRU(shape[2], shape[2])
    inputs = torch.randn(shape[1], shape[0], shape[2], requires_grad=True)

    def ten_passes() -> int:
        for _ in range(10):
            _, last_state = layer(inputs)
            last_state.sum().backward()
        return 10 * shape[0]

    def prepare(_: int, threads: int) -> Callable[[], int]:
        torch.set_num_threads(threads)
        return ten_passes

    return _best([{"threads": threads} for threads in {1, torch.get_num_threads()}], prepare)


if __name__ == "__main__":
    timing.serve(globals())
