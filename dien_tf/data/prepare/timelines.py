"""One partition's events as its users' timelines, and the rows that read them."""

import dataclasses
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from dien_tf.data.prepare import negatives
from dien_tf.data.prepare.protocol import TEST, TRAIN


class Timelines(NamedTuple):
    """Each frame is in order of user, whose place in the partition is `owner`, and of time."""

    events: pd.DataFrame
    timeline: pd.DataFrame  # the events that enter histories
    rows: pd.DataFrame  # each with its `_draw`, and its history's `start` and `end` in the timeline
    without_negative: int  # targets that were left out


@dataclasses.dataclass
class Arranger:
    data_seed: int
    predicts_last_event: bool
    sampling: negatives.Sampling | None  # None if the log has real non-clicks
    only_test: bool
    draws: int  # how many times each training target is stored, each with another negative

    def arrange(self, events_folder: Path) -> Timelines:
        events = pd.read_parquet(events_folder)
        events["owner"] = pd.factorize(events["user"], sort=True)[0]
        events = events.iloc[_in_order(events)].reset_index(drop=True)

        timeline = events[events["in_history"]]
        if "history_place" in timeline:
            timeline = timeline.sort_values(["owner", "history_place"])
        timeline = timeline.reset_index(drop=True)
        is_row = (
            events["target"] & (events["split"] == TEST) if self.only_test else events["target"]
        )
        targets = with_histories(events[is_row], timeline)
        if self.predicts_last_event and "cutoff" not in targets:
            targets["end"] = np.flatnonzero(events["in_history"]).searchsorted(targets.index)
            targets["start"] = targets[["start", "end"]].min(axis=1)
        if not self.sampling:
            return Timelines(events, timeline, targets.assign(_draw=0).reset_index(drop=True), 0)
        draws = [self._with_negatives(targets, self.sampling, draw) for draw in range(self.draws)]
        rows = pd.concat(draws, ignore_index=True)
        return Timelines(events, timeline, rows, len(targets) - len(draws[0]) // 2)

    def _with_negatives(
        self, targets: pd.DataFrame, sampling: negatives.Sampling, draw: int
    ) -> pd.DataFrame:
        """Each positive followed by its negative, which has the same history and request."""
        if draw > 0:
            targets = targets[targets["split"] == TRAIN]
        seed = self.data_seed + draw * 2**32
        keys = hashed(targets[["user", "time", "item"]].assign(seed=seed))
        drawn = sampling.draw(targets, keys)
        positives = targets.loc[drawn.index]
        sampled = positives.assign(label=0, **dict(drawn.items()))
        return pd.concat([positives, sampled]).sort_index(kind="stable").assign(_draw=draw)


def with_histories(events: pd.DataFrame, timeline: pd.DataFrame) -> pd.DataFrame:
    """Adds the `start` and `end` in `timeline` of the history that is earlier than each event."""
    owners = events["owner"]
    end = _first_at_or_after(timeline, owners, events.get("cutoff", events["time"]))
    start = timeline["owner"].searchsorted(owners)
    if "since" in events:
        start = np.minimum(end, _first_at_or_after(timeline, owners, events["since"]))
    return events.assign(start=start, end=end)


def _in_order(events: pd.DataFrame) -> NDArray[np.uint64]:
    keys = pa.table({key: events[key] for key in ("owner", "time", "tie")})
    return pc.sort_indices(keys, [(key, "ascending") for key in keys.column_names]).to_numpy()


def _first_at_or_after(
    timeline: pd.DataFrame, owners: pd.Series, times: pd.Series
) -> NDArray[np.intp]:
    """For each owner and time, the place in `timeline` after that owner's earlier behaviours."""
    order = timeline.get("history_place", timeline["time"])
    distinct, places = np.unique(order, return_inverse=True)
    stride = len(distinct) + 1
    keys = timeline["owner"].to_numpy() * stride + places
    return keys.searchsorted(owners.to_numpy() * stride + distinct.searchsorted(times))


def hashed(frame: pd.DataFrame) -> NDArray[np.uint64]:
    # pandas combines a row's columns almost linearly, so mix the result before it is summed.
    return pd.util.hash_array(pd.util.hash_pandas_object(frame, index=False).to_numpy())
