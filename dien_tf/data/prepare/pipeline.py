"""A source's events to shards, out of core: DuckDB divides them by user, and each part is small."""

import contextlib
import dataclasses
import logging
import math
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
from dien_tf.data.prepare import candidates, catalogues, fitting, negatives, periods, workers
from dien_tf.data.prepare import protocol as protocols
from dien_tf.data.prepare.partition import Partitioner
from dien_tf.data.sources import changes, times
from dien_tf.data.sources.base import Source
from dien_tf.data.store.manifest import Manifest, Prepared, description_names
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
    earlier: Prepared | None
    refit: bool
    scheduler: str | None
    as_version_1: bool = False  # for a run that format version 1 began

    def write(self, folder: Path) -> None:
        _log.info("Preparing %s%s", self.source.name, " for the refit" if self.refit else "")
        if self.earlier and self.refit:
            changes.check_same_input(self.source, self.earlier.address)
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
                partitioner = self._partitioner(db, features, folder, scratch)
                best_auc = _best_auc(db)
            partitions = sorted((scratch / "partitions").iterdir())
            written = workers.run(partitioner, partitions, self.scheduler)

        kinds = Schema.read(folder, features).kinds
        Manifest(
            name=self.source.name,
            fingerprint=f"{sum(result.fingerprint for result in written) % 2**64:016x}",
            protocol=dataclasses.asdict(self.protocol),
            features=features,
            checksums={
                name: stored.checksum(folder / name) for name in description_names(features)
            },
            sizes={name: kind.embedding_rows for name, kind in kinds.items()},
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
        earlier = self.earlier.manifest if self.earlier else None
        protocols.install_hash(db, self.protocol.data_seed)
        seen_until = earlier.trained_until if earlier else None
        held_out = None
        if self.protocol.split == "time":
            periods.count_days(db)
            if earlier and self.refit and earlier.periods:
                held_out = periods.HeldOut(**earlier.periods)
            else:
                held_out = periods.find(db, self.protocol, seen_until)
        protocols.assign(db, self.source, self.protocol, held_out, self.refit)
        if earlier and not self.refit:
            self._check_continues(db, earlier)
        if not held_out:
            trained_until = None
            if self.protocol.split == "given" and self.source.has_times:
                trained = f"target AND split = {protocols.TRAIN}"
                trained_until = one(db, f"SELECT max(time) + 1 FROM assigned WHERE {trained}")
                trained_until = max(trained_until or 0, seen_until or 0)
            return {"periods": None, "starts_shown": {}, "trained_until": trained_until}
        starts = {"validation": held_out.validation, "test": held_out.test}
        last = db.sql("SELECT max(time) FROM events").fetchall()[0][0]
        return {
            "periods": held_out._asdict(),
            "starts_shown": {split: times.shown(db, start) for split, start in starts.items()},
            "trained_until": min(last + 1, held_out.end) if self.refit else held_out.training_end,
        }

    def _check_continues(self, db: duckdb.DuckDBPyConnection, earlier: Manifest) -> None:
        """The earlier run must have learnt the same task, and none of these held-out rows."""
        if earlier.sampled_negatives == self.source.has_impressions:
            theirs = "had no" if earlier.sampled_negatives else "had"
            raise DienError(
                f"the init_from run's data {theirs} real non-clicks, and this data differs; "
                "check its label column"
            )
        if "users" in (self.protocol.split, earlier.protocol["split"]):
            is_unseen = not earlier.refit and all(
                earlier.protocol[name] == getattr(self.protocol, name)
                for name in ("split", "data_seed")
            )
        else:
            held_out = f"target AND split != {protocols.TRAIN}"
            first = one(db, f"SELECT min(time) FROM assigned WHERE {held_out}")
            until = earlier.trained_until
            is_unseen = until is not None and (first is None or first >= until)
        if not is_unseen:
            raise DienError(
                "the init_from run may have trained on these held-out rows; they must be later "
                "than its training rows, or with --split=users, have its --data_seed and no --refit"
            )

    def _fit(self, db: duckdb.DuckDBPyConnection, folder: Path) -> list[Feature]:
        """Settles the features, and writes what every partition needs to know of them."""
        declared = {feature.name: feature for feature in self.source.features}
        user = declared.pop("user", Feature("user", "request"))
        features = [*declared.values(), user] if self._shares_users(db) else [*declared.values()]
        if self.as_version_1:
            features = [_without_value(feature) for feature in features]
        earlier = self.earlier.schema if self.earlier else None
        features = fitting.continued(features, earlier)
        fitting.fit(db, folder, features, self.protocol.min_count, earlier)
        catalogues.store_users(db, folder, features, earlier)
        return catalogues.store_items(db, folder, features, earlier)

    def _partitioner(
        self, db: duckdb.DuckDBPyConnection, features: list[Feature], folder: Path, scratch: Path
    ) -> Partitioner:
        source, sampling = self.source, None
        if not source.has_negatives:
            drawn = candidates.drawn_features(db, features)
            sampling = negatives.Sampling(
                scratch.resolve(),
                drawn,
                changing=[f.name for f in features if f.name in drawn and f.varies_for_an_item],
                from_all_events=source.negatives_from_all_events and self.protocol.split == "users",
            )
            sampling.write(db, "partitioned")
        predicts_last_event = protocols.predicts_last_event(source, self.protocol)
        return Partitioner(
            folder.resolve(), features, self.protocol.data_seed, predicts_last_event, sampling
        )

    def _shares_users(self, db: duckdb.DuckDBPyConnection) -> bool:
        """Whether the test users are also training users, so that their embeddings are of use."""
        if self.protocol.split != "given":
            return self.protocol.split == "time"
        if self.earlier:
            return "user" in self.earlier.manifest.sizes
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
        SELECT * EXCLUDE (user_hash), user_hash // 1000 % {count} AS part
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
