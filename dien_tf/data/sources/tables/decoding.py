"""A text file, compressed or not and in any encoding, as blocks of text."""

import codecs
import io
from collections.abc import Iterator
from pathlib import Path

import pyarrow as pa

from dien_tf.data.sources.specs import Table
from dien_tf.errors import DienError

_BLOCK_BYTES = 4 << 20
_CODECS = {".gz": "gzip", ".zst": "zstd", ".bz2": "bz2"}


def text_blocks(path: Path, table: Table) -> Iterator[str]:
    """Every line ends in LF, whatever it ended in before. There is at least one block."""
    try:
        b"\n".decode(table.encoding, "ignore")
    except LookupError as error:
        raise DienError(
            f"encoding must be one of Python's, such as cp1252, not {table.encoding!r}"
        ) from error
    characters = codecs.getincrementaldecoder(table.encoding)()
    decoder = io.IncrementalNewlineDecoder(characters, translate=True)
    line = 1
    for block in _byte_blocks(path):
        try:
            text = decoder.decode(block, final=not block)
        except UnicodeError as error:
            line += block[: getattr(error, "start", 0)].count(b"\n")
            raise DienError(
                f"{path}, line {line}: the text is not {table.encoding}; give its encoding, as in "
                f"{table.advice('encoding', 'cp1252')} (Windows), or utf-16"
            ) from error
        yield text.removeprefix("\ufeff") if line == 1 else text
        line += text.count("\n")


def _byte_blocks(path: Path) -> Iterator[bytes]:
    """The last is empty. Arrow checks a compressed stream's end and its checksum."""
    with pa.input_stream(path, compression=_CODECS.get(path.suffix.lower())) as stream:
        try:
            while block := stream.read(_BLOCK_BYTES):
                yield block
        except OSError as error:
            raise DienError(f"{path} is cut short or damaged ({error}); copy it again") from error
    yield b""
