"""What every stored folder has: a format version, checksums, and a digest of its code."""

import functools
import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from dien_tf.errors import DienError

_PACKAGE = Path(__file__).parents[1]
_CODE_SUFFIXES = (".py", ".toml", ".cc", ".h", ".inc", ".cu", ".cuh")


def read_versioned(path: Path, newest: int) -> tuple[int, dict[str, Any]]:
    """A JSON file's format version and its other content. Every version up to `newest` is read."""
    try:
        content = json.loads(path.read_bytes())
        version = content.pop("format_version")
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise damaged(path, error) from error
    if version not in range(1, newest + 1):
        raise DienError(
            f"{path} has format version {version}, and this release reads up to {newest}"
        )
    return version, content


def damaged(path: Path, cause: object) -> DienError:
    return DienError(f"{path} is damaged ({cause}); copy it again, or make it anew")


def checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:16]


def verified(folder: Path, name: str, expected: Mapping[str, str]) -> Path:
    """The path of a file that is as it was written. Format version 1 recorded no checksums."""
    path = folder / name
    if not path.is_file():
        raise damaged(folder, f"{name} is missing")
    if name in expected and checksum(path) != expected[name]:
        raise damaged(path, "its checksum is not the one recorded")
    return path


@functools.cache
def code_digest(subpackage: str = "") -> str:
    """Changes with any edit to the source, so that what older code made is not taken for new."""
    folders = [_PACKAGE / subpackage]
    if not subpackage and (_PACKAGE.parent / "ops" / "scan.h").exists():
        folders.append(_PACKAGE.parent / "ops")  # an installed package holds the ops' source
    digest = hashlib.sha256()
    for folder in folders:
        for path in sorted(folder.rglob("*")):
            if path.suffix in _CODE_SUFFIXES and path.is_file():
                digest.update(path.read_bytes())
    return digest.hexdigest()[:16]
