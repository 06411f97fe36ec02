"""Which counters a data set has, and where each one's numbers are in a row."""

import dataclasses
from collections.abc import Sequence

import tensorflow as tf

# Fields of a key that come from a row's history. With a space, no user's field has these names.
HISTORY_FIELDS = ("previous item", "second previous item")
HALF_LIVES_MS = {"hour": 3_600_000, "day": 86_400_000, "week": 604_800_000, "ever": float("inf")}
UNKNOWN_STALENESS = -1.0


@dataclasses.dataclass(frozen=True)
class Counting:
    """A row's numbers are one reading for each counter, and then their staleness.

    A reading is each measure's decayed count for each half-life, and then the seconds since the
    last and since the first event. It is all zeros if there was no event. The staleness is the
    seconds since the counters stopped being updated, so it is 0 for fresh ones.

    Attributes:
        keys: For each counter, the fields whose values it counts by.
        measures: What is counted: "clicks", and any of "impressions" and "behaviours".
        log_start: The time of the log's first target.
        continued_at: Any counters that came from an earlier run held the events before this time.
        frozen_at: The counters that a model is served with hold the events before this time.
        log_end: Those that a later log goes on from hold the events before this time.
        has_step_times: Whether the steps of histories have times. Ready-made ones do not.
        time_zone: The log's, in which a request's time is read if it has no offset.
        means: Of a model's inputs, as `scaling` makes them from training rows.
        deviations: Their standard deviations.
    """

    keys: list[list[str]]
    measures: list[str]
    log_start: int
    continued_at: int | None
    frozen_at: int
    log_end: int
    has_step_times: bool
    time_zone: str
    means: list[float] = dataclasses.field(default_factory=list)
    deviations: list[float] = dataclasses.field(default_factory=list)

    @property
    def fields(self) -> list[str]:
        return list(dict.fromkeys(field for key in self.keys for field in key))

    @property
    def reading_width(self) -> int:
        return len(HALF_LIVES_MS) * len(self.measures) + 2

    @property
    def width(self) -> int:
        return len(self.keys) * self.reading_width + 1

    @property
    def columns(self) -> dict[str, slice]:
        """Each counter's reading, by the counter's name."""
        width = self.reading_width
        return {
            name_of(key): slice(place * width, (place + 1) * width)
            for place, key in enumerate(self.keys)
        }

    @property
    def saved_times(self) -> list[int]:
        """Of the states that are stored with the data."""
        times = {self.continued_at, self.frozen_at, self.log_end}
        return sorted(time for time in times if time is not None)

    def frozen_staleness(self, request_times: tf.Tensor) -> tf.Tensor:
        """Of the saved counters, in seconds. It is never 0, which would mean fresh."""
        return tf.cast(tf.maximum(request_times - self.frozen_at, 1) / 1000, tf.float32)


def name_of(key: Sequence[str]) -> str:
    return " x ".join(key)


def file_name(time: int) -> str:
    """Of the state that holds the events before this time."""
    return f"counters-{time}.npy"
