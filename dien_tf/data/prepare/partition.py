"""Turns one partition of the users into shards. Partitions do not depend on one another."""

import dataclasses
import functools
import math
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from dien_tf.data.prepare import negatives
from dien_tf.data.store import records
from dien_tf.data.store.manifest import SPLITS, Shard
from dien_tf.features import Feature, Schema
from dien_tf.features.feature import names
from dien_tf.features.schema import encode_column

_SHARD_EVENTS = 130_000
_MIN_SHARDS = 4  # so that a small set can still be divided among workers


class Written(NamedTuple):
    shards: list[Shard]
    fingerprint: int  # adds up over partitions, modulo 2^64
    without_negative: int


@dataclasses.dataclass
class Partitioner:
    folder: Path  # holds the vocabularies, and gets the shards
    features: list[Feature]
    data_seed: int
    predicts_last_event: bool
    sampling: negatives.Sampling | None  # None if the log has real non-clicks

    def __call__(self, events_folder: Path) -> Written:
        events = pd.read_parquet(events_folder)
        events["owner"] = pd.factorize(events["user"], sort=True)[0]
        events = events.iloc[_in_order(events)].reset_index(drop=True)

        timeline = events[events["in_history"]]
        if "history_place" in timeline:
            timeline = timeline.sort_values(["owner", "history_place"])
        timeline = timeline.reset_index(drop=True)
        targets = self._with_histories(events, timeline)
        rows = self._with_negatives(targets) if self.sampling else targets
        without_negative = len(targets) - len(rows) // 2 if self.sampling else 0
        fingerprint = self._fingerprint(timeline, rows)

        rows = rows.reset_index(drop=True)
        timeline_columns = self._stored(timeline, names(self.features, "item", "behaviour"))
        row_columns = self._stored(rows, names(self.features, "item", "candidate", "request"))
        if "request" in rows:
            row_columns["request"] = _as_bytes(rows["request"])
        if "row_weight" in rows:
            row_columns["weight"] = rows["row_weight"].to_numpy(np.float32)

        shards = []
        for split, part in rows[["user", "owner", "label", "start", "end"]].groupby(rows["split"]):
            users = part["owner"].unique()
            size = len(part) + timeline["owner"].isin(users).sum()
            count = min(len(users), max(_MIN_SHARDS, math.ceil(size / _SHARD_EVENTS)))
            for index, shard_rows in part.groupby(users.searchsorted(part["owner"]) % count):
                name = f"{SPLITS[split]}-{events_folder.name.partition('=')[2]}-{index}.tfrecord"
                columns = {key: values[shard_rows.index] for key, values in row_columns.items()}
                shards.append(
                    records.write_shard(
                        self.folder / name, SPLITS[split], timeline_columns, shard_rows, columns
                    )
                )
        return Written(shards, fingerprint, without_negative)

    def _with_histories(self, events: pd.DataFrame, timeline: pd.DataFrame) -> pd.DataFrame:
        """The targets, each with its history's `start` and `end` in `timeline`."""
        targets = events[events["target"]]
        owners = targets["owner"]
        if self.predicts_last_event and "cutoff" not in targets:
            end = np.flatnonzero(events["in_history"]).searchsorted(targets.index)
        else:
            end = _first_at_or_after(timeline, owners, targets.get("cutoff", targets["time"]))
        start = timeline["owner"].searchsorted(owners)
        if "since" in targets:
            start = np.minimum(end, _first_at_or_after(timeline, owners, targets["since"]))
        return targets.assign(start=start, end=end)

    def _with_negatives(self, targets: pd.DataFrame) -> pd.DataFrame:
        """Each positive followed by its negative, which has the same history and request."""
        keys = _hash(targets[["user", "time", "item"]].assign(seed=self.data_seed))
        assert self.sampling
        drawn = self.sampling.draw(targets, keys)
        positives = targets.loc[drawn.index]
        sampled = positives.assign(label=0, **dict(drawn.items()))
        return pd.concat([positives, sampled]).sort_index(kind="stable")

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
        return int(_hash(steps).sum()) + int(_hash(targets).sum())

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


def _in_order(events: pd.DataFrame) -> NDArray[np.uint64]:
    keys = pa.table({key: events[key] for key in ("owner", "time", "tie")})
    return pc.sort_indices(keys, [(key, "ascending") for key in keys.column_names]).to_numpy()


def _first_at_or_after(
    timeline: pd.DataFrame, owners: pd.Series, times: pd.Series
) -> NDArray[np.intp]:
    """For each owner and time, the place in `timeline` after that owner's earlier behaviours."""
    order = timeline.get("history_place", timeline["time"])
    distinct = np.unique(order)
    stride = len(distinct) + 1
    keys = timeline["owner"].to_numpy() * stride + distinct.searchsorted(order)
    return keys.searchsorted(owners.to_numpy() * stride + distinct.searchsorted(times))


def _hash(frame: pd.DataFrame) -> NDArray[np.uint64]:
    # pandas combines a row's columns almost linearly, so mix the result before it is summed.
    return pd.util.hash_array(pd.util.hash_pandas_object(frame, index=False).to_numpy())
