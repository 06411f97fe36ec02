"""A source's events to shards, out of core: DuckDB divides them by user, and each part is small."""

import contextlib
import dataclasses
import logging
import math
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import duckdb

from dien_tf import metrics
from dien_tf.config import Protocol
from dien_tf.core import stored
from dien_tf.core.database import connect, one
from dien_tf.core.sql import quoted
from dien_tf.data.prepare import (
    catalogues,
    continuity,
    counter_plan,
    fitting,
    periods,
    workers,
)
from dien_tf.data.prepare import protocol as protocols
from dien_tf.data.prepare.partition_setup import Setup
from dien_tf.data.prepare.purpose import Purpose
from dien_tf.data.sources import changes, times
from dien_tf.data.sources.base import Source
from dien_tf.data.store.manifest import Manifest, description_names
from dien_tf.errors import DienError
from dien_tf.features import Feature, Schema

MAX_USER_EVENTS = 2_000_000
_PARTITION_EVENTS = 500_000
_PARTITION_BYTES = 100_000_000  # of the features' values, which matters where they are long
_log = logging.getLogger(__name__)


@dataclasses.dataclass
class Pipeline:
    source: Source
    protocol: Protocol
    purpose: Purpose
    scheduler: str | None

    def write(self, folder: Path) -> None:
        _log.info(
            "Preparing %s%s", self.source.name, " for the refit" if self.purpose.refit else ""
        )
        if self.purpose.earlier and self.purpose.refit:
            changes.check_same_input(self.source, self.purpose.earlier.address)
        folder.mkdir()
        changes.record(self.source, folder)
        with tempfile.TemporaryDirectory(dir=folder.parent) as scratch_name:
            scratch = Path(scratch_name)
            with self._database(scratch) as db:
                facts = self._load(db)
                facts |= self._assign(db)
                events = facts["events"] + self.source.history_steps
                _partition(db, self.source, events, scratch / "partitions")
                features = self._fit(db, folder)
                best_auc = _best_auc(db)
                held_out = periods.HeldOut(**facts["periods"]) if facts["periods"] else None
                setup = Setup(db, self.source, self.protocol, self.purpose, features, held_out)
                partitioner = setup.partitioner(folder.resolve(), scratch.resolve())
                if held_out:
                    facts["turnover"] = fitting.turnover(db, features, self.purpose.earlier)
            written = workers.run(partitioner, self.scheduler)
            shards, counting = [shard for result in written for shard in result.shards], None
            if partitioner.counters:
                partitioner.counters.save()
                counting = counter_plan.scaled(partitioner.counters.counting, folder, shards)

        kinds = Schema.read(folder, features).kinds
        Manifest(
            name=self.source.name,
            fingerprint=f"{sum(result.fingerprint for result in written) % 2**64:016x}",
            protocol=dataclasses.asdict(self.protocol),
            features=features,
            checksums={
                name: stored.checksum(folder / name)
                for name in description_names(features, counting)
            },
            sizes={name: kind.embedding_rows for name, kind in kinds.items()},
            shards=shards,
            sampled_negatives=not self.source.has_impressions,
            has_times=self.source.has_times,
            without_negative=sum(result.without_negative for result in written),
            best_auc=best_auc,
            refit=self.purpose.refit,
            counting=counting,
            default_preset=self.source.default_preset,
            spec=self.source.stored_spec,
            **facts,
        ).write(folder)

    @contextlib.contextmanager
    def _database(self, scratch: Path) -> Iterator[duckdb.DuckDBPyConnection]:
        try:
            with connect(scratch / "events.duckdb") as db:
                times.install(db, self.source.time_zone)
                yield db
        except (duckdb.OperationalError, duckdb.FatalException) as error:
            cause = str(error).splitlines()[0]
            raise DienError(f"cannot prepare {self.source.name}: {cause}") from error

    def _load(self, db: duckdb.DuckDBPyConnection) -> dict[str, Any]:
        with changes.reading(self.source):
            dropped = self.source.load(db)
        split = self.protocol.split or self.source.default_split
        self.protocol = dataclasses.replace(self.protocol, split=split)
        protocols.check(self.source, self.protocol, self.purpose.only_test)
        users, events, most, busiest = db.sql("""
            SELECT count(*), sum(events), max(events), arg_max("user", events)
            FROM (SELECT "user", count(*) AS events FROM events GROUP BY "user")""").fetchall()[0]
        if not events:
            raise DienError(f"{self.source.name} holds no events")
        if most > MAX_USER_EVENTS:
            raise DienError(
                f"user {busiest!r} has {most:,} events, and the limit is {MAX_USER_EVENTS:,}"
            )
        items = db.sql("SELECT count(DISTINCT item) FROM events").fetchall()[0][0]
        return {
            "users": users,
            "items": items,
            "events": events - self.source.history_steps,
            "dropped": dropped,
            "joined_clicks": self.source.joined_clicks,
            "has_requests": "request" in db.table("events").columns,
            "ready_histories": self.source.has_histories,
            "history_padding": self.source.history_padding,
            "understood": {**self.source.understood, **self._days(db)},
        }

    def _days(self, db: duckdb.DuckDBPyConnection) -> dict[str, str]:
        if not self.source.has_times or self.source.time_doubt:
            return {"days": "none: there are no dates, at most an order"}
        span = db.sql("SELECT min(time), max(time) FROM events").fetchall()[0]
        first, last = (times.shown(db, time).partition(" ")[0] for time in span)
        return {"days": f"{first} to {last}, {self.source.time_zone}"}

    def _assign(self, db: duckdb.DuckDBPyConnection) -> dict[str, Any]:
        purpose = self.purpose
        earlier = purpose.earlier.manifest if purpose.earlier else None
        protocols.install_hash(db, self.protocol.data_seed)
        held_out = self._held_out(db, earlier) if self.protocol.split == "time" else None
        protocols.assign(db, self.source, self.protocol, held_out, purpose.refit)
        if earlier and not purpose.refit:
            continuity.check_same_task(self.source, earlier)
            if purpose.with_counters and earlier.counting and not held_out:
                raise DienError("the earlier run has counters, which need --split=time")
            if not purpose.only_test:
                continuity.check_unseen(db, self.protocol, earlier)
        if not held_out:
            trained_until = None
            if self.protocol.split == "given" and self.source.has_times:
                trained = f"target AND split = {protocols.TRAIN}"
                trained_until = one(db, f"SELECT max(time) + 1 FROM assigned WHERE {trained}")
                seen_until = earlier.trained_until if earlier else None
                trained_until = max(trained_until or 0, seen_until or 0)
            return {"periods": None, "starts_shown": {}, "trained_until": trained_until}
        starts = {"validation": held_out.validation, "test": held_out.test}
        refit_until = min(one(db, "SELECT max(time) + 1 FROM events"), held_out.end)
        return {
            "periods": held_out._asdict(),
            "starts_shown": {split: times.shown(db, start) for split, start in starts.items()},
            "trained_until": refit_until if purpose.refit else held_out.training_end,
        }

    def _held_out(self, db: duckdb.DuckDBPyConnection, earlier: Manifest | None) -> periods.HeldOut:
        periods.count_days(db)
        if earlier and earlier.periods and self.purpose.only_test:
            trained_until = earlier.trained_until if earlier.refit else None
            return periods.for_evaluation(
                db, self.protocol, periods.HeldOut(**earlier.periods), trained_until
            )
        if earlier and earlier.periods and self.purpose.refit:
            return periods.HeldOut(**earlier.periods)
        return periods.find(db, self.protocol, earlier.trained_until if earlier else None)

    def _fit(self, db: duckdb.DuckDBPyConnection, folder: Path) -> list[Feature]:
        """Settles the features, and writes what every partition needs to know of them."""
        declared = {feature.name: feature for feature in self.source.features}
        user = declared.pop("user", Feature("user", "request"))
        features = [*declared.values(), user] if self._shares_users(db) else [*declared.values()]
        if self.purpose.as_version_1:
            features = [_without_value(feature) for feature in features]
        earlier = self.purpose.earlier.schema if self.purpose.earlier else None
        features = fitting.continued(features, earlier)
        if earlier and self.purpose.only_test:
            features = [kind.feature for kind in earlier.kinds.values()]
            for name in description_names(features, counting=None):
                shutil.copyfile(earlier.folder / name, folder / name)
            return features
        fitting.fit(db, folder, features, self.protocol.min_count, earlier)
        catalogues.store_users(db, folder, features, earlier)
        return catalogues.store_items(db, folder, features, earlier)

    def _shares_users(self, db: duckdb.DuckDBPyConnection) -> bool:
        """Whether the test users are also training users, so that their embeddings are of use."""
        if self.protocol.split != "given":
            return self.protocol.split == "time"
        if self.purpose.earlier:
            return "user" in self.purpose.earlier.manifest.sizes
        share = db.sql(f"""
            SELECT count_if(is_trained) / count(*) FROM (
                SELECT bool_or(split = {protocols.TRAIN}) AS is_trained FROM partitioned
                WHERE target GROUP BY "user" HAVING bool_or(split = {protocols.TEST}))""")
        return bool((share.fetchall()[0][0] or 0) > 0.5)


