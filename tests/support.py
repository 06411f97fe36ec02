"""What several test files build: raw files, batches, models and commands."""

import contextlib
import gzip
import json
import os
import re
import shlex
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf

import dien_tf
from dien_tf import models
from dien_tf.config import Config
from dien_tf.core.batch import Batch
from dien_tf.data.input import schedule
from dien_tf.data.input.reader import Reader, Share
from dien_tf.data.store import records
from dien_tf.data.store.manifest import SPLITS
from dien_tf.features import Feature, Schema, kind_named
from dien_tf.training.task import Task

ROOT = Path(__file__).resolve().parents[1]
SMALL_DATA = {"dataset": "demo", "demo_users": 300, "demo_items": 100, "preset": "paper"}
SMALL_RUN = SMALL_DATA | {"epochs": 2, "checks_per_epoch": 2, "learning_rate": 0.01}
REVIEWS, METADATA = "reviews_Baby_5.json.gz", "meta_Baby.json.gz"
ITEM_SIZES = (12, 5)


def shared(relative):
    path = ROOT.parent / "shared" / relative
    if not path.exists():
        pytest.skip(f"../shared/{relative} is absent")
    return path


def flags(options):
    return [f"--{name}={value}" for name, value in options.items()]


def start(name, *arguments, **environment):
    return subprocess.Popen(
        [sys.executable, "-m", f"experiments.{name}", *map(str, arguments)],
        env=os.environ | environment,
        cwd=ROOT,
        text=True,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
    )


def finish(process):
    try:
        out, err = process.communicate(timeout=300)
    finally:
        process.kill()
    return subprocess.CompletedProcess(process.args, process.returncode, out, err)


def command(name, *arguments, **environment):
    return finish(start(name, *arguments, **environment))


def python(code, *arguments, cwd=ROOT, **environment):
    result = subprocess.run(
        [sys.executable, "-c", code, *map(str, arguments)],
        env=os.environ | environment,
        cwd=cwd,
        text=True,
        capture_output=True,
    )
    assert result.returncode == 0, result.stderr[-3000:]
    return result.stdout


def free_ports(count):
    with contextlib.ExitStack() as stack:
        servers = [
            stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)
        ]
        return [server.getsockname()[1] for server in servers]


def random_reviews(users=200, items=40, seed=0):
    random = np.random.default_rng(seed)
    return [
        {"reviewerID": f"U{user}", "asin": f"B{item:03}", "unixReviewTime": 86_400 * int(day)}
        for user in range(users)
        for item, day in zip(
            random.permutation(items)[: random.integers(1, 9)],
            random.integers(10_000, 10_006, 8),
            strict=False,
        )
    ]


def write_amazon(folder, reviews):
    """Returns the options that read the files."""
    folder.mkdir(parents=True, exist_ok=True)
    metadata = [
        {"asin": asin, "title": "It's", "categories": [["Baby", f"c{int(asin[1:]) % 5}"], ["x"]]}
        for asin in sorted({review["asin"] for review in reviews})
    ]
    write_lines(folder / REVIEWS, map(json.dumps, reviews))
    write_lines(folder / METADATA, map(repr, metadata))
    return {"dataset": "baby", "data_dir": folder}


def write_lines(path, lines):
    path.write_bytes(gzip.compress("".join(f"{line}\n" for line in lines).encode()))


def examples(data, split):
    """A split's rows in raw ids, each with its `history` and `history_times`."""
    parts = []
    for shard in data.manifest.shards_of(split):
        timeline, targets = records.read_rows(data, shard)
        spans = list(map(slice, targets["start"], targets["end"]))
        parts.append(
            targets.drop(columns=["start", "end", "owner"]).assign(
                history=[tuple(timeline["item"][span]) for span in spans],
                history_times=[tuple(timeline["time"][span]) for span in spans],
            )
        )
    return pd.concat(parts).sort_values(["user", "time", "label", "item"], ignore_index=True)


def rows_with_scores(run, data=SMALL_DATA):
    """The run's test rows that a user and an item identify, with their stored scores."""
    rows = examples(dien_tf.prepare(**data), "test"), run.predictions
    once = (part.drop_duplicates(["user", "item"], keep=False) for part in rows)
    return pd.merge(*once, on=["user", "item", "label", "time"])


