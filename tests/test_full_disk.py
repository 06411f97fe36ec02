"""A disk that fills at any stage of `prepare` gives one line, and leaves nothing half made."""

import json

import pytest

from tests.support import python

# A limit on the size of files stands in for the disk. It would also stop pytest's own files, so it
# is set in another process, at the moment that the stage begins.
FILL_THE_DISK = """
import json, pathlib, pkgutil, resource, sys
from unittest import mock
import pandas as pd, pytest
import dien_tf

folder = pathlib.Path(sys.argv[1])
rows = pd.RangeIndex(2000)
log = pd.DataFrame({"user": rows % 50, "item": rows % 77, "timestamp": 1_704_067_200 + rows * 500})
expected = dien_tf.prepare(dataset=log, cache_dir=folder / "roomy").manifest.fingerprint
limits = resource.getrlimit(resource.RLIMIT_FSIZE)
outcomes = {}
for stage in sys.argv[2:]:
    cache = folder / stage
    original = pkgutil.resolve_name(f"dien_tf.{stage}")

    def on_a_full_disk(*arguments, **keywords):
        resource.setrlimit(resource.RLIMIT_FSIZE, (100, limits[1]))
        return original(*arguments, **keywords)

    with mock.patch(f"dien_tf.{stage}", on_a_full_disk), pytest.raises(dien_tf.DienError) as raised:
        dien_tf.prepare(dataset=log, cache_dir=cache)
    resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    left = [path.name for path in cache.glob("prepared/*") if path.suffix != ".lock"]
    left += [path.name for path in cache.rglob("*.partial")]
    again = dien_tf.prepare(dataset=log, cache_dir=cache).manifest.fingerprint
    outcomes[stage] = {"message": str(raised.value), "left": left, "recovers": again == expected}
print(json.dumps(outcomes))
"""
STAGES = [
    "data.sources.frames.stored",
    "data.prepare.pipeline.connect",
    "data.sources.logs.event_log.EventLog.load",
    "data.prepare.periods.count_days",
    "data.prepare.pipeline._partition",
    "data.prepare.fitting.fit",
    "data.prepare.pools._write_entries",
    "data.store.records.write_shard",
    "data.store.manifest.Manifest.write",
]


@pytest.fixture(scope="module")
def outcomes(tmp_path_factory):
    return json.loads(python(FILL_THE_DISK, tmp_path_factory.mktemp("disk"), *STAGES))


@pytest.mark.parametrize("stage", STAGES)
def test_a_full_disk_gives_one_line_and_leaves_nothing(outcomes, stage):
    outcome = outcomes[stage]
    assert outcome["message"].startswith("cannot write to ") and "\n" not in outcome["message"]
    assert "File too large; make room" in outcome["message"]
    assert outcome["left"] == [] and outcome["recovers"]
