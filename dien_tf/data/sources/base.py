"""What a data source provides."""

import abc
import functools
import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa

from dien_tf.features.feature import CATEGORY, ITEM, Feature

Dropped = dict[str, int]  # input rows, by reason


class Source(abc.ABC):
    """Turns raw files into one table of events. It knows no protocol."""

    name: str  # as shown to the user
    features: tuple[Feature, ...] = (ITEM, CATEGORY)
    default_split = "time"
    default_preset = "tuned"
    time_zone = "UTC"
    has_times = True  # if not, `time` is only an order
    has_negatives = False  # real or sampled by the files' makers; if not, we sample them
    has_own_split = False  # in the column `given_split`
    has_histories = False  # each target brings its own
    history_steps = 0  # the events that were made from those
    history_padding: str | None = None  # an id that they were padded with
    time_doubt: str | None = None  # what to ask the user, if the times may not be dates
    understood: Mapping[str, str] = {}  # how the input was read, as lines under their headings
    negatives_from_all_events = False  # under the users split
    joined_clicks = 0  # click rows that `load` joined to their impressions
    counter_keys: Sequence[Sequence[str]] = ()  # besides those that every log gets
    published_counts: tuple[int, int] | None = None  # the paper's users and items

    @property
    def has_impressions(self) -> bool:
        """Whether its negatives are real non-clicks."""
        return self.has_negatives

    @property
    def stored_spec(self) -> dict[str, Any] | None:
        """JSON that says how to read another log like this one, if it has a spec."""
        return None

    def identity(self) -> object:
        """The `current_identity` at the first call, which is the one that the cache goes by."""
        return self._first_identity

    @functools.cached_property
    def _first_identity(self) -> object:
        return self.current_identity()

    @abc.abstractmethod
    def current_identity(self) -> object:
        """JSON that changes whenever the events would. It fetches any missing file."""

    @abc.abstractmethod
    def load(self, db: duckdb.DuckDBPyConnection) -> Dropped:
        """Creates the table or view `events`, with a column for each feature and these:

        user        text
        time        milliseconds since 1970
        label       1 for a click or other behaviour, 0 for a non-click
        target      whether the event may be a row to predict
        file_order  unique, and rising in file order

        It may add:

        in_history        whether the event enters later histories; by default, label = 1
        since, cutoff     a target's history is from the one and strictly before the other
        history_place     what orders histories, and what those two compare with, instead of time
        is_copy           whether the event repeats one that another history holds
        _shown_time       of a click's own row, and of the impression that it was joined to
        _request_time     when a target's request began, if not at `time`
        _known_before     a target's counters hold only earlier events; by default, than its request
        is_test           the source's own test users
        given_split       the source's own split of rows: 0, 1 or 2
        request           the id of the page that a target was shown on
        row_weight        of a target in the loss
        true_probability  from a simulator

        It may also create `described_items` and `described_users`, with a row for each item or
        user that a side table describes.

        Once it returns, the files are not read again.
        """


def file_identities(paths: Iterable[Path]) -> list[tuple[str, int, int, int]]:
    """The change time shows an edit that kept a file's size and its modification time."""
    found = ((os.path.realpath(path), path.stat()) for path in paths)
    return [(path, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns) for path, stat in found]


def create_table(db: duckdb.DuckDBPyConnection, name: str, parts: Iterable[pa.Table]) -> None:
    """Stores the parts, of which there is at least one, with only one in memory at a time."""
    for index, part in enumerate(parts):
        if index == 0:
            db.from_arrow(part).create(name)
        else:
            db.from_arrow(part).insert_into(name)
