"""A prepared data set: its shards, vocabularies and counts."""

import dataclasses
import functools
import json
import os
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import pandas as pd
from numpy.typing import NDArray

from dien_tf.core import stored
from dien_tf.features.fields import Field, names, vocabularies

FORMAT_VERSION = 2
MANIFEST = "manifest.json"
ITEMS = "items.parquet"


@dataclasses.dataclass(frozen=True)
class Shard:
    name: str
    split: str
    bytes: int
    records: int
    behaviours: int
    histories: int
    rows: int
    positives: int
    empty_history_rows: int


@dataclasses.dataclass(frozen=True)
class Manifest:
    name: str
    fingerprint: str
    users: int
    items: int
    events: int
    protocol: dict[str, Any]
    fields: list[Field]
    checksums: dict[str, str]  # of the vocabularies and the items; shards hold their own
    sizes: dict[str, int]  # each field's embedding rows
    shards: list[Shard]
    sampled_negatives: bool
    has_times: bool
    periods: dict[str, int] | None  # a periods.HeldOut, under the time split
    starts_shown: dict[str, str]  # of the held-out periods, in the source's time zone
    trained_until: int | None  # milliseconds
    refit: bool  # the training rows are another data set's held-out ones
    dropped: dict[str, int]  # input rows, by reason
    without_negative: int  # targets left out because their pool had no other item
    best_auc: float | None  # of a simulator's true probabilities on the test rows
    joined_clicks: int = 0  # click rows that were joined to their impressions
    ready_histories: bool = False  # the rows came with their histories
    history_padding: str | None = None  # an id that those were padded with
    understood: dict[str, str] = dataclasses.field(default_factory=dict)  # how the input was read

    def write(self, folder: Path) -> None:
        content = {"format_version": FORMAT_VERSION, **dataclasses.asdict(self)}
        (folder / MANIFEST).write_text(json.dumps(content, indent=1))

    @classmethod
    def read(cls, folder: Path) -> "Manifest":
        version, content = stored.read_versioned(folder / MANIFEST, FORMAT_VERSION)
        try:
            if version == 1:
                content["protocol"]["min_count"] = 1
                content["checksums"] = {}
            return msgspec.convert(content, cls)
        except (msgspec.ValidationError, KeyError) as error:
            raise stored.damaged(folder / MANIFEST, error) from error

    @property
    def described_in(self) -> list[str]:
        return description_names(self.fields)

    @property
    def item_fields(self) -> list[str]:
        return names(self.fields, "item")

    @property
    def context_fields(self) -> list[str]:
        return names(self.fields, "context")

    @property
    def last_events_only(self) -> bool:
        return self.protocol["split"] == "users" and self.sampled_negatives

    def shards_of(self, split: str) -> list[Shard]:
        return [shard for shard in self.shards if shard.split == split]

    def total(self, split: str, count: str = "rows") -> int:
        return sum(getattr(shard, count) for shard in self.shards_of(split))


def description_names(fields: list[Field]) -> list[str]:
    """The files that, with the manifest, say what the shards' ids mean."""
    return [ITEMS, *(vocabulary.path.name for vocabulary in vocabularies(Path(), fields).values())]


class Prepared:
    """The folder that `prepare` wrote. A run folder holds a copy of all but the shards."""

    def __init__(self, folder: Path, address: str | None = None) -> None:
        self.folder = folder
        self.address = address or str(folder)  # of the shards
        self.manifest = Manifest.read(folder)
        self.vocabularies = vocabularies(folder, self.manifest.fields)
        for name in self.manifest.described_in:
            stored.verified(folder, name, self.manifest.checksums)

    def path(self, shard: Shard) -> str:
        return os.path.join(self.address, shard.name)

    def description_files(self) -> list[Path]:
        return [self.folder / name for name in (MANIFEST, *self.manifest.described_in)]

    @functools.cached_property
    def items(self) -> pd.DataFrame:
        """Every item's raw fields, and `behaviours`, its popularity in training.

        Behaviours that have no item are listed by their other fields.
        """
        return pd.read_parquet(self.folder / ITEMS)

    def encode(self, raw: pd.DataFrame, fields: list[str]) -> NDArray[np.int32]:
        """[rows, fields] embedding rows."""
        rows = np.empty((len(raw), len(fields)), np.int32)
        for column, name in enumerate(fields):
            rows[:, column] = self.vocabularies[name].encode(raw[name])
        return rows
