"""Finds a publisher's files, and fetches those that are missing."""

import contextlib
import http.client
import logging
import os
import urllib.error
import urllib.request
from collections.abc import Mapping
from pathlib import Path

import filelock

from dien_tf.config import SourceOptions
from dien_tf.core import files
from dien_tf.core.progress import progress_bar
from dien_tf.data.sources import lines
from dien_tf.errors import DienError

_TIMEOUT_SECONDS = 30
_log = logging.getLogger(__name__)


def raw_folders(options: SourceOptions, collection: str) -> list[Path]:
    """Where to look, the user's own folder first."""
    cached = files.local_cache(options.cache_dir) / "raw" / collection
    return [Path(options.data_dir), cached] if options.data_dir else [cached]


def find(name: str, folders: list[Path]) -> Path | None:
    """The first file of this name. It may lack ".gz": some browsers unpack what they save."""
    for folder in folders:
        for path in (folder / name, folder / name.removesuffix(".gz")):
            if path.is_file():
                return path
    return None


def fetch(base: str, relative_addresses: list[str], folders: list[Path]) -> list[Path]:
    """Returns each file's path. Downloads go to the cache, since `data_dir` may be read-only."""
    base = os.environ.get("DIEN_MIRROR", base).rstrip("/")
    addresses = {Path(relative).name: f"{base}/{relative}" for relative in relative_addresses}
    *users_folders, cache = folders
    # A damaged file is removed only from our cache, never from a folder that the user named.
    if cache.resolve() not in map(Path.resolve, users_folders):
        for name in addresses:
            if find(name, folders) == cache / name:
                _discard_if_damaged(cache / name)
    try:
        return [
            find(name, folders) or _download(address, cache / name)
            for name, address in addresses.items()
        ]
    except (OSError, http.client.HTTPException) as error:
        raise _by_hand(addresses, folders, getattr(error, "reason", error)) from error


def _by_hand(addresses: Mapping[str, str], folders: list[Path], cause: object) -> DienError:
    missing = [f"{name} from {url}" for name, url in addresses.items() if not find(name, folders)]
    return DienError(
        f"missing files could not be downloaded ({cause}); "
        f"run again to resume, or put {' and '.join(missing)} in {folders[0]}"
    )


def _beside(path: Path, suffix: str) -> Path:
    return path.with_name(path.name + suffix)


def _discard_if_damaged(path: Path) -> None:
    """Checks a file that came into the cache in some other way than through `_download`."""
    if _is_checked(path):
        return
    # A cache that cannot be written may still hold all that a run needs.
    with contextlib.suppress(OSError), filelock.FileLock(_beside(path, ".lock")):
        if fault := lines.fault_in_records(path):
            path.unlink()
            _log.warning("Removed %s from the cache: %s", path, fault)
        else:
            _mark_checked(path)


def _stamp(path: Path) -> str:
    status = path.stat()
    return f"{status.st_size} {status.st_mtime_ns}"


def _mark_checked(path: Path) -> None:
    """The check reads gigabytes, so it is made once for each version of a file."""
    _beside(path, ".checked").write_text(_stamp(path))


def _is_checked(path: Path) -> bool:
    mark = _beside(path, ".checked")
    return mark.exists() and mark.read_text() == _stamp(path)


def _download(address: str, path: Path) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = _beside(path, ".partial")
    # The server's name for the version that `partial` is the start of.
    version = _beside(path, ".version")
    with filelock.FileLock(_beside(path, ".lock")):
        if path.exists():
            return path
        with _request(address, partial, version) as response:
            _receive(response, partial, version, path.name)
        fault = lines.fault_in_records(partial)
        version.unlink()
        if fault:
            partial.unlink()
            raise ConnectionError(f"what {address} sent was not kept: {fault}")
        partial.replace(path)
        _mark_checked(path)
    return path


def _receive(response: http.client.HTTPResponse, partial: Path, version: Path, name: str) -> None:
    """Writes the response to `partial`, after what is there if the server agreed to resume."""
    resumed = response.status == http.HTTPStatus.PARTIAL_CONTENT
    with partial.open("ab" if resumed else "wb") as file:
        version.write_text(response.headers["ETag"] or response.headers["Last-Modified"] or "")
        size = file.tell() + response.length if response.length else None
        with progress_bar(name, size, "B", initial=file.tell()) as bar:
            while block := response.read1(1 << 20):
                file.write(block)
                bar.update(len(block))
        if size and file.tell() < size:
            raise ConnectionError(f"the connection closed at byte {file.tell()} of {size}")


def _request(address: str, partial: Path, version: Path) -> http.client.HTTPResponse:
    request = urllib.request.Request(address)
    if partial.exists() and version.exists() and version.read_text():
        # Asking again for the last byte keeps the range valid when nothing else is left.
        os.truncate(partial, max(0, partial.stat().st_size - 1))
        request.add_header("Range", f"bytes={partial.stat().st_size}-")
        request.add_header("If-Range", version.read_text())
    return urllib.request.urlopen(request, timeout=_TIMEOUT_SECONDS)
