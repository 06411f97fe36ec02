"""Compares recipes on one data set, each with the last of its study, and prints Markdown."""

import argparse
import os
import statistics
from pathlib import Path
from typing import Any

import joblib

import dien_tf
from dien_tf.core import runtime

_WITHOUT: dict[str, dict[str, Any]] = {
    "last events and fixed negatives only": {"prefixes": False, "batch_size": 128},
    "no lateness": {"lateness": False},
    "the paper's auxiliary score": {"auxiliary_score": "inner"},
    "no match features": {"match_features": False},
    "no weight decay": {"weight_decay": 0},
    "no moving average": {"average_epochs": 0},
    "no lasting match": {"lasting_match": False},
    "`base`, same recipe": {"model": "base"},
    "`din`, same recipe": {"model": "din"},
    "`tuned`": {},
}
STUDIES: dict[str, dict[str, dict[str, Any]]] = {
    "ablation": {name: {"preset": "tuned"} | change for name, change in _WITHOUT.items()},
    "presets": {"`tuned`": {"preset": "tuned"}, "`paper`": {"preset": "paper"}},
    "rocket": {
        "108 units": {"units": 108},
        "32 units with the booster": {"units": 32, "booster_units": 108},
        "32 units alone": {"units": 32},
    },
}


def train(options: dict[str, Any]) -> Path:
    os.environ["TF_NUM_INTRAOP_THREADS"] = "1"
    return dien_tf.run(**options).folder


def compare(study: str, seeds: int, **data: Any) -> None:
    from dien_tf.reporting.tables import Table

    dien_tf.prepare(**data)
    recipes = STUDIES[study]
    jobs = (data | change | {"seed": seed} for change in recipes.values() for seed in range(seeds))
    folders = iter(joblib.Parallel(-1, batch_size=1)(map(joblib.delayed(train), jobs)))
    runs = {name: [dien_tf.load(next(folders)) for _ in range(seeds)] for name in recipes}
    table = Table(Path(), runs)
    print(f"| | Validation AUC | Test AUC | minus {table.reference} | Training, s |")
    print("|---" * 5 + "|")
    for row in table.frame.itertuples():
        results = [run.results for run in runs[row.Index]]
        validation = statistics.mean(each.validation.auc for each in results)
        seconds = statistics.median(each.train_seconds for each in results)
        gap = f"{row.difference:+.4f} ({row.low:+.4f}, {row.high:+.4f})"
        if row.Index == table.reference:
            gap = ""
        test = f"{row.mean:.4f} ± {row.std:.4f}"
        print(f"| {row.Index} | {validation:.4f} | {test} | {gap} | {seconds:.0f} |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", choices=STUDIES)
    parser.add_argument("--seeds", type=int, default=5)
    for flag in ("--dataset", "--data_dir", "--split"):
        parser.add_argument(flag)
    runtime.start_tensorflow()
    compare(**vars(parser.parse_args()))
