import numpy as np
import pandas as pd
import pytest

import dien_tf
from dien_tf.evaluation import audit
from dien_tf.reporting import figures
from tests.support import SMALL_RUN, impressions


def warnings_of(**options):
    data = dien_tf.prepare(**options)
    scores = np.random.default_rng(0).random(data.manifest.total("test"))
    return " ".join(audit.report(data, scores)["warnings"])


@pytest.mark.parametrize(
    ("table", "kind", "values"),
    [
        ("context_fields", "categorical", lambda label: label),
        ("context_fields", "numeric", lambda label: label * (1 + label.index % 50)),
        ("item_fields", "hashed", lambda label: label.index.where(label)),
    ],
)
def test_a_field_that_gives_the_label_away_is_named(tmp_path, table, kind, values):
    log = impressions(0.1, 20, 10_000)
    log.assign(dwell=values(log["label"]), device=log.index % 3).to_csv(tmp_path / "log.csv")
    spec = f'[events]\nfiles = "log.csv"\n[{table}]\ndwell = "{kind}"\ndevice = "categorical"'
    (tmp_path / "log.toml").write_text(spec)
    warnings = warnings_of(dataset=tmp_path / "log.toml")
    assert "the field dwell alone scores" in warnings and warnings.count("the field") == 1


@pytest.mark.parametrize("ties", ["shuffle", "file"])
def test_ids_that_follow_time_are_not_blamed_on_the_files_order(ties):
    random, count = np.random.default_rng(0), 40_000
    day = random.integers(0, 100, count)
    log = pd.DataFrame({"user": random.integers(0, 8000, count), "timestamp": 1.7e9 + 86_400 * day})
    log["item"] = 1000 + 10 * day + random.integers(0, 10, count)
    options = {"dataset": log, "split": "users", "ties": ties}
    assert audit.evidence(dien_tf.prepare(**options)).rules[audit.ID_ORDER] > 0.58
    assert "order of ids" not in warnings_of(**options)


@pytest.mark.parametrize(("ties", "is_blamed"), [("shuffle", False), ("file", True)])
def test_ties_in_the_order_of_ids_are_blamed(ties, is_blamed):
    random, count = np.random.default_rng(0), 40_000
    log = pd.DataFrame({"user": random.integers(0, 8000, count), "timestamp": 1.7e9})
    log["item"] = np.sort(random.integers(1000, 2000, count))
    log["timestamp"] += 86_400 * random.integers(0, 3, count)
    assert ("order of ids" in warnings_of(dataset=log, split="users", ties=ties)) == is_blamed


@pytest.mark.parametrize(("module", "name"), [(audit, "evidence"), (figures, "png")])
def test_a_failure_in_a_report_does_not_cost_the_model(
    small_run, tmp_path, monkeypatch, module, name
):
    def fail(*arguments):
        raise MemoryError("no room")

    monkeypatch.setattr(module, name, fail)
    dien_tf.run(**SMALL_RUN, out=tmp_path)
    run = dien_tf.load(tmp_path)
    assert "could not be made (MemoryError: no room)" in str(run)
    assert run.rank(["i1"], ["i2"]) == small_run.rank(["i1"], ["i2"])
