"""Gives every row its counters, out of core.

Events are partitioned by user, and most counters are not. So each partition sends its events, and
its rows' questions, to the worker that owns their keys. That worker sends the readings back.
"""

import bisect
import dataclasses
from pathlib import Path

import numpy as np
import pandas as pd
import tensorflow as tf
from numpy.typing import NDArray

from dien_tf.data.prepare import counted_events
from dien_tf.data.prepare.exchange import Exchange
from dien_tf.data.prepare.protocol import TEST
from dien_tf.data.prepare.timelines import Timelines
from dien_tf.data.store.records import Columns
from dien_tf.features import Schema
from dien_tf.features.counters import keys, state
from dien_tf.features.counters.counting import Counting, file_name

MOST_SAVED_KEYS = 5_000_000  # of each counter; those seen longest ago are left out


@dataclasses.dataclass
class Counters:
    """Call `ask` for every partition, then `answer` for every one, and then `collect` and `save`.

    Attributes:
        delay: Milliseconds until other users' events are counted.
        folder: Gets the saved states. It already has any that the counters go on from.
    """

    counting: Counting
    delay: int
    data_seed: int
    folder: Path
    exchange: Exchange

    def ask(self, partition: int, arranged: Timelines, schema: Schema) -> None:
        counting, rows = self.counting, arranged.rows
        events, amounts = counted_events.with_amounts(arranged, counting)
        of_events = counted_events.field_hashes(events, arranged.timeline, counting, schema)
        of_rows = counted_events.field_hashes(rows, arranged.timeline, counting, schema)
        # A test row asks twice: as of its own time, and as of the start of the test.
        askers = np.append(np.arange(len(rows)), np.flatnonzero(rows["split"] == TEST))
        own_times, others_times = self._reading_times(rows, askers)
        for place, fields in enumerate(counting.keys):
            event_keys = keys.combined(place, fields, of_events).numpy()
            entries = state.of_events(event_keys, events["time"].to_numpy(), amounts)
            entries = entries[event_keys != keys.NO_KEY]
            self.exchange.send(f"events{place}", partition, self._owners(entries["key"]), entries)

            asked = keys.combined(place, fields, of_rows).numpy()[askers]
            times = own_times if "user" in fields else others_times
            questions = np.column_stack([asked, times, np.arange(len(asked))])
            self.exchange.send(f"questions{place}", partition, self._owners(asked), questions)

    def _reading_times(
        self, rows: pd.DataFrame, askers: NDArray[np.intp]
    ) -> list[NDArray[np.int64]]:
        """Before when each question sees its user's own events, and before when those of others."""
        now = counted_events.request_times(rows)[askers]
        last_update = np.full(len(askers), self.counting.frozen_at)
        last_update[: len(rows)] = now[: len(rows)] - self._staleness(rows)
        own = np.minimum(counted_events.known_before(rows)[askers], last_update)
        others = own.copy()
        others[: len(rows)] = np.minimum(own, now - self.delay)[: len(rows)]
        return [
            counted_events.not_before_saved_state(each, now, self.counting)
            for each in (own, others)
        ]

    def _staleness(self, rows: pd.DataFrame) -> NDArray[np.int64]:
        return counted_events.staleness(rows, self.counting, self.data_seed)

    def answer(self, owner: int) -> None:
        """Reads the keys that belong to this owner, and keeps their states."""
        exchange, counting = self.exchange, self.counting
        for place in range(len(counting.keys)):
            events = np.concatenate(exchange.receive(f"events{place}", owner))
            totals: state.Totals | state.ContinuedTotals
            if counting.continued_at is None:
                totals = state.Totals([events])
            else:
                saved = self._saved_entries(counting.continued_at, place, owner)
                totals = state.ContinuedTotals(saved, counting.continued_at, events)

            questions = exchange.receive(f"questions{place}", owner)
            senders = np.arange(len(questions)).repeat([len(each) for each in questions])
            asked, times, numbers = np.concatenate(questions).T
            exchange.send(f"readings{place}", owner, senders, totals.read(asked, times))
            exchange.send(f"numbers{place}", owner, senders, numbers)
            for time in self._new_state_times:
                entries = state.latest(
                    totals.state_before(time), MOST_SAVED_KEYS // exchange.parties
                )
                np.save(self._part_of_state(time, place, owner), entries)

    def collect(self, partition: int, rows: pd.DataFrame) -> Columns:
        """What a record holds of each row. Only test rows have their `frozen_counters` filled."""
        counting, is_test = self.counting, (rows["split"] == TEST).to_numpy()
        found = np.empty((len(rows) + is_test.sum(), counting.width), np.float32)
        for place, columns in enumerate(counting.columns.values()):
            numbers = np.concatenate(self.exchange.receive(f"numbers{place}", partition))
            readings = self.exchange.receive(f"readings{place}", partition)
            found[numbers, columns] = np.concatenate(readings)
        fresh, of_test_rows = np.split(found, [len(rows)])
        now = counted_events.request_times(rows)
        fresh[:, -1] = self._staleness(rows) / 1000
        of_test_rows[:, -1] = counting.frozen_staleness(tf.constant(now[is_test]))
        frozen = np.zeros(fresh.shape, np.float32)
        frozen[is_test] = of_test_rows
        return {"request_time": now, "counters": fresh, "frozen_counters": frozen}

    def save(self) -> None:
        """Joins the owners' states. Each owner has a range of keys, so the whole is in order."""
        for time in self._new_state_times:
            paths = [
                self._part_of_state(time, place, owner)
                for place in range(len(self.counting.keys))
                for owner in range(self.exchange.parties)
            ]
            size = sum(len(np.load(path, mmap_mode="r")) for path in paths)
            dtype = state.entry_type(len(self.counting.measures))
            header = {"descr": dtype.descr, "fortran_order": False, "shape": (size,)}
            with (self.folder / file_name(time)).open("wb") as file:
                np.lib.format.write_array_header_1_0(file, header)
                file.writelines(np.load(path).tobytes() for path in paths)

    @property
    def _new_state_times(self) -> list[int]:
        """The state that the counters go on from is in the folder already."""
        return [time for time in self.counting.saved_times if time != self.counting.continued_at]

    def _part_of_state(self, time: int, place: int, owner: int) -> Path:
        return self.exchange.folder / f"state{place}-{time}-{owner}.npy"

    def _owners(self, of_keys: NDArray[np.int64]) -> NDArray[np.uint16]:
        top_bits = (of_keys % 2**keys.HASH_BITS) >> (keys.HASH_BITS - 32)
        return ((top_bits * self.exchange.parties) >> 32).astype(np.uint16)

    def _saved_entries(self, time: int, place: int, owner: int) -> state.Entries:
        def counter_and_owner(key: np.int64) -> tuple[int, int]:
            return int(key >> keys.HASH_BITS), int(self._owners(np.array(key)))

        # The keys are in order of counter and then of owner, so the file need not be read whole.
        entries = np.load(self.folder / file_name(time), mmap_mode="r")
        start = bisect.bisect_left(entries["key"], (place, owner), key=counter_and_owner)
        end = bisect.bisect_right(entries["key"], (place, owner), key=counter_and_owner)
        return np.array(entries[start:end])
