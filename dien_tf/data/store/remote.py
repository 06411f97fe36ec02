"""Prepared data in object storage, through `tf.io.gfile`."""

import hashlib
import importlib
import os
from pathlib import Path

import filelock
import tensorflow as tf

from dien_tf.core import files
from dien_tf.core.files import is_remote
from dien_tf.data.store.manifest import MANIFEST, Manifest, Prepared
from dien_tf.errors import DienError


def is_prepared(address: str) -> bool:
    if is_remote(address):
        _register(address.partition("://")[0])
    return bool(tf.io.gfile.exists(os.path.join(address, MANIFEST)))


def _register(scheme: str) -> None:
    if scheme == "s3" and scheme not in tf.io.gfile.get_registered_schemes():
        try:
            importlib.import_module("tensorflow_io")
        except ImportError as error:
            raise DienError(_needs_extra(scheme)) from error
    if scheme not in tf.io.gfile.get_registered_schemes():
        raise DienError(_needs_extra(scheme))


def _needs_extra(scheme: str) -> str:
    return f"this TensorFlow cannot open {scheme}:// paths; for s3://, pip install '.[io]'"


def upload(folder: Path, address: str) -> None:
    """The manifest goes last: a folder that has one is whole."""
    tf.io.gfile.makedirs(address)
    for path in sorted(folder.iterdir(), key=lambda path: path.name == MANIFEST):
        tf.io.gfile.copy(str(path), os.path.join(address, path.name), overwrite=True)


def open_prepared(address: str) -> Prepared:
    """Remote shards stay where they are, and the small files beside them are copied here."""
    if not is_remote(address):
        return Prepared(Path(address))
    with tf.io.gfile.GFile(os.path.join(address, MANIFEST), "rb") as file:
        key = hashlib.sha256(file.read()).hexdigest()[:16]
    folder = files.cache_home() / "remote" / key
    folder.parent.mkdir(parents=True, exist_ok=True)
    with filelock.FileLock(folder.with_suffix(".lock")):
        if not folder.exists():
            with files.atomic(folder) as draft:
                draft.mkdir()
                tf.io.gfile.copy(os.path.join(address, MANIFEST), str(draft / MANIFEST))
                for name in Manifest.read(draft).described_in:
                    tf.io.gfile.copy(os.path.join(address, name), str(draft / name))
                Prepared(draft)  # checks the copies before they are kept
    return Prepared(folder, address)
