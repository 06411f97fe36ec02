"""Where the time split's periods begin and end. Days are those of the source's time zone."""

from typing import NamedTuple

import duckdb
import numpy as np

from dien_tf.config import Protocol
from dien_tf.data.sources import times
from dien_tf.errors import DienError

DAY_MS = 86_400_000
# Every zone's days begin on a quarter of an hour, so only these need the slow calendar look-up.
SLOT = "floor(time / 900000)::BIGINT"
USER_GROUP = 'seeded_hash("user") % 1000'
_HELD_OUT_SHARE = 0.1
_FOREVER = 2**62


class HeldOut(NamedTuple):
    """In milliseconds. Events outside `first_target` to `end` only enter histories."""

    first_target: int
    validation: int
    test: int
    end: int
    # Where all of a day has one timestamp, a period can begin among the users of that instant:
    # it gets those whose USER_GROUP is at least this.
    validation_group: int = 0
    test_group: int = 0

    @property
    def training_end(self) -> int:
        """No event at or after this is trained on."""
        return self.validation + 1 if self.validation_group else self.validation

    @property
    def split(self) -> str:
        """SQL for an event's split: 0, 1 or 2."""
        starts = ((self.validation, self.validation_group), (self.test, self.test_group))
        validation, test = (
            f"(time, {USER_GROUP}) >= ({time}, {group})" if group else f"time >= {time}"
            for time, group in starts
        )
        return f"CASE WHEN {test} THEN 2 WHEN {validation} THEN 1 ELSE 0 END"


def count_days(db: duckdb.DuckDBPyConnection) -> None:
    """Creates the table `days`: the start of the day of each slot that has targets."""
    db.execute(f"""
        CREATE TABLE days AS
        SELECT slot AS _slot, targets, epoch_ms(date_trunc('day', to_timestamp(slot * 900))) AS _day
        FROM (SELECT {SLOT} AS slot, count(*) AS targets FROM events WHERE target GROUP BY 1)""")


def find(db: duckdb.DuckDBPyConnection, protocol: Protocol, seen_until: int | None) -> HeldOut:
    """A model that will be carried over has trained on the events before `seen_until`."""
    validation, test = (
        None if text is None else times.instant(db, name, text)
        for name, text in (
            ("valid_start", protocol.valid_start),
            ("test_start", protocol.test_start),
        )
    )
    if seen_until is None:
        if test is None:
            test = _last_days(db, protocol, _FOREVER, spare=2 if validation is None else 1)
        if validation is None:
            validation = _last_days(db, protocol, test, spare=1)
        starts = _Start(validation), _Start(test)
    else:
        starts = _after(db, protocol, seen_until, validation, test)
    if starts[0] >= starts[1]:
        raise DienError(
            f"validation must start before the test period, {times.shown(db, starts[1].time)}, "
            f"not at {times.shown(db, starts[0].time)}"
        )
    (validation, validation_group), (test, test_group) = starts
    first = _days_after(db, test, -protocol.target_days) if protocol.target_days else -_FOREVER
    end = _FOREVER
    if protocol.test_start and protocol.held_out_days:
        end = _days_after(db, test, protocol.held_out_days)
    return HeldOut(first, validation, test, end, validation_group, test_group)


def for_evaluation(
    db: duckdb.DuckDBPyConnection, protocol: Protocol, own: HeldOut, refit_until: int | None
) -> HeldOut:
    """Only a test period, for a finished run whose periods were `own`.

    Unless the protocol pins it, it starts where the run's did, or where its refit ended.
    """
    start = _Start(own.test, own.test_group) if refit_until is None else _Start(refit_until)
    if protocol.test_start:
        start = _Start(times.instant(db, "test_start", protocol.test_start))
    first, last = db.sql("SELECT min(time), max(time) FROM events WHERE target").fetchall()[0]
    if last < start.time and protocol.test_start:
        raise DienError(f"test_start is after this log's last row, at {times.shown(db, last)}")
    if last < start.time:
        raise DienError(
            f"this log ends before {times.shown(db, start.time)}, where the rows that the run has "
            "not seen begin; to score earlier ones, give --test_start"
        )
    end = (
        _days_after(db, start.time, protocol.held_out_days) if protocol.held_out_days else _FOREVER
    )
    time, group = max(start, _Start(first))
    return HeldOut(-_FOREVER, time, time, end, group, group)