def random_batch(lengths=(3, 0, 7, 1, 4), seed=0):
    """Two candidates for each history."""
    random = np.random.default_rng(seed)
    lengths = np.array(lengths, np.int32)

    def items(count):
        return random.integers(0, ITEM_SIZES, (count, 2), np.int32)

    behaviours, candidates = items(lengths.sum()), items(2 * len(lengths))
    batch = Batch(
        steps={"item/ids": behaviours, "negative/ids": items(lengths.sum())},
        rows={"item/ids": candidates, "label": np.tile(np.float32([1, 0]), len(lengths))},
        history_lengths=lengths,
        starts=np.repeat(lengths.cumsum(dtype=np.int32) - lengths, 2),
        lengths=np.repeat(lengths, 2),
    )
    return tf.nest.map_structure(tf.constant, batch)


def small_schema():
    return Schema(
        kind_named("hashed")(Feature(name, options={"buckets": size - 1}), None)
        for name, size in zip(("item", "category"), ITEM_SIZES, strict=True)
    )


def without_negatives(batch):
    return batch._replace(steps={"item/ids": batch.steps["item/ids"]})


def small_model(kernel="fused", **options):
    """Its weights are all random: zeros would hide a term that is missing."""
    options = {"embedding_width": 3, "units": 6, "head": (7, 5)} | options
    recipe = Config.from_options(options).recipe
    model = models.find(recipe.model)(recipe, small_schema(), kernel)
    random = np.random.default_rng(1)
    for weight in model.trainable_weights:
        weight.assign(random.normal(0, 0.4, weight.shape))
    return model


def for_model(model, batch):
    return batch if model.needs_negatives else without_negatives(batch)


def assert_close(actual, expected, tolerance=2e-5):
    """Within `tolerance` times the largest expected value, however small that is."""
    actual, expected = (np.asarray(tf.convert_to_tensor(value)) for value in (actual, expected))
    assert actual.shape == expected.shape
    scale = np.abs(expected).max(initial=0)
    np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance * scale)


def losses(model, batch, booster=None):
    return Task(model, float(len(batch.lengths)), booster).losses(batch)


def training_batches(data, first_step=0, share=None, **options):
    """What training reads, with the recipe's `options` and no unknown ids unless they say so."""
    recipe = Config.from_options({"unknown_rate": 0} | options).recipe
    reader = Reader(
        data,
        schedule.for_training(data, recipe),
        recipe.max_history,
        share or Share(),
        recipe.unknown_rate,
        negatives=recipe.auxiliary_weight > 0,
    )
    return reader.batches(first_step)


def impressions(rate, per_user, rows, seed=0):
    """A simulated month. Users and items differ in their click rates, whose mean is `rate`."""
    random = np.random.default_rng(seed)
    user, item = np.arange(rows) // per_user, random.integers(0, 500, rows)
    appeal = np.exp(random.normal(0, 0.6, 500)[item] + random.normal(0, 0.5, rows)[user])
    return pd.DataFrame(
        {
            "user": user,
            "item": item,
            "timestamp": 1_704_067_200 + random.integers(0, 30 * 86_400, rows),
            "label": random.random(rows) < rate * appeal / appeal.mean(),
        }
    )


def every_row(data):
    splits = [split for split in SPLITS if data.manifest.total(split)]
    return pd.concat([examples(data, split).assign(split=split) for split in splits])


def advised(message):
    """Each flag that a message advises, as (keyword, value) pairs in its order."""
    flags = re.findall(r"--(\w+)=('[^']*'|\S*?)(?=[,;]? |$)", str(message))
    return [
        (name, float(value) if value.isdecimal() else "".join(shlex.split(value)))
        for name, value in flags
    ]


def counted_rows(data, split, frozen=False):
    """A split's rows in raw ids, in the shards' order, each with its `history` and `counters`."""
    plan = schedule.for_scoring(data.manifest, split, 10**6)
    batches = Reader(data, plan, max_history=1, frozen=frozen).batches()
    parts = []
    for shard, batch in zip(plan.shards, batches, strict=True):
        timeline, rows = records.read_rows(data, shard)
        history = [tuple(timeline["item"][row.start : row.end]) for row in rows.itertuples()]
        parts.append(rows.assign(history=history, counters=list(batch.rows["counters"].numpy())))
    return pd.concat(parts, ignore_index=True)