def _without_value(feature: Feature) -> Feature:
    """Format version 1 gave a model only a number's bucket."""
    if feature.kind != "numeric":
        return feature
    return dataclasses.replace(feature, options=feature.options | {"value": False})


def _partition(db: duckdb.DuckDBPyConnection, source: Source, events: int, folder: Path) -> None:
    """Writes each user's events to one partition, and makes the view `partitioned` of them all."""
    values = quoted(*(feature.name for feature in source.features))
    mean_bytes = one(db, f"SELECT avg(strlen(concat({values}))) FROM (FROM events LIMIT 10000)")
    count = math.ceil(max(events / _PARTITION_EVENTS, events * mean_bytes / _PARTITION_BYTES))
    db.execute("SET preserve_insertion_order = false")
    db.sql(f"""
        SELECT *, user_hash // 1000 % {count} AS part
        FROM assigned""").write_parquet(str(folder), partition_by=["part"])
    files = [str(path) for path in folder.rglob("*.parquet")]
    db.read_parquet(files, hive_partitioning=False).create_view("partitioned")


def _best_auc(db: duckdb.DuckDBPyConnection) -> float | None:
    if "true_probability" not in db.table("partitioned").columns:
        return None
    test = db.sql(f"""
        SELECT label::TINYINT AS label, true_probability FROM partitioned
        WHERE target AND split = {protocols.TEST}""").fetchnumpy()
    return metrics.auc(test["label"], test["true_probability"])
