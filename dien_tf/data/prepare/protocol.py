"""Assigns every event its split, its history's bounds, its place among ties and its period."""

import duckdb

from dien_tf.config import Protocol
from dien_tf.core.database import one
from dien_tf.core.sql import quoted
from dien_tf.data.prepare import periods
from dien_tf.data.sources.base import Source
from dien_tf.errors import InvalidOption

TRAIN, VALIDATION, TEST = range(3)
_IS_VALIDATION_USER = "user_hash // 100 % 10 = 0"
_TIME_OPTIONS = ("valid_start", "test_start", "held_out_days", "target_days")


def check(source: Source, protocol: Protocol, only_test: bool) -> None:
    for name in _TIME_OPTIONS:
        if protocol.split != "time" and getattr(protocol, name) is not None:
            raise InvalidOption(f"{name} needs --split=time")
    needs_dates = protocol.split == "time" or protocol.history_days
    if needs_dates and not source.has_times:
        raise InvalidOption(f"{source.name} has no timestamps, so it cannot be divided by time")
    if needs_dates and source.time_doubt:
        raise InvalidOption(source.time_doubt)
    if protocol.history_days and source.has_histories:
        raise InvalidOption("history_days cannot apply to histories that come without their times")
    if protocol.split == "given" and not source.has_own_split and not only_test:
        raise InvalidOption("split=given needs a split column, or --test_files")
    if protocol.negative_rate < 1 and not source.has_impressions:
        raise InvalidOption("negative_rate needs a log with real non-clicks")


def predicts_last_event(source: Source, protocol: Protocol) -> bool:
    """The paper's public setting. Otherwise a history is strictly earlier than its target."""
    return protocol.split == "users" and not source.has_negatives and not source.has_histories


def install_hash(db: duckdb.DuckDBPyConnection, seed: int) -> None:
    # MD5 gives the same values in every version of DuckDB; its own hash need not.
    db.execute(f"""
        CREATE MACRO seeded_hash(text) AS
        (md5_number('{seed}:' || text) >> 65::UHUGEINT)::BIGINT""")


def assign(
    db: duckdb.DuckDBPyConnection,
    source: Source,
    protocol: Protocol,
    held_out: periods.HeldOut | None,
    refit: bool,
) -> None:
    """Creates the view `assigned`: `events` with `user_hash`, `tie`, `split` and `period`.

    Sampled negatives come from their target's period. With `refit`, the targets are the held-out
    ones, and every event is in the training split.
    """
    given = db.table("events").columns
    content = quoted("user", "time", "label", *(feature.name for feature in source.features))
    columns = {
        "user_hash": 'seeded_hash("user")',
        "event_hash": f"seeded_hash(concat_ws(chr(31), {content}))",
        "tie": "file_order" if protocol.ties == "file" else "event_hash",
    }
    # Counters count an event even if the protocol does not keep it as a target.
    columns["_was_target"] = "target"
    columns["_is_joined"] = "_shown_time IS NOT NULL" if "_shown_time" in given else "false"
    if "in_history" not in given:
        columns["in_history"] = "label = 1"
    if "is_copy" not in given:
        columns["is_copy"] = "false"
    if protocol.history_days:
        columns["since"] = f"time - {protocol.history_days * periods.DAY_MS}"

    rows = "events"
    target = "target"
    if held_out:
        rows = f"events LEFT JOIN days ON {periods.SLOT} = _slot"
        columns["split"] = held_out.split
        columns["period"] = "coalesce(_day, 0)"
        target += f" AND time >= {held_out.first_target} AND time < {held_out.end}"
    elif protocol.split == "given" and not source.has_own_split:  # a finished run's new log
        columns["split"], columns["period"] = str(TEST), "0"
    elif protocol.split == "given":
        columns["split"] = "coalesce(given_split, 0)::INT"
        if not one(db, f"SELECT true FROM events WHERE given_split = {VALIDATION}"):
            columns["split"] = f"greatest({columns['split']}, if({_IS_VALIDATION_USER}, 1, 0))"
        columns["period"] = "0"
    else:
        is_test = "is_test" if "is_test" in given else "user_hash % 100 < 10"
        columns["split"] = f"""CASE WHEN {is_test} THEN {TEST}
            WHEN {_IS_VALIDATION_USER} THEN {VALIDATION} ELSE {TRAIN} END"""
        columns["period"] = "0"
    added = ", ".join(f"{value} AS {name}" for name, value in columns.items())
    db.execute(f"CREATE VIEW ordered AS SELECT events.*, {added} FROM {rows}")

    rows = "ordered"
    if predicts_last_event(source, protocol):
        target = "file_order IS NOT DISTINCT FROM last_order"
        rows = """ordered LEFT JOIN (
            SELECT "user", arg_max(file_order, (time, tie)) AS last_order
            FROM ordered WHERE target GROUP BY "user") USING ("user")"""
    in_history = "in_history"
    if protocol.split == "given" and not source.has_histories and not refit:
        # If the user's split mixes up times, a held-out click could enter the history of a row
        # that is trained on, and the auxiliary loss would learn it.
        rows = """ordered LEFT JOIN (
            SELECT "user", later AS split, max(time) AS _last_of_earlier_splits
            FROM ordered JOIN (VALUES (1), (2)) splits(later) ON split < later
            WHERE target GROUP BY ALL) USING ("user", split)"""
        in_history = (
            "in_history AND (NOT target OR coalesce(time >= _last_of_earlier_splits, true))"
        )
    split = "split"
    if refit:
        target, split = f"{target} AND split != {TRAIN}", str(TRAIN)
    if protocol.negative_rate < 1:
        kept = f"event_hash / 2 ** 63 < {protocol.negative_rate}"
        target += f" AND (label = 1 OR {split} != {TRAIN} OR {kept})"
    db.execute(f"""
        CREATE VIEW assigned AS
        SELECT ordered.* EXCLUDE (event_hash, file_order)
               REPLACE ({target} AS target, {split} AS split, label::BIGINT AS label,
                        {in_history} AS in_history)
        FROM {rows}""")
