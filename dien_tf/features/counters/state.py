"""What is known of each key after some events.

Counts that decay need only one entry for each key. An event is such an entry too, so new events
are folded into a saved state in the same way as into one another.
"""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import lapack

from dien_tf.features.counters.counting import HALF_LIVES_MS

# Each has its `key`, the times of its `first` and `last` events, and its `counts` as of the last.
Entries = NDArray[np.void]
_HALF_LIVES = np.array(list(HALF_LIVES_MS.values()))
_MOST_HALVINGS = 60  # more would give numbers so small that arithmetic on them is slow


def entry_type(measures: int) -> np.dtype[np.void]:
    counts = ("counts", np.float32, (len(_HALF_LIVES), measures))
    return np.dtype([("key", np.int64), ("first", np.int64), ("last", np.int64), counts])


def of_events(
    keys: NDArray[np.int64], times: NDArray[np.int64], amounts: NDArray[np.bool_]
) -> Entries:
    """`amounts` is [events, measures], true where an event counts towards a measure."""
    entries = np.empty(len(keys), entry_type(amounts.shape[1]))
    entries["key"], entries["first"], entries["last"] = keys, times, times
    entries["counts"] = amounts[:, None, :]
    return entries


def readings(entries: Entries, times: NDArray[np.int64] | int) -> NDArray[np.float32]:
    """Each entry as it is seen at a later time, in the order that `Counting` describes."""
    since_last, since_first = times - entries["last"], times - entries["first"]
    counts = entries["counts"] * _decay(since_last).astype(np.float32)[:, :, None]
    found = np.empty((len(entries), counts.shape[1] * counts.shape[2] + 2), np.float32)
    found[:, :-2] = counts.reshape(len(entries), found.shape[1] - 2)
    found[:, -2], found[:, -1] = since_last / 1000, since_first / 1000
    return found


def _decay(milliseconds: NDArray[np.int64]) -> NDArray[np.float64]:
    """[times, half-lives], the share of a count that is left after each time."""
    return np.exp2(-np.clip(milliseconds[:, None] / _HALF_LIVES, 0, _MOST_HALVINGS))


class Totals:
    """The state of every key after each of its entries, so that it can be read at any time."""

    def __init__(self, parts: Sequence[Entries]) -> None:
        entries = np.concatenate(parts)
        self._keys, key_places = np.unique(entries["key"], return_inverse=True)
        self._times, time_places = np.unique(entries["last"], return_inverse=True)
        codes = self._code(key_places, time_places)
        order = codes.argsort()
        self._codes, self._entries = codes[order], entries.take(order)
        self._key_starts = self._codes.searchsorted(self._code(np.arange(len(self._keys)), 0))
        self._entries["first"] = self._entries["first"][self._key_starts][key_places[order]]
        if len(entries):
            self._accumulate()

    def _code(self, key_places: NDArray[np.intp], time_places: object) -> NDArray[np.intp]:
        """One number that sorts by key and then by time."""
        return key_places * (len(self._times) + 1) + np.asarray(time_places)

    def _accumulate(self) -> None:
        """Gives each entry `total[i] = count[i] + kept[i] * total[i - 1]`.

        That is a triangular system with two bands, which LAPACK solves in one pass.
        """
        times, counts = self._entries["last"], self._entries["counts"]
        kept = _decay(np.diff(times, prepend=times[0]))
        kept[self._key_starts] = 0
        bands = np.ones((2, len(times)), order="F")
        for half_life in range(len(_HALF_LIVES)):
            bands[1, :-1] = -kept[1:, half_life]
            counts[:, half_life] = lapack.dtbtrs(bands, counts[:, half_life], "L", diag="U")[0]

    def read(self, keys: NDArray[np.int64], times: NDArray[np.int64]) -> NDArray[np.float32]:
        """Each key's reading at its time, which holds only the events strictly before that."""
        key_places = _places_in(self._keys, keys)
        asked = np.flatnonzero(key_places < len(self._keys))
        asked = asked[self._keys[key_places[asked]] == keys[asked]]
        places, is_seen = self._last_before(key_places[asked], times[asked])
        seen = readings(self._entries.take(places[is_seen]), times[asked[is_seen]])
        found = np.zeros((len(keys), seen.shape[1]), np.float32)
        found[asked[is_seen]] = seen
        return found

    def state_before(self, time: int) -> Entries:
        """One entry for each key that has an event before this time, in order of key."""
        every_key = np.arange(len(self._keys))
        places, is_seen = self._last_before(every_key, np.full(len(every_key), time))
        return self._entries.take(places[is_seen])

    def _last_before(
        self, key_places: NDArray[np.intp], times: NDArray[np.int64]
    ) -> tuple[NDArray[np.intp], NDArray[np.bool_]]:
        """The place of each key's last entry before its time, and whether there is one."""
        codes = self._code(key_places, _places_in(self._times, times))
        places = _places_in(self._codes, codes) - 1
        return places, places >= self._key_starts[key_places]


class ContinuedTotals:
    """A log's events after a saved state, which holds every event before its `time`.

    The log may reach back before that. Only readings of those earlier times count its own events
    from then, so none is counted twice.
    """

    def __init__(self, saved: Entries, time: int, events: Entries) -> None:
        is_earlier = events["last"] < time
        self._time = time
        self._earlier = Totals([events[is_earlier]])
        self._later = Totals([saved, events[~is_earlier]])

    def read(self, keys: NDArray[np.int64], times: NDArray[np.int64]) -> NDArray[np.float32]:
        found, is_earlier = self._later.read(keys, times), times < self._time
        found[is_earlier] = self._earlier.read(keys[is_earlier], times[is_earlier])
        return found

    def state_before(self, time: int) -> Entries:
        return (self._earlier if time < self._time else self._later).state_before(time)


def latest(entries: Entries, count: int) -> Entries:
    """Those with the latest events, in their own order."""
    if len(entries) <= count:
        return entries
    return entries[np.sort(entries["last"].argsort(kind="stable")[-count:])]


def _places_in(ordered: NDArray[np.integer], values: NDArray[np.integer]) -> NDArray[np.intp]:
    """`searchsorted`, which is several times faster when the values are in order too."""
    order = values.argsort()
    places = np.empty(len(values), np.intp)
    places[order] = ordered.searchsorted(values[order])
    return places
