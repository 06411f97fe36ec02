"""A request's raw values to a batch, in stock ops. The scorer, `predict` and the export use it."""

import dataclasses
import re
from collections.abc import Mapping
from typing import Literal

import pandas as pd
import tensorflow as tf

from dien_tf.core.batch import Batch, Tensors, gathered
from dien_tf.core.ranges import Ranges
from dien_tf.features import Encoded, Feature, Kind, Schema, Text, ids
from dien_tf.features.cells import MISSING_WORDS
from dien_tf.features.counters import keys
from dien_tf.features.counters.counting import HISTORY_FIELDS
from dien_tf.features.schema import encode_column, fallback_column, side_by_side
from dien_tf.features.times import NO_TIME
from dien_tf.serving.frozen_counters import FrozenCounters
from dien_tf.serving.request_times import Time

_MISSING = "(?i)" + "|".join(map(re.escape, MISSING_WORDS))
_COUNTED = "counted "  # before the name of a feature that is encoded for counters' keys
Side = Literal["history", "candidate", "request"]
_SIDES: dict[str, tuple[Side, ...]] = {
    "item": ("history", "candidate"),
    "behaviour": ("history",),
    "candidate": ("candidate",),
    "request": ("request",),
}


@dataclasses.dataclass(frozen=True)
class Input:
    """One feature's values for the history's steps, for the candidates or for the request."""

    kind: Kind
    side: Side

    @property
    def name(self) -> str:
        feature = self.kind.feature.name
        return feature if self.side == "request" else f"{self.side}_{feature}"

    @property
    def is_stored(self) -> bool:
        return self.kind.feature.stored_by is not None

    @property
    def is_time(self) -> bool:
        return isinstance(self.kind, Time)

    @property
    def spec(self) -> tf.TensorSpec:
        """[B] for a request's feature, and [B, T] or [B, N] for the others."""
        rows = [None] if self.side == "request" else [None, None]
        return tf.TensorSpec([*rows, *self.kind.shape], self.kind.dtype, self.name)


class _Catalogue:
    """The encoded features of each item, or of each user. Row 0 is for one that is not there."""

    def __init__(self, kinds: dict[str, Kind], stored: pd.DataFrame, key: str) -> None:
        stored = stored.dropna(subset=key).reset_index(drop=True)
        self.table = ids.lookup_table(stored[key])
        with_blank_row = stored.reindex(range(-1, len(stored)))
        self.features = {}
        for name, kind in kinds.items():
            own = kind.feature.name
            column = fallback_column(own) if fallback_column(own) in stored else own
            if column in stored and own != key:
                encoded = encode_column(kind, with_blank_row[column])
                self.features[name] = Encoded(*map(tf.constant, encoded))

    def find(self, keys: tf.Tensor) -> dict[str, Encoded]:
        rows = self.table.lookup(keys)
        return {
            name: Encoded(*(tf.gather(part, rows) for part in encoded))
            for name, encoded in self.features.items()
        }


