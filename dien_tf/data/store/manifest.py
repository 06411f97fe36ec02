"""A prepared data set: its shards, vocabularies and counts."""

import dataclasses
import functools
import json
import os
from pathlib import Path
from typing import Any

import msgspec

from dien_tf.config import Protocol
from dien_tf.core import stored
from dien_tf.features import Feature, Schema
from dien_tf.features.counters.counting import Counting, file_name
from dien_tf.features.schema import ITEMS, USERS

FORMAT_VERSION = 2
MANIFEST = "manifest.json"
SPLITS = ("train", "validation", "test")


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
    weight: float | None = None  # of all its rows, if they have weights
    draw: int = 0  # training targets may be stored several times, each with other negatives


@dataclasses.dataclass(frozen=True)
class Manifest:
    name: str
    fingerprint: str
    users: int
    items: int
    events: int
    protocol: dict[str, Any]
    features: list[Feature]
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
    has_requests: bool = False  # each target has the id of its request
    ready_histories: bool = False  # the rows came with their histories
    history_padding: str | None = None  # an id that those were padded with
    understood: dict[str, str] = dataclasses.field(default_factory=dict)  # how the input was read
    counting: Counting | None = None
    turnover: dict[str, float] = dataclasses.field(default_factory=dict)  # each field's new ids
    default_preset: str = "paper"
    spec: dict[str, Any] | None = None  # of a user's log, with the folder that its paths start from

    def write(self, folder: Path) -> None:
        content = {"format_version": FORMAT_VERSION, **dataclasses.asdict(self)}
        (folder / MANIFEST).write_text(json.dumps(content, indent=1))

    @classmethod
    def read(cls, folder: Path) -> "Manifest":
        version, content = stored.read_versioned(folder / MANIFEST, FORMAT_VERSION)
        try:
            if version == 1:
                content["protocol"]["min_count"] = 1
                content["protocol"]["counter_delay"] = Protocol.counter_delay
                content["checksums"] = {}
                content["features"] = [vars(Feature.of_version_1(**f)) for f in content["fields"]]
            return msgspec.convert(content, cls)
        except (msgspec.ValidationError, KeyError, TypeError) as error:
            raise stored.damaged(folder / MANIFEST, error) from error

    @property
    def described_in(self) -> list[str]:
        return description_names(self.features, self.counting)

    @property
    def changing_fields(self) -> list[str]:
        """The item features that change with time."""
        return [f.name for f in self.features if f.scope == "item" and f.varies_for_an_item]

    @property
    def mean_weight(self) -> float | None:
        """Of the training rows, if they have weights."""
        weights = [shard.weight for shard in self.shards_of("train") if shard.weight is not None]
        return sum(weights) / self.total("train") if weights else None

    @property
    def last_events_only(self) -> bool:
        """Whether each history has one positive, its user's last event."""
        is_by_users = self.protocol["split"] == "users"
        return is_by_users and self.sampled_negatives and not self.ready_histories

    def shards_of(self, split: str) -> list[Shard]:
        return [shard for shard in self.shards if shard.split == split and shard.draw == 0]

    def total(self, split: str, count: str = "rows") -> int:
        return sum(getattr(shard, count) for shard in self.shards_of(split))


def description_names(features: list[Feature], counting: Counting | None) -> list[str]:
    """The files that a model needs, besides the manifest, to score raw ids."""
    users = [USERS] if any(feature.table_key == "user" for feature in features) else []
    states = map(file_name, counting.saved_times if counting else [])
    return [ITEMS, *users, *(feature.file_name for feature in features), *states]


class Prepared:
    """The folder that `prepare` wrote. A run folder holds a copy of all but the shards."""

    def __init__(self, folder: Path, address: str | None = None) -> None:
        self.folder = folder
        self.address = address or str(folder)  # of the shards
        self.manifest = Manifest.read(folder)
        for name in self.manifest.described_in:
            stored.verified(folder, name, self.manifest.checksums)

    def path(self, shard: Shard) -> str:
        return os.path.join(self.address, shard.name)

    def description_files(self) -> list[Path]:
        return [self.folder / name for name in (MANIFEST, *self.manifest.described_in)]

    @functools.cached_property
    def schema(self) -> Schema:
        manifest = self.manifest
        return Schema.read(
            self.folder, manifest.features, manifest.history_padding, manifest.counting
        )

    @property
    def negative_rate(self) -> float:
        """The share of the training non-clicks that were kept."""
        return float(self.manifest.protocol["negative_rate"])

    @property
    def share_of_clicks(self) -> float:
        """Among the stored training rows. One click and one non-click keep it from 0 and 1."""
        return (self.manifest.total("train", "positives") + 1) / (self.manifest.total("train") + 2)
