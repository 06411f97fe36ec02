"""The record format: a `tf.train.Example` holds some whole users of one split. See docs/data.md."""

import contextlib
import itertools
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import tensorflow as tf
from numpy.typing import NDArray

from dien_tf.core.ranges import Ranges
from dien_tf.data.store.manifest import Prepared, Shard
from dien_tf.errors import DienError
from dien_tf.features import Schema
from dien_tf.features.counters.counting import Counting

Columns = dict[str, NDArray[Any]]
# A record has a fixed cost, to write and to parse, of several times a typical user's values.
_RECORD_EVENTS = 16_384
_LIST_OF_KIND = {"O": "bytes_list", "f": "float_list"}  # by NumPy's letter for a type
# These have so many numbers that a list would be slow to write, so they are raw float32 bytes.
_PACKED = ("target/counters", "target/frozen_counters")


def write_shard(
    path: Path, split: str, timeline: Columns, rows: pd.DataFrame, targets: Columns
) -> Shard:
    """`rows` has each target's `user`, `owner`, `label`, and `start` and `end` in `timeline`."""
    owner, start, end = (rows[name].to_numpy() for name in ("owner", "start", "end"))
    # Neighbouring targets with the same range are one history with several candidates.
    history_rows = _run_bounds(owner, start, end)
    first_rows = history_rows[:-1]
    user_histories = _run_bounds(owner[first_rows])
    user_rows = history_rows[user_histories]
    # Only the behaviours that one of a user's histories reads are stored.
    first_step = np.minimum.reduceat(start, user_rows[:-1])
    step_counts = np.maximum.reduceat(end, user_rows[:-1]) - first_step
    user_steps = np.append(0, step_counts.cumsum())
    steps = np.arange(user_steps[-1]) + np.repeat(first_step - user_steps[:-1], step_counts)
    users = {
        "id": np.array([user.encode() for user in rows["user"].iloc[user_rows[:-1]]], object),
        "behaviours": step_counts,
        "histories": np.diff(user_histories),
    }
    histories = {
        "start": start[first_rows] - np.repeat(first_step, users["histories"]),
        "length": (end - start)[first_rows],
        "targets": np.diff(history_rows),
    }
    groups = [
        ("user", users, np.arange(len(user_rows))),
        ("timeline", {name: values[steps] for name, values in timeline.items()}, user_steps),
        ("history", histories, user_histories),
        ("target", {**targets, "label": rows["label"].to_numpy()}, user_rows),
    ]

    record_users = _run_bounds((user_steps + user_rows)[:-1] // _RECORD_EVENTS)
    with tf.io.TFRecordWriter(str(path)) as writer:
        for first, last in itertools.pairwise(record_users):
            example = tf.train.Example()
            for group, columns, splits in groups:
                for name, values in columns.items():
                    feature = example.features.feature[f"{group}/{name}"]
                    _fill(feature, f"{group}/{name}", values[splits[first] : splits[last]])
            writer.write(example.SerializeToString(deterministic=True))
    return Shard(
        name=path.name,
        split=split,
        bytes=path.stat().st_size,
        records=len(record_users) - 1,
        behaviours=len(steps),
        histories=len(first_rows),
        rows=len(rows),
        positives=int(rows["label"].sum()),
        empty_history_rows=int((start == end).sum()),
        weight=float(targets["weight"].sum(dtype=float)) if "weight" in targets else None,
    )


def _fill(feature: tf.train.Feature, name: str, values: NDArray[Any]) -> None:
    if name in _PACKED:
        feature.bytes_list.value.append(values.astype("<f4", copy=False).tobytes())
    else:
        typed = getattr(feature, _LIST_OF_KIND.get(values.dtype.kind, "int64_list"))
        typed.value.extend(values.ravel().tolist())


def _run_bounds(*keys: NDArray[np.integer]) -> NDArray[np.intp]:
    """Where each run of equal keys starts, and where the last one ends."""
    changes = np.any([np.diff(key) != 0 for key in keys], axis=0)
    return np.flatnonzero(np.concatenate([[True], changes, [True]]))


def layout(schema: Schema, part: str, groups: tuple[str, ...]) -> dict[str, dict[str, int]]:
    """For each of a batch's tensors, the stored features that it is made of, with their widths.

    `part` is "timeline" or "target".
    """
    tensors: dict[str, dict[str, int]] = {}
    for group in groups:
        for kind in schema.group(group):
            name = kind.feature.name
            tensors.setdefault(f"{group}/ids", {})[f"{part}/field/{name}"] = kind.id_count
            if kind.number_count:
                numbers = tensors.setdefault(f"{group}/numbers", {})
                numbers[f"{part}/numbers/{name}"] = kind.number_count
    return tensors


def _dtype(name: str) -> tf.DType:
    if name in ("user/id", "timeline/raw_item", "target/raw_item", "target/request", *_PACKED):
        return tf.string
    return tf.float32 if name == "target/weight" or "/numbers/" in name else tf.int64


def parse(serialized: tf.Tensor, names: list[str]) -> dict[str, tf.Tensor]:
    """Each named feature, joined over a vector of records.

    `history/start` is counted from the start of the joined timeline.
    """
    features = {
        name: tf.io.RaggedFeature(_dtype(name))
        for name in [*names, "history/start", "user/behaviours", "user/histories"]
    }
    flat = {name: part.values for name, part in tf.io.parse_example(serialized, features).items()}
    for name in flat.keys() & _PACKED:
        flat[name] = tf.io.decode_raw(tf.strings.reduce_join(flat[name]), tf.float32)
    first_steps = tf.cumsum(flat["user/behaviours"], exclusive=True)
    owners = Ranges.consecutive(tf.cast(flat["user/histories"], tf.int32)).owners
    return flat | {"history/start": flat["history/start"] + tf.gather(first_steps, owners)}


class Rows(NamedTuple):
    """A shard's content. Both frames have `item` (raw), `time`, `field/NAME` (a first id) and
    `owner`, the user's place in the shard.

    `targets` also has `user`, `label`, and the history's `start` and `end` in `timeline`.
    """

    timeline: pd.DataFrame
    targets: pd.DataFrame


def read_rows(data: Prepared, shard: Shard, raw: bool = True) -> Rows:
    """Without `raw` there is no `item`, which takes most of the time."""
    shared = ["time", "raw_item"] if raw else ["time"]
    id_counts = {f"field/{name}": kind.id_count for name, kind in data.schema.kinds.items()}
    items, context = (
        [f"field/{kind.feature.name}" for kind in data.schema.group(group)]
        for group in ("item", "context")
    )
    groups = {
        "user": ["id", "behaviours", "histories"],
        "timeline": [*shared, *items],
        "history": ["start", "length", "targets"],
        "target": [*shared, *items, "label", *context],
    }
    if raw and data.manifest.has_requests:
        groups["target"].append("request")
    with reading(data):
        parsed = parse(
            _serialized(data.path(shard), shard),
            [f"{group}/{name}" for group in groups for name in groups[group]],
        )
    users, timeline, histories, targets = (
        pd.DataFrame(
            {name: _column(parsed[f"{group}/{name}"], id_counts.get(name, 1)) for name in columns}
        )
        for group, columns in groups.items()
    )
    owners, start = np.repeat(users.index, users["histories"]), histories["start"].to_numpy()
    history = np.repeat(histories.index, histories["targets"])
    targets = targets.assign(
        user=users["id"].array.take(owners[history]),
        owner=owners[history],
        start=start[history],
        end=(start + histories["length"].to_numpy())[history],
    )
    timeline["owner"] = np.repeat(users.index, users["behaviours"])
    return Rows(*(frame.rename(columns={"raw_item": "item"}) for frame in (timeline, targets)))


def weights(data: Prepared, split: str) -> NDArray[np.float64]:
    """Of a split's rows, in the shards' order, and scaled to a mean of 1 in training."""
    if not (mean := data.manifest.mean_weight):
        return np.ones(data.manifest.total(split))
    with reading(data):
        parts = [
            parse(_serialized(data.path(shard), shard), ["target/weight"])["target/weight"].numpy()
            for shard in data.manifest.shards_of(split)
        ]
    return np.concatenate(parts, dtype=np.float64) / mean


def history_lengths(data: Prepared, shard: Shard) -> NDArray[np.int64]:
    with reading(data):
        return parse(_serialized(data.path(shard), shard), ["history/length"])[
            "history/length"
        ].numpy()


def read_counters(path: str, shard: Shard, counting: Counting) -> tf.Tensor:
    """[rows, width], in the order of the shard's rows."""
    numbers = parse(_serialized(path, shard), ["target/counters"])["target/counters"]
    return tf.reshape(numbers, [-1, counting.width])


def _column(feature: tf.Tensor, width: int) -> Any:
    values = feature.numpy()[::width]
    return pa.array(values, pa.string()).to_pandas() if feature.dtype == tf.string else values


def _serialized(path: str, shard: Shard) -> tf.Tensor:
    return tf.data.TFRecordDataset(path).batch(shard.records).get_single_element()


def check_sizes(data: Prepared) -> None:
    """A shard cut between two records would pass TFRecord's own checksums."""
    for shard in data.manifest.shards:
        path = data.path(shard)
        if not tf.io.gfile.exists(path) or tf.io.gfile.stat(path).length != shard.bytes:
            raise _damaged(data, shard, "it is missing or has the wrong size")


@contextlib.contextmanager
def reading(data: Prepared) -> Iterator[None]:
    """Names the shard behind a checksum error, which TensorFlow's message does not."""
    try:
        yield
    except tf.errors.DataLossError:
        for shard in data.manifest.shards:
            try:
                _serialized(data.path(shard), shard)
            except tf.errors.DataLossError as error:
                raise _damaged(data, shard, "a record fails its checksum") from error
        raise


def _damaged(data: Prepared, shard: Shard, cause: str) -> DienError:
    return DienError(
        f"the shard {data.path(shard)} is corrupt: {cause}; delete its folder to prepare it again"
    )
