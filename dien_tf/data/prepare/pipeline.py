"""A source's events to shards, out of core: DuckDB divides them by user, and each part is small."""

import contextlib
import dataclasses
import logging
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import duckdb

from dien_tf import metrics
from dien_tf.config import Protocol
from dien_tf.core import stored
from dien_tf.core.database import connect, quoted
from dien_tf.data.prepare import negatives, periods, workers
from dien_tf.data.prepare import protocol as protocols
from dien_tf.data.prepare.partition import Partitioner
from dien_tf.data.sources import changes, times
from dien_tf.data.sources.base import Source
from dien_tf.data.store.manifest import ITEMS, Manifest, Prepared, description_names
from dien_tf.errors import DienError
from dien_tf.features.fields import Field, names, vocabularies

MAX_USER_EVENTS = 2_000_000
_PARTITION_EVENTS = 500_000
_log = logging.getLogger(__name__)


@dataclasses.dataclass
class Pipeline:
    source: Source
    protocol: Protocol
    earlier: Prepared | None
    refit: bool
    scheduler: str | None

    def write(self, folder: Path) -> None:
        _log.info("Preparing %s%s", self.source.name, " for the refit" * self.refit)
        if self.earlier and self.refit:
            changes.check_same_input(self.source, self.earlier.address)
        folder.mkdir()
        changes.record(self.source, folder)
        with tempfile.TemporaryDirectory(dir=folder.parent) as scratch_name:
            scratch = Path(scratch_name)
            with self._database(scratch) as db:
                facts = self._load(db)
                facts |= self._assign(db)
                _partition(db, facts["events"] + self.source.history_steps, scratch / "partitions")
                partitioner = self._partitioner(db, folder, scratch)
                self._fit(db, partitioner)
                best_auc = _best_auc(db)
            partitions = sorted((scratch / "partitions").iterdir())
            written = workers.run(partitioner, partitions, self.scheduler)

        Manifest(
            name=self.source.name,
            fingerprint=f"{sum(result.fingerprint for result in written) % 2**64:016x}",
            protocol=dataclasses.asdict(self.protocol),
            fields=partitioner.fields,
            checksums={
                name: stored.checksum(folder / name)
                for name in description_names(partitioner.fields)
            },
            sizes={name: v.size for name, v in vocabularies(folder, partitioner.fields).items()},
            shards=[shard for result in written for shard in result.shards],
            sampled_negatives=not self.source.has_impressions,
            has_times=self.source.has_times,
            without_negative=sum(result.without_negative for result in written),
            best_auc=best_auc,
            refit=self.refit,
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
        protocols.check(self.source, self.protocol)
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
        earlier = self.earlier.manifest if self.earlier else None
        if earlier and not self.refit:
            _check_held_out_unseen(earlier, self.protocol)
        protocols.install_hash(db, self.protocol.data_seed)
        held_out = None
        if self.protocol.split == "time":
            periods.count_days(db)
            if earlier and self.refit and earlier.periods:
                held_out = periods.HeldOut(**earlier.periods)
            else:
                held_out = periods.find(
                    db, self.protocol, earlier.trained_until if earlier else None
                )
        protocols.assign(db, self.source, self.protocol, held_out, self.refit)
        if not held_out:
            return {"periods": None, "starts_shown": {}, "trained_until": None}
        starts = {"validation": held_out.validation, "test": held_out.test}
        last = db.sql("SELECT max(time) FROM events").fetchall()[0][0]
        return {
            "periods": held_out._asdict(),
            "starts_shown": {split: times.shown(db, start) for split, start in starts.items()},
            "trained_until": min(last + 1, held_out.end) if self.refit else held_out.training_end,
        }

    def _partitioner(
        self, db: duckdb.DuckDBPyConnection, folder: Path, scratch: Path
    ) -> Partitioner:
        source, by_time = self.source, self.protocol.split == "time"
        fields = [field for field in source.fields if field.name != "user"]
        if self._shares_users(db):
            fields.append({field.name: field for field in source.fields}.get("user", _USER))
        if self.earlier and self.earlier.manifest.fields != fields:
            theirs, ours = (
                ", ".join(f"{field.name} ({field.kind})" for field in each)
                for each in (self.earlier.manifest.fields, fields)
            )
            raise DienError(f"the init_from run has the fields {theirs}, and this data has {ours}")
        return Partitioner(
            folder.resolve(),
            fields,
            self.protocol.data_seed,
            protocols.predicts_last_event(source, self.protocol),
            pool_path=None if source.has_negatives else scratch.resolve() / "pool.arrow",
            pool_of_all_events=source.negatives_from_all_events and not by_time,
        )

    def _shares_users(self, db: duckdb.DuckDBPyConnection) -> bool:
        """Whether the test users are also training users, so that their embeddings are of use."""
        if self.protocol.split != "given":
            return self.protocol.split == "time"
        if self.earlier:
            return "user" in self.earlier.manifest.sizes
        share = db.sql(f"""
            SELECT avg(is_trained::INT) FROM (
                SELECT bool_or(split = {protocols.TRAIN}) AS is_trained FROM partitioned
                WHERE target GROUP BY "user" HAVING bool_or(split = {protocols.TEST}))""")
        return bool((share.fetchall()[0][0] or 0) > 0.5)

    def _fit(self, db: duckdb.DuckDBPyConnection, partitioner: Partitioner) -> None:
        """Writes what every partition needs to know about the others."""
        db.execute(f"CREATE VIEW training AS FROM partitioned WHERE split = {protocols.TRAIN}")
        for name, vocabulary in vocabularies(partitioner.folder, partitioner.fields).items():
            earlier = self.earlier.vocabularies[name] if self.earlier else None
            vocabulary.fit(db, "training", self.protocol.min_count, earlier)
        item_fields = names(partitioner.fields, "item")
        _catalogue(db, item_fields, self.earlier).write_parquet(str(partitioner.folder / ITEMS))
        if partitioner.pool_path:
            negatives.write_pool(
                db,
                "partitioned",
                item_fields,
                partitioner.pool_of_all_events,
                partitioner.pool_path,
            )


_USER = Field("user", "context")


def _check_held_out_unseen(earlier: Manifest, protocol: Protocol) -> None:
    split, seed = earlier.protocol["split"], earlier.protocol["data_seed"]
    other_users = split == "users" and (earlier.refit or seed != protocol.data_seed)
    if split != protocol.split or other_users:
        raise DienError(
            "the init_from run may have trained on these held-out rows; it needs the same --split, "
            "and under --split=users the same --data_seed and no --refit"
        )


def _partition(db: duckdb.DuckDBPyConnection, events: int, folder: Path) -> None:
    """Writes each user's events to one partition, and makes the view `partitioned` of them all."""
    count = -(-events // _PARTITION_EVENTS)
    db.execute("SET preserve_insertion_order = false")
    db.sql(f"""
        SELECT * EXCLUDE (user_hash), user_hash // 1000 % {count} AS part
        FROM assigned""").write_parquet(str(folder), partition_by=["part"])
    files = [str(path) for path in folder.rglob("*.parquet")]
    db.read_parquet(files, hive_partitioning=False).create_view("partitioned")


def _catalogue(
    db: duckdb.DuckDBPyConnection, item_fields: list[str], earlier: Prepared | None
) -> duckdb.DuckDBPyRelation:
    """Where an item's attributes change, it keeps the latest that training saw."""
    columns, trained = quoted(*item_fields), f"split = {protocols.TRAIN}"
    versions = f"""
        SELECT {columns}, ({trained})::INT AS trust, max(time) AS time,
               count(*) FILTER ({trained} AND in_history AND NOT is_copy) AS behaviours
        FROM partitioned GROUP BY ALL"""
    if earlier:
        db.read_parquet(str(earlier.folder / ITEMS)).create_view("earlier_items")
        versions += f" UNION ALL SELECT {columns}, -1, 0, 0 FROM earlier_items"
    return db.sql(f"""
        WITH versions AS ({versions})
        SELECT {columns}, sum(behaviours) OVER (PARTITION BY item)::BIGINT AS behaviours
        FROM versions WHERE item IS NOT NULL
        QUALIFY row_number() OVER (PARTITION BY item ORDER BY trust DESC, time DESC, {columns}) = 1
        UNION ALL SELECT {columns}, behaviours FROM versions WHERE item IS NULL AND behaviours > 0
        ORDER BY ALL""")


def _best_auc(db: duckdb.DuckDBPyConnection) -> float | None:
    if "true_probability" not in db.table("partitioned").columns:
        return None
    test = db.sql(f"""
        SELECT label::TINYINT AS label, true_probability FROM partitioned
        WHERE target AND split = {protocols.TEST}""").fetchnumpy()
    return metrics.auc(test["label"], test["true_probability"])
