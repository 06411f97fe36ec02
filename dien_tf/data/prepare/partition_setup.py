"""Settles, from the whole log, how each partition will draw its negatives and get its counters."""

import dataclasses
import shutil
from pathlib import Path

import duckdb

from dien_tf.config import Protocol
from dien_tf.data.prepare import candidates, counter_plan, negatives, pools
from dien_tf.data.prepare.counters import Counters
from dien_tf.data.prepare.exchange import Exchange
from dien_tf.data.prepare.partition import Partitioner
from dien_tf.data.prepare.periods import HeldOut
from dien_tf.data.prepare.protocol import predicts_last_event
from dien_tf.data.prepare.purpose import Purpose
from dien_tf.data.prepare.timelines import Arranger
from dien_tf.data.sources.base import Source
from dien_tf.features import Feature
from dien_tf.features.counters.counting import file_name


@dataclasses.dataclass
class Setup:
    db: duckdb.DuckDBPyConnection  # with the view `partitioned`
    source: Source
    protocol: Protocol
    purpose: Purpose
    features: list[Feature]
    held_out: HeldOut | None  # under the time split

    def partitioner(self, folder: Path, scratch: Path) -> Partitioner:
        """The shards go to `folder`. `scratch` holds the partitions, and what workers share."""
        partitions = sorted((scratch / "partitions").iterdir())
        counters = self._counters(folder, Exchange(scratch, len(partitions)))
        arranger = Arranger(
            self.protocol.data_seed,
            predicts_last_event(self.source, self.protocol),
            self._sampling(scratch),
            self.purpose.only_test,
            draws=counter_plan.draws(self.db) if counters and not self.purpose.refit else 1,
        )
        return Partitioner(folder, partitions, self.features, arranger, counters)

    def _sampling(self, scratch: Path) -> negatives.Sampling | None:
        if self.source.has_negatives:
            return None
        drawn = candidates.drawn_features(self.db, self.features)
        changing = [f.name for f in self.features if f.name in drawn and f.varies_for_an_item]
        sampling = negatives.Sampling(scratch, drawn, changing, self._pool_type())
        sampling.write(self.db, "partitioned")
        return sampling

    def _pool_type(self) -> type[pools.Pool]:
        if self.protocol.split == "time" and not self.purpose.as_version_1:
            return pools.NextTargets
        if self.protocol.split == "users" and self.source.negatives_from_all_events:
            return pools.AllEvents
        return pools.SamePeriod

    def _counters(self, folder: Path, exchange: Exchange) -> Counters | None:
        earlier = self.purpose.earlier
        if not self.purpose.with_counters or not self.held_out:
            return None
        if earlier and not earlier.manifest.counting:  # its weights have no place for them
            return None
        counting = counter_plan.plan(
            self.db, self.source, self.features, self.held_out, self.purpose
        )
        if earlier and counting.continued_at is not None:
            name = file_name(counting.continued_at)
            shutil.copyfile(earlier.folder / name, folder / name)
        delay = round(self.protocol.counter_delay * 1000)
        return Counters(counting, delay, self.protocol.data_seed, folder, exchange)
