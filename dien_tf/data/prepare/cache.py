"""Finds a data set's shards, and prepares them first if the cache lacks them."""

import dataclasses
import hashlib
import json
import logging
import re
import tempfile
from pathlib import Path

import filelock

from dien_tf.config import Protocol, SourceOptions
from dien_tf.core import files, full_disk, stored
from dien_tf.data.prepare.pipeline import Pipeline
from dien_tf.data.prepare.purpose import Purpose
from dien_tf.data.sources import find_source
from dien_tf.data.sources.base import Source
from dien_tf.data.store import records, remote
from dien_tf.data.store.manifest import Prepared
from dien_tf.errors import InvalidOption

_log = logging.getLogger(__name__)


def prepare(options: SourceOptions, protocol: Protocol, purpose: Purpose) -> Prepared:
    if not remote.is_prepared(options.dataset):
        source = find_source(options, protocol.data_seed, purpose.as_version_1)
        return prepare_source(source, options, protocol, purpose)
    if purpose.earlier or protocol != Protocol():
        raise InvalidOption(
            f"{options.dataset} is already prepared; another protocol, init_from, refit and "
            "evaluate need the raw files"
        )
    return _checked(remote.open_prepared(options.dataset))


def prepare_source(
    source: Source, options: SourceOptions, protocol: Protocol, purpose: Purpose
) -> Prepared:
    pipeline = Pipeline(source, protocol, purpose, options.scheduler)
    identity = [
        *map(stored.code_digest, ("data", "features")),
        source.name,
        source.identity(),
        dataclasses.asdict(protocol),
        purpose.identity(),
    ]
    name = f"{slug(source.name)}-{hashlib.sha256(json.dumps(identity).encode()).hexdigest()[:16]}"
    if files.is_remote(options.cache_dir):
        data = _in_remote_cache(pipeline, f"{options.cache_dir}".rstrip("/") + f"/prepared/{name}")
    else:
        data = _in_local_cache(pipeline, files.local_cache(options.cache_dir) / "prepared" / name)
    counts = (data.manifest.users, data.manifest.items)
    if source.published_counts not in (None, counts):
        _log.warning(
            "%s has %d users and %d items, but the paper's has %d and %d: "
            "these are not the paper's files",
            *(source.name, *counts, *source.published_counts),
        )
    return _checked(data)


def slug(name: str) -> str:
    return re.sub(r"\W+", "-", name).strip("-")[:40]


def _in_local_cache(pipeline: Pipeline, folder: Path) -> Prepared:
    if not folder.exists():
        with full_disk.explained(folder.parent):
            _write_once(pipeline, folder)
    return Prepared(folder)


def _write_once(pipeline: Pipeline, folder: Path) -> None:
    """Another process may be preparing the same data."""
    folder.parent.mkdir(parents=True, exist_ok=True)
    with filelock.FileLock(folder.with_name(f".{folder.name}.lock")):
        if not folder.exists():
            with files.atomic(folder) as draft:
                pipeline.write(draft)


def _in_remote_cache(pipeline: Pipeline, address: str) -> Prepared:
    if not remote.is_prepared(address):
        files.cache_home().mkdir(parents=True, exist_ok=True)
        with (
            full_disk.explained(files.cache_home()),
            tempfile.TemporaryDirectory(dir=files.cache_home()) as scratch,
        ):
            pipeline.write(Path(scratch, "prepared"))
            remote.upload(Path(scratch, "prepared"), address)
    return remote.open_prepared(address)


def _checked(data: Prepared) -> Prepared:
    records.check_sizes(data)
    return data