class _Start(NamedTuple):
    time: int
    group: int = 0


def _after(
    db: duckdb.DuckDBPyConnection,
    protocol: Protocol,
    seen_until: int,
    validation: int | None,
    test: int | None,
) -> tuple[_Start, _Start]:
    """The starts of held-out periods that an earlier model has not trained on."""
    if (validation is not None and validation < seen_until) or (
        test is not None and test <= seen_until
    ):
        raise DienError(
            f"the init_from run trained on events up to {times.shown(db, seen_until)}; "
            "the held-out periods must start then or later"
        )
    old_targets, new_days = db.sql(f"""
        SELECT count(*) FILTER (time < {seen_until}),
               list(DISTINCT _day ORDER BY _day) FILTER (time >= {seen_until})
        FROM events JOIN days ON {SLOT} = _slot WHERE target""").fetchall()[0]
    if not new_days:
        raise DienError(
            f"the init_from run trained up to {times.shown(db, seen_until)}, and no target is later"
        )
    if not old_targets:  # training needs some of the new days too
        new_days = new_days[1:]
    if not new_days and validation is None and test is None:
        return _at_share(db, seen_until, 0.8), _at_share(db, seen_until, 0.9)

    earliest = max(seen_until, new_days[0]) if new_days else seen_until
    if test is None:
        earliest = earliest if validation is None else validation
        later_days = [day for day in new_days if day > earliest]
        if not later_days:
            return _Start(earliest), _at_share(db, earliest, 0.5)
        test = max(later_days[0], _last_days(db, protocol, _FOREVER, spare=0))
    if validation is None:
        validation = max(earliest, _last_days(db, protocol, test, spare=0))
    return _Start(validation), _Start(test)


def _at_share(db: duckdb.DuckDBPyConnection, since: int, share: float) -> _Start:
    """The point that this share of the targets from `since` are before."""
    points = f"SELECT time, {USER_GROUP} AS user_group FROM events WHERE target AND time >= {since}"
    before = int(share * len(db.sql(points)))
    time, group = db.sql(f"{points} ORDER BY ALL LIMIT 1 OFFSET {before}").fetchall()[0]
    is_first_of_its_time = not len(db.sql(f"{points} AND time = {time} AND user_group < {group}"))
    return _Start(time, 0 if is_first_of_its_time else group)


def _last_days(db: duckdb.DuckDBPyConnection, protocol: Protocol, before: int, spare: int) -> int:
    """The start of the last days before a time, leaving `spare` days for the earlier splits."""
    daily = db.sql(f"""
        SELECT * FROM (
            SELECT _day AS day, sum(targets) / sum(sum(targets)) OVER () AS share
            FROM days GROUP BY 1)
        WHERE day < {before} ORDER BY day DESC""").fetchnumpy()
    available = len(daily["day"]) - spare
    if available < (protocol.held_out_days or 1):
        raise DienError(
            "the targets are on too few days for training, validation and test periods; "
            "pin them with --valid_start and --test_start, or use --split=users"
        )
    nearest = int(np.abs(daily["share"][:available].cumsum() - _HELD_OUT_SHARE).argmin()) + 1
    return int(daily["day"][(protocol.held_out_days or nearest) - 1])


def _days_after(db: duckdb.DuckDBPyConnection, start: int, days: int) -> int:
    query = f"SELECT epoch_ms(to_timestamp({start} / 1000) + to_days({days}))"
    return int(db.sql(query).fetchall()[0][0])
