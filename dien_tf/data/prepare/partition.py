"""Turns one partition of the users into shards."""

import dataclasses
import functools
import math
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from dien_tf.data.prepare.counters import Counters
from dien_tf.data.prepare.protocol import TEST
from dien_tf.data.prepare.timelines import Arranger, Timelines, hashed
from dien_tf.data.store import records
from dien_tf.data.store.manifest import SPLITS, Shard
from dien_tf.features import Feature, Schema
from dien_tf.features.feature import names
from dien_tf.features.schema import encode_column

_SHARD_EVENTS = 130_000
_COUNTERS_IN_AN_EVENT = 16  # the numbers that take about as much memory as an event
_MIN_SHARDS = 4  # so that a small set can still be divided among workers


class Written(NamedTuple):
    shards: list[Shard]
    fingerprint: int  # adds up over partitions, modulo 2^64
    without_negative: int


@dataclasses.dataclass
class Partitioner:
    """Its public methods are the stages. Each takes a partition's place in `partitions`.

    Within a stage the partitions do not depend on one another. Only counters need the first two.
    """

    folder: Path  # holds the vocabularies, and gets the shards
    partitions: list[Path]
    features: list[Feature]
    arranger: Arranger
    counters: Counters | None
    _latest: tuple[int, Timelines] | None = None

    def ask_counters(self, place: int) -> None:
        assert self.counters
        self.counters.ask(place, self._arranged(place), self._schema)

    def answer_counters(self, place: int) -> None:
        assert self.counters
        self.counters.answer(place)

    def write_shards(self, place: int) -> Written:
        arranged = self._arranged(place)
        timeline, rows = arranged.timeline, arranged.rows
        timeline_columns = self._stored(timeline, names(self.features, "item", "behaviour"))
        row_columns = self._stored(rows, names(self.features, "item", "candidate", "request"))
        if "request" in rows:
            row_columns["request"] = _as_bytes(rows["request"])
        if "row_weight" in rows:
            row_columns["weight"] = rows["row_weight"].to_numpy(np.float32)
        row_size = 1.0
        if self.counters:
            row_columns |= self.counters.collect(place, rows)
            row_size += self.counters.counting.width / _COUNTERS_IN_AN_EVENT

        shards, partition = [], self.partitions[place].name.partition("=")[2]
        described = rows[["user", "owner", "label", "start", "end"]]
        for (split, draw), part in described.groupby([rows["split"], rows["_draw"]]):
            kept = [key for key in row_columns if key != "frozen_counters" or split == TEST]
            users = part["owner"].unique()
            size = len(part) * row_size + timeline["owner"].isin(users).sum()
            count = min(len(users), max(_MIN_SHARDS, math.ceil(size / _SHARD_EVENTS)))
            for index, shard_rows in part.groupby(users.searchsorted(part["owner"]) % count):
                suffix = f"-draw{draw}" if draw else ""
                path = self.folder / f"{SPLITS[split]}-{partition}-{index}{suffix}.tfrecord"
                columns = {key: row_columns[key][shard_rows.index] for key in kept}
                shard = records.write_shard(
                    path, SPLITS[split], timeline_columns, shard_rows, columns
                )
                shards.append(dataclasses.replace(shard, draw=int(draw)))
        fingerprint = self._fingerprint(timeline, rows[rows["_draw"] == 0])
        return Written(shards, fingerprint, arranged.without_negative)

    def _arranged(self, place: int) -> Timelines:
        """A small log is one partition, which need not be arranged again for the last stage."""
        latest = self._latest
        if latest is None or latest[0] != place:
            self._latest = None  # frees its memory first
            latest = self._latest = place, self.arranger.arrange(self.partitions[place])
        return latest[1]

    def _fingerprint(self, timeline: pd.DataFrame, rows: pd.DataFrame) -> int:
        first = timeline["owner"].searchsorted(rows["owner"])
        steps = timeline[["user", "time", *names(self.features, "item", "behaviour")]].assign(
            step=timeline.groupby("owner").cumcount()
        )
        described = names(self.features, "item", "candidate", "request")
        columns = dict.fromkeys(["user", "time", "split", "label", *described])
        if "row_weight" in rows:
            columns["row_weight"] = None
        targets = rows[list(columns)].assign(start=rows["start"] - first, end=rows["end"] - first)
        return int(hashed(steps).sum()) + int(hashed(targets).sum())

    def _stored(self, frame: pd.DataFrame, features: list[str]) -> records.Columns:
        """The columns that a record holds of these events."""
        columns = {"time": frame["time"].to_numpy(), "raw_item": _as_bytes(frame["item"])}
        for name in features:
            columns[f"field/{name}"], numbers = encode_column(self._schema.kinds[name], frame[name])
            if numbers.shape[1]:
                columns[f"numbers/{name}"] = numbers
        return columns

    @functools.cached_property
    def _schema(self) -> Schema:
        return Schema.read(self.folder, self.features)


def _as_bytes(ids: pd.Series) -> NDArray[np.object_]:
    places, distinct = pd.factorize(ids, use_na_sentinel=False)
    return np.array(pa.array(distinct.fillna(""), pa.string()).cast(pa.binary()))[places]
