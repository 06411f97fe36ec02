"""Gives every row its counters, out of core.

Events are partitioned by user, and most counters are not. So each partition sends its events, and
its rows' questions, to the worker that has their keys. That worker sends the readings back.
"""

import dataclasses
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import tensorflow as tf
from numpy.typing import NDArray

from dien_tf.data.prepare.exchange import Exchange
from dien_tf.data.prepare.protocol import TEST, TRAIN
from dien_tf.data.prepare.timelines import Timelines, hashed, with_histories
from dien_tf.data.store.records import Columns
from dien_tf.features import Schema, Text
from dien_tf.features.counters import keys, state
from dien_tf.features.counters.counting import HISTORY_FIELDS, Counting, file_name

MOST_SAVED_KEYS = 5_000_000  # of each counter; those seen longest ago are left out
# Some training rows get old counters, so that a model also works when nobody updates them.
_STALE_SHARE = 0.15
_HOUR_MS = 3_600_000
_STALENESS_MS = (_HOUR_MS, 60 * 24 * _HOUR_MS)


class SavedState(NamedTuple):
    path: Path
    time: int  # it holds the events before this


@dataclasses.dataclass
class Counters:
    """Call `ask` for every partition, then `answer` for every one, and then `collect` and `save`.

    Attributes:
        delay: Milliseconds until other users' events are counted.
        earlier: A state that the log's events are added to.
    """

    counting: Counting
    delay: int
    data_seed: int
    earlier: SavedState | None
    exchange: Exchange

    def ask(self, partition: int, arranged: Timelines, schema: Schema) -> None:
        events, amounts = self._counted_events(arranged)
        rows = arranged.rows
        of_events, of_rows = (
            self._hashes(frame, arranged.timeline, schema) for frame in (events, rows)
        )
        own_times, others_times = self._reading_times(rows)
        is_test = (rows["split"] == TEST).to_numpy()
        frozen_times = np.minimum(_cutoffs(rows)[is_test], self.counting.frozen_at)
        for place, fields in enumerate(self.counting.keys):
            event_keys = keys.combined(place, fields, of_events).numpy()
            entries = state.of_events(event_keys, events["time"].to_numpy(), amounts)
            entries = entries[event_keys != keys.NO_KEY]
            self.exchange.send(f"events{place}", partition, self._owners(entries["key"]), entries)

            # A test row asks twice: as of its own time, and as of the start of the test.
            row_keys = keys.combined(place, fields, of_rows).numpy()
            asked = np.concatenate([row_keys, row_keys[is_test]])
            times = np.concatenate([own_times if "user" in fields else others_times, frozen_times])
            if self.earlier:  # its events cannot be told apart, and all are before these rows
                times = np.maximum(times, self.earlier.time)
            questions = np.column_stack([asked, times, np.arange(len(asked))])
            self.exchange.send(f"questions{place}", partition, self._owners(asked), questions)

    def answer(self, owner: int) -> None:
        """Reads the keys that belong to this owner, and keeps their states."""
        exchange = self.exchange
        for place in range(len(self.counting.keys)):
            events = exchange.receive(f"events{place}", owner)
            totals = state.Totals([*events, *self._earlier_entries(place, owner)])
            questions = exchange.receive(f"questions{place}", owner)
            askers = np.arange(len(questions)).repeat([len(each) for each in questions])
            asked, times, _ = np.concatenate(questions).T
            exchange.send(f"readings{place}", owner, askers, totals.read(asked, times))
            exchange.send(f"places{place}", owner, askers, np.concatenate(questions)[:, 2])
            for time in self.counting.saved_times:
                entries = _latest(totals.state_before(time), MOST_SAVED_KEYS // exchange.parties)
                np.save(self._state_path(time, place, owner), entries)

    def collect(self, partition: int, rows: pd.DataFrame) -> Columns:
        """What a record holds of each row. Only test rows have their `frozen_counters` filled."""
        is_test = (rows["split"] == TEST).to_numpy()
        found = np.empty((len(rows) + is_test.sum(), self.counting.width), np.float32)
        for place, columns in enumerate(self.counting.columns.values()):
            places = np.concatenate(self.exchange.receive(f"places{place}", partition))
            found[places, columns] = np.concatenate(
                self.exchange.receive(f"readings{place}", partition)
            )
        now = request_times(rows)
        counters, frozen = (
            found[: len(rows)],
            np.zeros((len(rows), self.counting.width), np.float32),
        )
        counters[:, -1] = self._staleness(rows) / 1000
        found[len(rows) :, -1] = np.maximum(now[is_test] - self.counting.frozen_at, 1) / 1000
        frozen[is_test] = found[len(rows) :]
        return {"request_time": now, "counters": counters, "frozen_counters": frozen}

    def save(self, folder: Path) -> None:
        """Joins the owners' states. Each owner has a range of keys, so the whole is in order."""
        for time in self.counting.saved_times:
            parts = [
                np.load(self._state_path(time, place, owner), mmap_mode="r")
                for place in range(len(self.counting.keys))
                for owner in range(self.exchange.parties)
            ]
            shape = (sum(map(len, parts)),)
            header = {"descr": parts[0].dtype.descr, "fortran_order": False, "shape": shape}
            with (folder / file_name(time)).open("wb") as file:
                np.lib.format.write_array_header_1_0(file, header)
                file.writelines(part.tobytes() for part in parts)

    def _state_path(self, time: int, place: int, owner: int) -> Path:
        return self.exchange.folder / f"state{place}-{time}-{owner}.npy"

    def _owners(self, of_keys: NDArray[np.int64]) -> NDArray[np.uint16]:
        top_bits = (of_keys % 2**keys.HASH_BITS) >> (keys.HASH_BITS - 32)
        return ((top_bits * self.exchange.parties) >> 32).astype(np.uint16)

    def _earlier_entries(self, place: int, owner: int) -> list[state.Entries]:
        if not self.earlier:
            return []
        entries = np.load(self.earlier.path, mmap_mode="r")
        is_wanted = (entries["key"] >> keys.HASH_BITS == place) & (
            self._owners(entries["key"]) == owner
        )
        return [entries[is_wanted]]

    def _counted_events(self, arranged: Timelines) -> tuple[pd.DataFrame, NDArray[np.bool_]]:
        """The events, and which measures each counts towards."""
        events = arranged.events
        if "history_place" in events:  # the steps of a ready-made history have no times
            events = events[events["was_target"]]
        is_target, is_joined = events["was_target"], events["is_joined"]
        is_positive = events["label"] == 1
        measures = {
            # A joined click counts at its own time, not at that of its impression.
            "clicks": np.where(is_joined, ~is_target, is_target & is_positive),
            "impressions": is_target,
            "behaviours": ~is_target & ~is_joined & is_positive,
        }
        amounts = np.column_stack([measures[name] for name in self.counting.measures])
        is_counted = amounts.any(axis=1)
        return with_histories(events[is_counted], arranged.timeline), amounts[is_counted]

    def _hashes(
        self, frame: pd.DataFrame, timeline: pd.DataFrame, schema: Schema
    ) -> dict[str, tf.Tensor]:
        """Of each field that some counter counts by."""
        hashes = {
            field: _hashes_of(field, frame, schema)
            for field in self.counting.fields
            if field not in HISTORY_FIELDS
        }
        of_steps = np.append(_hashes_of("item", timeline, schema), keys.NO_KEY)
        for back, field in enumerate(HISTORY_FIELDS, 1):
            steps = frame["end"] - back
            hashes[field] = of_steps[steps.where(steps >= frame["start"], len(timeline))]
        return {field: tf.constant(values) for field, values in hashes.items()}

    def _reading_times(self, rows: pd.DataFrame) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
        """Before when each row sees its user's own events, and before when those of others."""
        last_update = request_times(rows) - self._staleness(rows)
        own = np.minimum(_cutoffs(rows), last_update)
        return own, np.minimum(own, request_times(rows) - self.delay)

    def _staleness(self, rows: pd.DataFrame) -> NDArray[np.int64]:
        """Milliseconds, mostly 0. A user's rows of one hour are alike, whatever their labels."""
        hours = request_times(rows) // _HOUR_MS
        visits = pd.DataFrame(
            {"user": rows["user_hash"], "hour": hours, "draw": rows["draw"], "seed": self.data_seed}
        )
        chance = hashed(visits) / 2.0**64 / _STALE_SHARE
        is_stale = (chance < 1) & (rows["split"] == TRAIN).to_numpy()
        least, most = _STALENESS_MS
        return np.where(is_stale, least * (most / least) ** np.minimum(chance, 1), 0).astype(
            np.int64
        )


def request_times(rows: pd.DataFrame) -> NDArray[np.int64]:
    """A page's rows share one time. If each had its own, a click's later time could show."""
    return rows.get("request_time", rows["time"]).to_numpy()


def _cutoffs(rows: pd.DataFrame) -> NDArray[np.int64]:
    """A row may know only what came strictly before this."""
    if "cutoff" in rows and "history_place" not in rows:
        return rows["cutoff"].to_numpy()
    return request_times(rows)


def _hashes_of(field: str, frame: pd.DataFrame, schema: Schema) -> NDArray[np.int64]:
    kind = schema.kinds[field]
    assert isinstance(kind, Text)
    places, distinct = pd.factorize(frame[field], use_na_sentinel=False)
    return keys.of_texts(kind.counted_text(kind.tensor(distinct.tolist()))).numpy()[places]


def _latest(entries: state.Entries, count: int) -> state.Entries:
    if len(entries) <= count:
        return entries
    return entries[np.sort(entries["last"].argsort(kind="stable")[-count:])]
