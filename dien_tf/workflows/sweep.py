"""Runs every model and seed of a table, on all the cores."""

import concurrent.futures
import dataclasses
import logging
import math
import os
import time
import warnings
from pathlib import Path
from typing import Any

import joblib
import tensorflow as tf

from dien_tf import models
from dien_tf.config import Config, Retraining, TableOptions
from dien_tf.core.runtime import using_tensorflow
from dien_tf.data.prepare.cache import slug
from dien_tf.data.prepare.purpose import Purpose
from dien_tf.data.store.manifest import Manifest
from dien_tf.errors import DienError, InvalidOption
from dien_tf.reporting import published
from dien_tf.reporting.tables import Table
from dien_tf.workflows import claims, experiment, run_folder, runs, sweep_worker

_log = logging.getLogger(__name__)


def table(config: Config, options: TableOptions) -> Table[runs.Run]:
    for name in options.models:
        models.find(name, config.execution.model_file)
    if config.retraining != Retraining():
        raise InvalidOption("a table trains every model afresh, without init_from or refit")
    data = experiment.prepare_for_training(
        config, Purpose(with_counters=config.recipe.needs_counted_data)
    )
    names = _model_names(options, data.manifest)
    seeds = range(config.recipe.seed, config.recipe.seed + options.seeds)

    # The table's folder belongs to what its runs share, so more models or seeds can be added.
    shared = dataclasses.replace(
        config, recipe=dataclasses.replace(config.recipe, model="dien", seed=0)
    )
    default = f"table-{slug(data.manifest.name)}-{config.shortcuts.preset}"
    digest = claims.digest(shared, data.manifest)[:6]
    folder = Path(config.execution.out or Path("runs", f"{default}-{digest}"))
    with claims.claimed(folder, claims.identity(shared, data.manifest)):
        jobs: list[dict[str, Any]] = [
            config.as_options()
            | {"model": name, "seed": seed, "out": folder / f"{name}-seed{seed}"}
            for seed in seeds
            for name in names
        ]
        unfinished = []
        for job in jobs:
            if (job["out"] / run_folder.RESULTS).exists():
                claims.check_same(
                    job["out"], claims.identity(Config.from_options(job), data.manifest)
                )
            else:
                unfinished.append(job)
        _run_all(unfinished, options.jobs)
        finished: dict[str, list[runs.Run]] = {name: [] for name in names}
        for job in jobs:
            finished[job["model"]].append(runs.Run(job["out"], config.execution.model_file))
        result = Table(folder, finished)
        result.write()
    return result


def _model_names(options: TableOptions, manifest: Manifest) -> list[str]:
    if options.models:
        return list(dict.fromkeys(options.models))
    in_paper = published.models_for(manifest.protocol["split"])
    return [name for name in models.MODELS if name in in_paper]


def _run_all(jobs: list[dict[str, Any]], at_once: int | None) -> None:
    if not jobs:
        return
    cores = joblib.cpu_count()
    if at_once is None:
        at_once = 1 if tf.config.get_visible_devices("GPU") else cores
    at_once = min(len(jobs), at_once)
    threads = cores // at_once if at_once > 1 else 0
    _log.info("%d runs to do, %d at a time", len(jobs), at_once)
    started = time.monotonic()
    # joblib warns when it replaces a process whose memory has grown. With TensorFlow that happens
    # after most runs, and loses nothing.
    warnings.filterwarnings("ignore", "A worker stopped while some jobs were given")
    # joblib keeps its processes for later calls, and they would not follow a change of directory.
    tasks = (joblib.delayed(_run)(job, Path.cwd(), threads) for job in jobs)
    try:
        results = joblib.Parallel(
            at_once,
            return_as="generator_unordered",
            batch_size=1,
            initializer=sweep_worker.start,
            initargs=(os.getpid(),),
        )(tasks)
        for done, line in enumerate(results, 1):
            rounds = math.ceil(done / at_once)
            rounds_left = math.ceil((len(jobs) - done) / at_once)
            minutes = (time.monotonic() - started) / rounds * rounds_left / 60
            _log.info("%d/%d %s; about %.1f min left", done, len(jobs), line, minutes)
    except concurrent.futures.BrokenExecutor as error:
        raise DienError(
            "a run was killed, perhaps for memory; try again with fewer --jobs"
        ) from error


def _run(job: dict[str, Any], directory: Path, threads: int) -> str:
    """Trains one model, and returns a line for the log. With 0 `threads`, TensorFlow chooses."""
    os.chdir(directory)
    if threads:
        os.environ["TF_NUM_INTRAOP_THREADS"] = str(threads)
    with using_tensorflow():
        run = experiment.run(Config.from_options(job))
    return f"{job['model']}, seed {job['seed']}: validation AUC {run.results.validation.auc:.4f}"
