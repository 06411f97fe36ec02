"""The default model on three public logs, beside LightGBM on the same counters, as Markdown."""

import argparse
import statistics
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import joblib
import pandas as pd

import dien_tf
from benchmarks.recipes import train
from dien_tf.core import runtime


def logs(folder: Path) -> dict[str, dict[str, Any]]:
    """The options that read each log. None of them changes the model."""
    kuairand = folder / "kuairand"
    videos = pd.read_csv(kuairand / "videos.csv", dtype=str)
    first_tags = videos[["video_id"]].assign(category=videos["tag"].str.split(",").str[0])
    impressions = {
        "events": {"files": kuairand / "impressions.parquet"},
        "time_zone": "Asia/Shanghai",
    }
    with_first_tag = {
        "tables": [{"files": first_tags, "on": "item"}],
        "item_fields": {"category": "categorical"},
    }
    with_tables = {
        "tables": [
            {"files": kuairand / "videos.csv", "on": "item"},
            {"files": kuairand / "users.csv", "on": "user"},
        ],
        "item_fields": {
            "tag": "tags",
            "author_id": "categorical",
            "upload_type": "categorical",
            "video_duration": "numeric",
        },
        "user_fields": {
            "user_active_degree": "categorical",
            "follow_user_num": "numeric",
            "register_days": "numeric",
        },
        "context_fields": {"tab": "categorical"},
    }
    return {
        "KuaiRand": {"dataset": impressions | with_first_tag, "test_start": "2022-05-07"},
        "KuaiRand with its tables": {
            "dataset": impressions | with_tables,
            "test_start": "2022-05-07",
        },
        "Globo": {
            "dataset": folder / "globo.parquet",
            "columns": "item=click_article_id,timestamp=click_timestamp",
            "test_start": "2017-10-15",
        },
        "Online Retail": {
            "dataset": folder / "online_retail.parquet",
            "columns": "item=StockCode,timestamp=InvoiceDate",
            "test_start": "2011-11-21",
        },
    }


def compare(name: str, options: dict[str, Any], seeds: int) -> None:
    from benchmarks import boosted_trees
    from dien_tf import metrics
    from dien_tf.evaluation.intervals import paired_differences

    data = dien_tf.prepare(**options)
    recipes = {"default": {}, "`base`": {"model": "base"}, "`paper`": {"preset": "paper"}}
    jobs = (
        options | change | {"seed": seed} for change in recipes.values() for seed in range(seeds)
    )
    folders = iter(joblib.Parallel(-1, batch_size=1)(map(joblib.delayed(train), jobs)))
    runs = {each: [dien_tf.load(next(folders)) for _ in range(seeds)] for each in recipes}
    scores = {each: [run.test_scores() for run in runs[each]] for each in runs}
    validation = {each: [run.results.validation.auc for run in runs[each]] for each in runs}
    trees = [boosted_trees.test_scores(data, seed) for seed in range(seeds)]
    validation["LightGBM"], scores["LightGBM"] = map(list, zip(*trees, strict=True))

    rows = runs["default"][0].predictions
    gaps = paired_differences(rows["label"], pd.factorize(rows["user"])[0], scores, "default")
    print(f"\n| {name}, {len(rows):,} test rows | Validation AUC | Test AUC | minus default |")
    print("|---|---|---|---|")
    for each in scores:
        tested = _spread([metrics.auc(rows["label"], of_seed) for of_seed in scores[each]])
        low, high = gaps[each]
        print(f"| {each} | {_spread(validation[each])} | {tested} | {low:+.4f} to {high:+.4f} |")
    results = [run.results for run in runs["default"]]
    for each, aucs in {
        "default, frozen counters": [result.frozen.auc for result in results],
        "default, frozen and no times": [result.frozen.auc_without_times for result in results],
    }.items():
        print(f"| {each} | | {_spread(aucs)} | |", flush=True)


def _spread(values: Sequence[float]) -> str:
    return f"{statistics.mean(values):.4f} ± {statistics.stdev(values):.4f}"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="holds kuairand/ and the two Parquet files")
    parser.add_argument("--seeds", type=int, default=3)
    arguments = parser.parse_args()
    runtime.start_tensorflow()
    for name, options in logs(arguments.folder.resolve()).items():
        compare(name, options, arguments.seeds)
