"""The AUCs that Zhou et al. report (arXiv:1809.03672, Tables 2 to 4). None of them is ours."""

import dataclasses
from typing import Any, NamedTuple

from dien_tf.config import PROTOCOLS, Config, Recipe
from dien_tf.evaluation.results import Results


class Published(NamedTuple):
    mean: float
    std: float | None = None

    def __str__(self) -> str:
        if self.std is None:
            return f"{self.mean:.4f}"
        return f"{self.mean:.4f} ± {self.std:.5f}"


_COLUMNS = ("electronics", "books", "industrial")
_ROWS: dict[str, list[tuple[float, ...]]] = {
    "base": [(0.7435, 0.00128), (0.7686, 0.00253), (0.6350,)],
    "wide_deep": [(0.7456, 0.00127), (0.7735, 0.00051), (0.6362,)],
    "pnn": [(0.7543, 0.00101), (0.7799, 0.00181), (0.6353,)],
    "din": [(0.7603, 0.00028), (0.7880, 0.00216), (0.6428,)],
    "gru_attention": [(0.7605, 0.00059), (0.7890, 0.00268), (0.6457,)],
    "aigru": [(0.7606, 0.00061), (0.7892, 0.00222)],
    "agru": [(0.7628, 0.00015), (0.7890, 0.00268)],
    "augru": [(0.7640, 0.00073), (0.7911, 0.00150), (0.6493,)],
    "dien": [(0.7792, 0.00243), (0.8453, 0.00476), (0.6541,)],
}
FIGURES: dict[tuple[str | None, str], Published] = {
    (dataset, model): Published(*cell)
    for model, cells in _ROWS.items()
    for dataset, cell in zip(_COLUMNS, cells, strict=False)
}
_PUBLIC = ["base", "wide_deep", "pnn", "din", "gru_attention"]
TABLES = {
    "users": {
        "Table 2: the models": [*_PUBLIC, "dien"],
        "Table 4: the cells and the auxiliary loss": [
            "base",
            "gru_attention",
            "aigru",
            "agru",
            "augru",
            "dien",
        ],
    },
    "time": {"Table 3: the models under a time split": [*_PUBLIC, "augru", "dien"]},
}
TABLES["given"] = TABLES["users"]
_DATASET_BY_USERS = {192_403: "electronics", 603_668: "books"}


def models_for(split: str) -> set[str]:
    """The models in the paper's tables for this way of splitting the data."""
    return {model for listed in TABLES[split].values() for model in listed}


def dataset_of(results: Results) -> str | None:
    """The paper's data set that a run used. The authors' files are known by their users."""
    if results.data.name in _DATASET_BY_USERS.values():
        return results.data.name
    return _DATASET_BY_USERS.get(results.data.users)


def columns_for(results: Results) -> list[str]:
    """The paper's data sets whose figures are shown beside a run's."""
    if results.config["split"] == "time":
        return ["industrial"]
    if dataset := dataset_of(results):
        return [dataset]
    return list(_DATASET_BY_USERS.values())


def comparability(results: Results) -> str:
    """Says whether a run's AUC can be compared with the paper's, and if not, why."""
    if results.config["split"] != "users" or results.data.users not in _DATASET_BY_USERS:
        return "not like for like: its figures are for other data"
    if differing := _differences_from_authors(results):
        return f"not like for like in {', '.join(differing[:4])}; use --protocol=authors"
    return "like for like (--protocol=authors)"


def _differences_from_authors(results: Results) -> list[str]:
    authors = Config.from_options({"protocol": "authors"})
    wanted = dataclasses.asdict(authors.recipe) | PROTOCOLS["authors"] | {"history_days": None}
    ignored = {"model", "seed", "preset"}
    if not results.data.has_times:
        ignored.add("ties")
    # An option that an earlier release lacked had its default value.
    given = dataclasses.asdict(Recipe()) | results.config
    return [
        name
        for name, value in wanted.items()
        if name not in ignored and _lists_as_tuples(given[name]) != value
    ]


def _lists_as_tuples(value: Any) -> Any:
    """A tuple comes back from JSON as a list."""
    return tuple(value) if isinstance(value, list) else value
