"""torch-rechub's and deepctr-torch's DIEN behind one interface. Needs the peers' environment."""

import contextlib
import io
from typing import Any
from unittest import mock

import torch

Ids = dict[str, torch.Tensor]  # history and negatives [B, T, F], candidate [B, F], length [B]
HEAD = [200, 80]


class Rechub:
    """It runs one recurrence for each field, so one field of the full width may be its best."""

    def __init__(self, sizes: list[int], width: int, steps: int) -> None:
        from torch_rechub.basic.features import SequenceFeature, SparseFeature
        from torch_rechub.models.ranking import DIEN

        def sequences(kind: str) -> list[Any]:
            return [
                SequenceFeature(f"{kind}{i}", size, width, "concat", f"candidate{i}", padding_idx=0)
                for i, size in enumerate(sizes)
            ]

        self.fields = range(len(sizes))
        targets = [
            SparseFeature(f"candidate{i}", size, width, padding_idx=0)
            for i, size in enumerate(sizes)
        ]
        required_profile = [SparseFeature("profile", 1, 1)]
        self.model = DIEN(
            required_profile,
            sequences("history"),
            sequences("negatives"),
            targets,
            {"dims": HEAD},
            1,
        )

    def inputs(self, ids: Ids) -> Any:
        kinds = ("history", "negatives", "candidate")
        named = {
            f"{kind}{i}": ids[kind][..., i].contiguous() for kind in kinds for i in self.fields
        }
        return named | {"profile": torch.zeros_like(ids["length"])}

    def predict(self, inputs: Any) -> tuple[torch.Tensor, Any]:
        return self.model(inputs)

    def for_inference(self) -> None:
        self.model.eval()
        self.model.auxiliary = lambda *_: 0


class DeepCtr:
    def __init__(self, sizes: list[int], width: int, steps: int) -> None:
        # Importing it starts a thread that asks the network for its newest version.
        with mock.patch("threading.Thread"), contextlib.redirect_stdout(io.StringIO()):
            from deepctr_torch.inputs import SparseFeat, VarLenSparseFeat
            from deepctr_torch.models import DIEN

        self.names = [f"field{i}" for i in range(len(sizes))]
        fields = list(zip(self.names, sizes, strict=True))
        columns = [SparseFeat(name, size, width) for name, size in fields] + [
            VarLenSparseFeat(
                SparseFeat(prefix + name, size, width, embedding_name=name),
                steps,
                length_name="length",
            )
            for prefix in ("hist_", "neg_hist_")
            for name, size in fields
        ]
        # Its Dice fails in this model, so it keeps its default activation, the cheaper ReLU.
        self.model = DIEN(columns, self.names, "AUGRU", True, dnn_hidden_units=HEAD)

    def inputs(self, ids: Ids) -> Any:
        """Its own layout pads every batch to one length. This one is cut to the batch's longest."""
        columns = {"length": ids["length"][:, None]}
        for i, name in enumerate(self.names):
            columns[name] = ids["candidate"][:, i, None]
            columns[f"hist_{name}"] = ids["history"][..., i]
            columns[f"neg_hist_{name}"] = ids["negatives"][..., i]
        layout, start = {}, 0
        for name, part in columns.items():
            layout[name] = (start, start + part.shape[1])
            start += part.shape[1]
        return torch.cat(list(columns.values()), dim=1), layout

    def predict(self, inputs: Any) -> tuple[torch.Tensor, Any]:
        ids, self.model.feature_index = inputs
        return self.model(ids)[:, 0], self.model.aux_loss.sum()

    def for_inference(self) -> None:
        self.model.eval()
        self.model.use_negsampling = self.model.interest_extractor.use_neg = False


PEERS = {"torch-rechub": Rechub, "deepctr-torch": DeepCtr}
