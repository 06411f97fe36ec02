"""Reads large line-oriented files in blocks, so that an error can name its line."""

import codecs
import contextlib
import functools
import io
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.json
from isal import igzip, isal_zlib

from dien_tf.core.progress import progress_bar
from dien_tf.errors import DienError

MAX_LINE_BYTES = 16 << 20
_BLOCK_BYTES = 16 << 20
_GZIP_ERRORS: tuple[Any, ...] = (EOFError, igzip.BadGzipFile, isal_zlib.error)


def line_error(path: Path, line: int, cause: object) -> DienError:
    return DienError(f"{path}, line {line}: {cause}")


def blocks(path: Path) -> Iterator[tuple[int, bytes]]:
    """Yields (number of the first line, whole lines) from a plain or gzipped file."""
    number = 1
    with path.open("rb") as raw, progress_bar(path.name, path.stat().st_size, "B") as bar:
        file = igzip.IGzipFile(fileobj=raw) if path.suffix == ".gz" else raw
        try:
            while block := file.read(_BLOCK_BYTES):
                block += file.readline(MAX_LINE_BYTES)
                unfinished_bytes = len(block) - block.rfind(b"\n")
                if unfinished_bytes > MAX_LINE_BYTES:
                    cause = f"the line is over the limit of {MAX_LINE_BYTES >> 20} MiB"
                    raise line_error(path, number + block.count(b"\n"), cause)
                yield number, block.removeprefix(codecs.BOM_UTF8)
                number += block.count(b"\n")
                bar.update(raw.tell() - bar.n)
        except _GZIP_ERRORS as error:
            cause = f"the gzip data is cut short or damaged ({error}); fetch the file again"
            raise line_error(path, _readable_lines(path) + 1, cause) from error


def _readable_lines(path: Path) -> int:
    count = 0
    with igzip.open(path) as file, contextlib.suppress(*_GZIP_ERRORS):
        while block := file.read1(io.DEFAULT_BUFFER_SIZE):
            count += block.count(b"\n")
    return count


def fault_in_records(path: Path) -> str | None:
    """Why a file is not whole gzip data that starts with a `{...}` record. None if it is."""
    try:
        with igzip.open(path) as file:
            start = file.read(_BLOCK_BYTES).removeprefix(codecs.BOM_UTF8).lstrip()
            if not start.startswith(b"{"):
                return "it holds no records"
            while file.read(_BLOCK_BYTES):  # the checksum is at the end
                pass
    except _GZIP_ERRORS:
        return "it is not whole gzip data, and may be an error page"
    return None


def lines(path: Path) -> Iterator[tuple[int, bytes]]:
    """Yields (number, line) for each line that is not blank."""
    for first, block in blocks(path):
        yield from numbered_lines(first, block)


def numbered_lines(first: int, block: bytes) -> Iterator[tuple[int, bytes]]:
    for number, line in enumerate(block.split(b"\n"), first):
        if line.strip():
            yield number, line.removesuffix(b"\r")


def json_tables(path: Path, schema: pa.Schema, optional: Sequence[str] = ()) -> Iterator[pa.Table]:
    """Yields the schema's keys from JSON Lines. Every line must have those not optional."""
    parse = functools.partial(_parse_json, schema=schema, optional=optional)
    yield schema.empty_table()
    for first, block in blocks(path):
        try:
            yield parse(block)
        except ValueError as error:
            raise _first_bad_line(path, list(numbered_lines(first, block)), parse) from error


def _parse_json(block: bytes, schema: pa.Schema, optional: Sequence[str]) -> pa.Table:
    table = pyarrow.json.read_json(
        io.BytesIO(block),
        pyarrow.json.ReadOptions(block_size=len(block) + 1, use_threads=False),
        pyarrow.json.ParseOptions(explicit_schema=schema, unexpected_field_behavior="ignore"),
    )
    for name in schema.names:
        if table[name].null_count and name not in optional:
            raise ValueError(f"{name} is missing")
    table.validate(full=True)
    return table


def _first_bad_line(
    path: Path, numbered: list[tuple[int, bytes]], parse: Callable[[bytes], object]
) -> DienError:
    """Finds the line that `parse` refuses by halving, which parses little in all."""

    def fault(part: list[tuple[int, bytes]]) -> str | None:
        try:
            parse(b"\n".join(line for _, line in part))
        except ValueError as error:
            return str(error).removesuffix(" in row 0")
        return None

    while len(numbered) > 1:
        half = len(numbered) // 2
        numbered = numbered[:half] if fault(numbered[:half]) else numbered[half:]
    return line_error(path, numbered[0][0], fault(numbered))
