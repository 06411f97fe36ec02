"""A feature's description, as a spec gives it and a manifest stores it."""

import dataclasses
from collections.abc import Iterable
from typing import Any, Literal

Scope = Literal["item", "behaviour", "candidate", "request"]
# In the order of their embeddings. A group's features travel through a batch side by side.
GROUPS = ("item", "context", "behaviour")


@dataclasses.dataclass(frozen=True)
class Feature:
    """One input of the model.

    Attributes:
        name: Its column in the events.
        scope: What has one value of it. An `item` feature describes history steps and candidates
            alike, a `behaviour` feature only a step, a `candidate` feature one row to score, and a
            `request` feature all the rows of a request.
        kind: The name of its `Kind`.
        options: Those of its kind.
        stored_by: "item" or "user" if the model stores its value for each of those, so that a
            request need not send it.
        table_key: "item" or "user" if a side table has a value for each of those. It fills in
            for a value that is missing, in training and in a request.
    """

    name: str
    scope: Scope = "item"
    kind: str = "categorical"
    options: dict[str, Any] = dataclasses.field(default_factory=dict)
    stored_by: Literal["item", "user"] | None = None
    table_key: Literal["item", "user"] | None = None

    @property
    def group(self) -> str:
        return "context" if self.scope in ("candidate", "request") else self.scope

    @property
    def varies_for_an_item(self) -> bool:
        """Whether it describes a candidate, and the item alone does not give its value."""
        return self.scope in ("item", "candidate") and self.name != "item" and not self.stored_by

    @property
    def file_name(self) -> str:
        """Of what was fitted on the training rows."""
        return f"vocabulary-{self.name}.parquet"

    @classmethod
    def of_version_1(cls, name: str, role: str, kind: str, buckets: int) -> "Feature":
        options: dict[str, Any] = {"min_count": None}
        if kind != "categorical":
            options = {"buckets": buckets}
        if kind == "numeric":
            options["value"] = False
        if role == "context":
            return cls(name, "request", kind, options)
        return cls(name, "item", kind, options, stored_by=None if name == "item" else "item")


ITEM = Feature("item")
CATEGORY = Feature("category", stored_by="item")


def names(features: Iterable[Feature], *scopes: Scope) -> list[str]:
    return [feature.name for feature in features if feature.scope in scopes]