class Encoder:
    """Knows a model's inputs. A value that is sent wins over the stored one."""

    def __init__(self, schema: Schema, max_history: int) -> None:
        self.schema, self.max_history = schema, max_history
        inputs = [
            Input(kind, side)
            for kind in schema.kinds.values()
            for side in _SIDES[kind.feature.scope]
        ]
        self._kinds, self._counters = dict(schema.kinds), None
        if counting := schema.counting:
            self._counters = FrozenCounters(counting, schema.folder)
            for field in set(counting.fields) - set(HISTORY_FIELDS):
                self._kinds[_COUNTED + field] = keys.Counted(schema.kinds[field])
            zone, example = counting.time_zone, counting.frozen_at
            inputs.append(Input(Time("request", zone, example), "request"))
            if counting.has_step_times:
                inputs.append(Input(Time("behaviour", zone, example), "history"))
        self._items = _Catalogue(self._kinds, schema.items, "item")
        self._users = None
        if schema.users is not None:
            self._users = _Catalogue(self._kinds, schema.users, "user")
            if "user" not in schema.kinds:  # it has no embedding, but finds the stored features
                inputs.append(Input(Text(Feature("user", "request"), pd.DataFrame()), "request"))
        self.inputs = {each.name: each for each in inputs}

    @property
    def tables(self) -> list[tf.lookup.StaticHashTable]:
        """Those that have been used, which an export must keep."""
        owners = [self._items, *filter(None, [self._users]), *self.schema.kinds.values()]
        held = (value for owner in owners for value in vars(owner).values())
        return [value for value in held if isinstance(value, tf.lookup.StaticHashTable)]

    def padded(self, given: Mapping[str, tf.Tensor]) -> Batch:
        """From inputs shaped as their `spec`s."""
        requests, count = tf.unstack(tf.shape(given["candidate_item"]))
        steps = tf.shape(given["history_item"])[1]
        shapes = {
            "history": [requests, steps],
            "candidate": [requests, count],
            "request": [requests],
        }
        flat = {}
        for name, values in given.items():
            kind, shape = self.inputs[name].kind, shapes[self.inputs[name].side]
            fits = tf.debugging.assert_equal(
                tf.shape(values)[: len(shape)], shape, f"the shape of the input {name}"
            )
            # The check must come first, or a later op would fail without naming the input.
            with tf.control_dependencies([fits] if fits is not None else []):
                flat[name] = kind.clean(tf.reshape(values, [-1, *kind.shape]))
        owners = tf.range(requests * count) // tf.maximum(count, 1)
        return self.ragged(flat, tf.fill([requests], steps), owners)

    def ragged(
        self, given: Mapping[str, tf.Tensor], lengths: tf.Tensor, owners: tf.Tensor
    ) -> Batch:
        """From clean values, with the histories of `lengths` laid end to end.

        Candidate i is of request `owners[i]`.
        """
        sides: dict[Side, Tensors] = {"history": {}, "candidate": {}, "request": {}}
        for name, values in given.items():
            kind, side = self.inputs[name].kind, self.inputs[name].side
            sides[side][kind.feature.name] = values
        real_steps, real = self._without_padding(sides["history"], lengths)
        kept = tf.minimum(real.lengths, self.max_history)
        latest = Ranges(real.starts + real.lengths - kept, kept)
        history = gathered(sides["history"], tf.gather(real_steps, latest.rows))

        steps = self._of_items(history, "behaviour")
        rows = self._of_items(sides["candidate"], "candidate")
        for name, encoded in self._of_requests(sides["request"], tf.size(lengths)).items():
            rows[name] = Encoded(*(tf.gather(part, owners) for part in encoded))
        batch = Batch(
            steps=self._group("item", steps) | self._group("behaviour", steps),
            rows=self._group("item", rows) | self._group("context", rows),
            history_lengths=kept,
            starts=tf.gather(tf.cumsum(kept, exclusive=True), owners),
            lengths=tf.gather(kept, owners),
        )
        if self._counters:
            hashes = {
                name.removeprefix(_COUNTED): encoded.ids[:, 0]
                for name, encoded in rows.items()
                if name.startswith(_COUNTED)
            }
            items = tf.gather(sides["history"]["item"], real_steps)
            hashes |= gathered(_last_items(items, real), owners)
            times = tf.gather(_times(sides["request"], tf.size(lengths)), owners)
            batch.steps["time"] = _times(history, tf.reduce_sum(kept))
            batch.rows.update(request_time=times, counters=self._counters.read(hashes, times))
        return batch

    def _without_padding(self, history: Tensors, lengths: tf.Tensor) -> tuple[tf.Tensor, Ranges]:
        """The places of the steps that are not padding, and each history as a range of those."""
        described = [
            kind.is_given(history[kind.feature.name])
            for kind in self.schema.group("item")
            if kind.feature.name in history and kind.dtype == tf.string
        ]
        is_real = tf.reduce_any(described, axis=0)
        if self.schema.history_padding:
            is_real &= tf.not_equal(history["item"], self.schema.history_padding)
        real_before = tf.cumsum(tf.pad(tf.cast(is_real, tf.int32), [[1, 0]]))
        firsts = tf.gather(real_before, tf.cumsum(lengths, exclusive=True))
        ends = tf.gather(real_before, tf.cumsum(lengths))
        return tf.where(is_real)[:, 0], Ranges(firsts, ends - firsts)

    def _of_items(self, given: Tensors, own_scope: str) -> dict[str, Encoded]:
        stored = self._items.find(given["item"])
        return self._encoded(("item", own_scope), given, stored, tf.size(given["item"]))

    def _of_requests(self, given: Tensors, count: tf.Tensor) -> dict[str, Encoded]:
        stored = self._users.find(given["user"]) if self._users and "user" in given else {}
        return self._encoded(("request",), given, stored, count)

    def _encoded(
        self, scopes: tuple[str, ...], given: Tensors, stored: dict[str, Encoded], count: tf.Tensor
    ) -> dict[str, Encoded]:
        return {
            name: _chosen(kind, given.get(kind.feature.name), stored.get(name), count)
            for name, kind in self._kinds.items()
            if kind.feature.scope in scopes
        }

    def _group(self, group: str, features: dict[str, Encoded]) -> Tensors:
        return side_by_side(group, [features[k.feature.name] for k in self.schema.group(group)])


def _last_items(items: tf.Tensor, histories: Ranges) -> Tensors:
    """For each history, the hashes of its items that counters count by."""
    blank_then_items = tf.concat([[""], items], axis=0)
    ends = histories.starts + histories.lengths
    return {
        field: keys.of_texts(
            tf.gather(blank_then_items, tf.where(histories.lengths >= back, ends - back + 1, 0))
        )
        for back, field in enumerate(HISTORY_FIELDS, 1)
    }


def _times(given: Tensors, count: tf.Tensor) -> tf.Tensor:
    return given["time"] if "time" in given else tf.fill([count], tf.constant(NO_TIME, tf.int64))


def _chosen(
    kind: Kind, given: tf.Tensor | None, stored: Encoded | None, count: tf.Tensor
) -> Encoded:
    if given is None:
        return stored or kind.encode(tf.repeat(kind.tensor([None]), count, axis=0))
    own = kind.encode(given)
    # The latest value of a feature that changes with time is stale, so only a table's fills in.
    if stored is None or not (kind.feature.stored_by or kind.feature.table_key):
        return own
    is_given = kind.is_given(given)
    if kind.feature.table_key and kind.dtype == tf.string:
        is_given &= ~tf.strings.regex_full_match(given, _MISSING)
    is_given = is_given[:, None]
    return Encoded(*(tf.where(is_given, *pair) for pair in zip(own, stored, strict=True)))
