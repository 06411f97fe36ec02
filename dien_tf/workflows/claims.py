"""Which run a folder belongs to, so that a run resumes in its own and never overwrites another."""

import contextlib
import dataclasses
import hashlib
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import filelock

from dien_tf import models
from dien_tf.config import Config, Protocol, Recipe
from dien_tf.core import stored
from dien_tf.data.prepare.cache import slug
from dien_tf.data.store.manifest import Manifest
from dien_tf.errors import DienError
from dien_tf.features import Feature
from dien_tf.workflows.run_folder import (
    FORMAT_VERSION,
    IDENTITY,
    RESULTS,
    WEIGHTS,
    write_json,
)
from dien_tf.workflows.runs import Run


def identity(config: Config, manifest: Manifest) -> dict[str, Any]:
    """What makes two runs the same run, as it reads back from JSON."""
    content = {
        "data": manifest.fingerprint,
        "fields": list(map(_identity_of, manifest.features)),
        **manifest.protocol,
        **dataclasses.asdict(config.recipe),
    }
    if manifest.counting and config.recipe.counters:
        # Counters also hold events that are no rows, and that the fingerprint leaves out.
        content["what is counted"] = [list(manifest.counting.columns), manifest.events]
    if config.recipe.model not in models.MODELS and config.execution.model_file:
        content["model_file"] = stored.checksum(Path(config.execution.model_file))
    if config.retraining.init_from:
        content["init_from"] = stored.checksum(Path(config.retraining.init_from, WEIGHTS))
    if config.retraining.refit:
        content["refit"] = True
    return dict(json.loads(json.dumps(content)))


def _identity_of(feature: Feature) -> list[object]:
    return [feature.name, feature.group, feature.kind, feature.options]


def digest(config: Config, manifest: Manifest) -> str:
    """A hash of the identity and the code, so that an edit leads to a new default folder."""
    content = [identity(config, manifest), stored.code_digest()]
    return hashlib.sha256(repr(content).encode()).hexdigest()


def default_folder(config: Config, manifest: Manifest) -> Path:
    recipe = config.recipe
    name = f"{slug(manifest.name)}-{recipe.model}-{config.shortcuts.preset}-seed{recipe.seed}"
    return Path("runs", f"{name}-{digest(config, manifest)[:6]}")


@contextlib.contextmanager
def claimed(folder: Path, wanted: dict[str, Any]) -> Iterator[None]:
    """Holds a folder that is new, or that belongs to this same run, against other processes."""
    folder.mkdir(parents=True, exist_ok=True)
    if not (folder / IDENTITY).exists() and any(folder.glob("[!.]*")):
        raise DienError(f"{folder} holds other files; choose another --out")
    with contextlib.ExitStack() as stack:
        try:
            stack.enter_context(filelock.FileLock(folder / ".lock", blocking=False))
        except filelock.Timeout as error:
            raise DienError(f"another run is using {folder}") from error
        if (folder / IDENTITY).exists():
            check_same(folder, wanted)
        else:
            write_json(folder / IDENTITY, wanted)
        yield


def check_same(folder: Path, wanted: dict[str, Any]) -> None:
    """Refuses a folder of another run, and one whose results other code produced."""
    version, recorded = stored.read_versioned(folder / IDENTITY, FORMAT_VERSION)
    # An option that an earlier release lacked had its default value.
    defaults = json.loads(json.dumps(dataclasses.asdict(Recipe()) | dataclasses.asdict(Protocol())))
    found = defaults | recorded
    if version == 1:
        found["min_count"] = 1
        found["fields"] = [_identity_of(Feature.of_version_1(*each)) for each in found["fields"]]
    if differing := [name for name in wanted | found if found.get(name) != wanted.get(name)]:
        name = differing[0]
        what = "the data's fingerprint" if name == "data" else name
        raise DienError(
            f"{folder} holds a different run ({what} is {found.get(name)}, "
            f"not {wanted.get(name)}); choose another --out"
        )
    if not (folder / RESULTS).exists():
        return
    if Run(folder).results.versions.get("code") != stored.code_digest():
        raise DienError(
            f"{folder} was finished by other code, so its results may not be this code's; "
            "choose another --out to train again, or open it with dien_tf.load"
        )
