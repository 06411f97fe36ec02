"""Times dien-tf's parts. `options` are those of `dien_tf.run`."""

import statistics
import tempfile
from pathlib import Path
from typing import Any

import keras
import numpy as np
import pandas as pd
import tensorflow as tf

import dien_tf
from benchmarks import timing
from dien_tf import layers, models
from dien_tf.config import PRESETS, Config, Execution
from dien_tf.core.batch import Batch
from dien_tf.core.cluster import Cluster
from dien_tf.data.input import schedule
from dien_tf.data.input.pieces import Pieces
from dien_tf.data.input.reader import Reader
from dien_tf.features import Feature, Schema, kind_named
from dien_tf.training.loop import Trainer
from dien_tf.training.step import Stepper

Options = dict[str, Any]
_TIMED_ROWS = 60_000


def _trainer(options: Options) -> Trainer:
    config, data = Config.from_options(options | {"epochs": 30}), dien_tf.prepare(**options)
    model = models.create(config.recipe, data, config.execution.kernel)
    return Trainer(model, data, Cluster(config.execution), Path(tempfile.gettempdir(), "unused"))


def training(options: Options, rows: int = _TIMED_ROWS) -> dict[str, Any]:
    """Rows a second, reading the shards included."""
    trainer = _trainer(options)
    batches, steps = iter(trainer.reader.batches()), max(1, rows // trainer.recipe.batch_size)
    return {"values": timing.rates(lambda: trainer.stepper.run(batches, 0, steps, 1e-3)[1])}


def input_alone(options: Options) -> dict[str, Any]:
    batches = iter(_trainer(options).reader.batches())

    @tf.function
    def drain() -> tf.Tensor:
        rows = 0
        for _ in tf.range(1000):
            rows += tf.size(next(batches).lengths)
        return rows

    return {"values": timing.rates(lambda: int(drain()))}


def evaluation(options: Options) -> dict[str, Any]:
    """Rows a second from shards to scores, on the training split because it is the largest."""
    scorer = _trainer(options).scorer
    return {"values": timing.rates(lambda: len(scorer.score("train")[1]))}


def test_auc(options: Options) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as out:
        return {"values": [dien_tf.run(**options, out=out).metrics["test"]["auc"]]}


def save_rows(options: Options, split: str, path: str) -> dict[str, Any]:
    """The first rows of a split, for the peers."""
    data = dien_tf.prepare(**options)
    longest = Config.from_options(options).recipe.max_history
    pairs = Pieces(rows=2)
    plan = schedule.Schedule(data.manifest.shards_of(split), pairs, _TIMED_ROWS, seed=0)
    batch = next(iter(Reader(data, plan, longest, negatives=True).batches()))
    np.savez(
        path,
        sizes=[kind.embedding_rows for kind in data.schema.group("item")],
        history=batch.steps["item/ids"],
        negatives=batch.steps["negative/ids"],
        start=batch.starts,
        length=batch.lengths,
        candidate=batch.rows["item/ids"],
        label=batch.rows["label"],
    )
    return {"values": [float(np.mean(batch.lengths))]}


def row_flops(rows: str) -> dict[str, Any]:
    """Of `paper`'s matrix products, forward and backward, when two rows share a history."""
    recipe, steps = Config.from_options({}).recipe, float(np.load(rows)["length"].mean())
    gates = 3 * recipe.units**2
    shared = gates * (2 * steps + steps - 1)  # two projections and the first recurrence
    widths = [2 * recipe.units, *recipe.head, 1]
    own = gates * (steps - 1) + recipe.units**2 + np.dot(widths[:-1], widths[1:])
    return {"values": [3 * 2 * (shared / 2 + own)]}


def layer(shape: list[int], kind: str) -> dict[str, Any]:
    """Forward and backward. `kind` is our kernel's name, or "keras" or "keras_xla" for its GRU."""
    arguments = [tf.random.normal(shape)]
    if kind.startswith("keras"):
        cell = keras.layers.GRU(shape[2])
    else:
        cell = layers.AUGRU(shape[2], kernel=kind)
        arguments.append(tf.random.uniform(shape[:2]))
    cell(*arguments)

    @tf.function(jit_compile=kind == "keras_xla")
    def step(*arguments: tf.Tensor) -> list[tf.Tensor]:
        with tf.GradientTape() as tape:
            tape.watch(arguments)
            loss = tf.reduce_sum(cell(*arguments, training=True))
        return tape.gradient(loss, [*arguments, *cell.trainable_weights])

    return {"values": timing.rates(lambda: len([step(*arguments) for _ in range(20)]) * shape[0])}


def every_model(options: Options) -> None:
    """Prints a line for each model, and for DIEN's other presets."""
    changes = [{"model": name} for name in models.MODELS]
    for change in changes + [{"preset": name} for name in PRESETS if name != "paper"]:
        trained, scored = (
            statistics.median(found["values"])
            for found in (training(options | change, 10_000), evaluation(options | change))
        )
        print(f"`{next(iter(change.values()))}`|training {trained:,.0f}, evaluation {scored:,.0f}")


def step_time(items: int) -> dict[str, Any]:
    """Milliseconds, on uniformly drawn ids: the worst case for the caches."""
    recipe, random = Config.from_options({}).recipe, np.random.default_rng(0)
    schema = Schema(
        kind_named("hashed")(Feature(name, options={"buckets": size - 1}), pd.DataFrame())
        for name, size in (("item", items), ("category", 1000))
    )
    stepper = Stepper(models.MODELS["dien"](recipe, schema), Cluster(Execution()), 128)
    ids = [random.integers(0, [items, 1000], (3000, rows, 2), np.int32) for rows in (448, 128, 448)]

    def batch(behaviours: tf.Tensor, candidates: tf.Tensor, negatives: tf.Tensor) -> Batch:
        return Batch(
            steps={"item/ids": behaviours, "negative/ids": negatives},
            rows={"item/ids": candidates, "label": tf.constant([1.0, 0.0] * 64)},
            history_lengths=tf.fill([64], 7),
            starts=tf.range(128) // 2 * 7,
            lengths=tf.fill([128], 7),
        )

    dataset = tf.data.Dataset.from_tensor_slices(tuple(ids)).map(batch)
    batches = iter(dataset)
    return {
        "values": [
            2 * taken for taken in timing.seconds(lambda: stepper.run(batches, 0, 500, 1e-3))
        ]
    }


def serving(run: str, kind: str) -> dict[str, Any]:
    """Requests a second, from lists of raw ids to an array of scores."""
    loaded = dien_tf.load(run)
    items = loaded.data.schema.items["item"].sample(550, random_state=0).tolist()
    if kind == "scorer":
        return {
            "values": timing.rates(
                lambda: len(loaded.scorer.score(items[:50], items[50:])) // 500, 500
            )
        }
    with tempfile.TemporaryDirectory() as out:
        model = tf.saved_model.load(dien_tf.export(run=run, out=out, kernel=kind))
    serve = model.signatures["serving_default"]

    def request() -> int:
        inputs = {
            "history_item": tf.constant([items[:50]]),
            "candidate_item": tf.constant([items[50:]]),
        }
        return len(serve(**inputs)["probability"].numpy())

    return {"values": timing.rates(request, 300)}


def save_requests(run: str, path: str, rows: int) -> dict[str, Any]:
    """A file for `predict`, in which every row has its own history of 7."""
    items = dien_tf.load(run).data.schema.items["item"]
    item, *history = (
        items.sample(rows, replace=True, random_state=n, ignore_index=True) for n in range(8)
    )
    pd.DataFrame({"item": item, "history": history[0].str.cat(history[1:], sep="|")}).to_csv(
        path, index=False
    )
    return {"values": [rows]}


if __name__ == "__main__":
    timing.serve(globals())
