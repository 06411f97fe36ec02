"""Each preset's mean test score over the true click rate, on simulated logs. Prints Markdown."""

import itertools
import os
import tempfile

import joblib
import numpy as np
import pandas as pd

import dien_tf
from dien_tf.config import PRESETS

RATES = (0.003, 0.01, 0.05, 0.3)
IMPRESSIONS_OF_A_USER = (20, 1000)
ROWS, ITEMS, DAYS = 200_000, 500, 30


def simulated(rate: float, per_user: int) -> tuple[pd.DataFrame, float]:
    """A log whose users and items differ in their click rates, and its mean probability."""
    random = np.random.default_rng(0)
    user, item = np.arange(ROWS) // per_user, random.integers(0, ITEMS, ROWS)
    appeal = random.normal(0, 0.6, ITEMS)[item] + random.normal(0, 0.5, ROWS // per_user)[user]
    odds = np.exp(appeal) / np.exp(appeal).mean() * rate / (1 - rate)
    probability = odds / (1 + odds)
    log = pd.DataFrame({"user": user, "item": item, "category": item % 20})
    log["timestamp"] = 1_700_000_000 + random.integers(0, DAYS * 86_400, ROWS)
    log["label"] = random.random(ROWS) < probability
    return log, float(probability.mean())


def ratios(rate: float, per_user: int, preset: str) -> str:
    os.environ["TF_NUM_INTRAOP_THREADS"] = "1"
    log, true_rate = simulated(rate, per_user)
    with tempfile.TemporaryDirectory() as out:
        test = dien_tf.run(dataset=log, preset=preset, out=out).metrics["test"]
    before, after = test["mean_score_before_calibration"], test["mean_score"]
    return f"{before / true_rate:.2f}, {after / true_rate:.2f}"


if __name__ == "__main__":
    print("| Click rate | Impressions a user | " + " | ".join(f"`{p}`" for p in PRESETS) + " |")
    print("|---" * (2 + len(PRESETS)) + "|")
    with joblib.Parallel(-1) as parallel:
        for rate, per_user in itertools.product(RATES, IMPRESSIONS_OF_A_USER):
            cells = parallel(joblib.delayed(ratios)(rate, per_user, name) for name in PRESETS)
            print(f"| {rate:.1%} | {per_user:,} | " + " | ".join(cells) + " |", flush=True)
