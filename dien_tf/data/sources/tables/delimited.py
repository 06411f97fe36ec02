"""CSV and its relatives. DuckDB reads the rows, and every line of the file is accounted for."""

import contextlib
import csv
import glob
import itertools
import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import duckdb

from dien_tf.core.sql import literal
from dien_tf.data.sources.base import Dropped
from dien_tf.data.sources.specs import Table
from dien_tf.data.sources.tables import decoding
from dien_tf.errors import DienError

MAX_LINE_BYTES = 2_000_000
EMPTY_ROW, ABOVE_HEADER = "an empty row", "a line above the header"
_DELIMITERS = (",", "\t", ";", "|", "\x01")
_DELIMITER_NAMES = {"tab": "\t", "\\t": "\t", "space": " "}
_TOP_LINES = 20
_ONLY_SPACES = re.compile(r"(?<=\n) +(?=\n)")


class _Header(NamedTuple):
    delimiter: str
    names: list[str]
    lines_above: int
    lines: int  # before the first row


class DelimitedFile:
    """Copies the rows to `copy` as plain UTF-8. `is_known` says whether a name is a column's."""

    def __init__(
        self, path: Path, table: Table, copy: Path, is_known: Callable[[str], bool]
    ) -> None:
        self.path, self.table, self._copy = path, table, copy
        blocks = decoding.text_blocks(path, table)
        first = next(blocks)
        self._header = self._find_header(first.split("\n", _TOP_LINES)[:_TOP_LINES], is_known)
        self.names = self._header.names
        rest = first.split("\n", self._header.lines)[self._header.lines :]
        self._lines, self._has_quotes, last = 0, False, "\n"
        with copy.open("w", encoding="utf-8", newline="") as file:
            for block in filter(None, itertools.chain(rest, blocks)):
                file.write(_ONLY_SPACES.sub("", block) if " \n" in block else block)
                self._lines += block.count("\n")
                self._has_quotes = self._has_quotes or (table.quotes != "text" and '"' in block)
                last = block[-1]
        if last != "\n":
            self._lines += 1

    def rows(self, db: duckdb.DuckDBPyConnection) -> duckdb.DuckDBPyRelation:
        quote = "" if self.table.quotes == "text" else '"'
        options = {
            "columns": {f"cell{index}": "VARCHAR" for index in range(len(self.names))},
            "delim": self._header.delimiter,
            "quote": quote,
            "escape": "\\" if self.table.quotes == "backslash" else quote,
            "comment": "",
            "header": False,
            "auto_detect": False,
            "hive_partitioning": False,
            "max_line_size": MAX_LINE_BYTES,
        }
        listed = ", ".join(f"{name} = {literal(value)}" for name, value in options.items())
        return db.sql(f"FROM read_csv({literal(glob.escape(str(self._copy)))}, {listed})")

    def other_lines(self, rows_read: int) -> Dropped:
        """The lines that did not become rows, by reason. It raises if any were swallowed."""
        empty = self._lines - rows_read
        if empty and self._has_quotes:  # they may be inside quoted cells instead
            rows, empty = self.check_lines()
            if rows != rows_read:
                raise DienError(f"{self.path}: its quotes are ambiguous; {self._quotes_as_text}")
        counts = {ABOVE_HEADER: self._header.lines_above, EMPTY_ROW: empty}
        return {reason: count for reason, count in counts.items() if count}

    def check_lines(self) -> tuple[int, int]:
        """Raises at the first faulty line, or counts the rows and the empty lines. It is slow."""
        rows = empty = lines = 0
        with self._copy.open(encoding="utf-8", newline="\n") as file, _long_cells():
            reader = self._reader(self._short_lines(file), self._header.delimiter, strict=True)
            try:
                for cells in reader:
                    if cells:
                        self._check_row(cells, lines + 1)
                        rows += 1
                    else:
                        empty += 1
                    lines = reader.line_num
            except csv.Error as error:
                cause = f"a quote is not closed at its cell's end; {self._quotes_as_text}"
                raise self._fault(lines + 1, cause) from error
        return rows, empty

    def _short_lines(self, lines: Iterable[str]) -> Iterator[str]:
        for number, line in enumerate(lines, 1):
            if len(line) > MAX_LINE_BYTES:
                raise self._fault(number, f"it is over the limit of {MAX_LINE_BYTES} bytes")
            yield line

    def _check_row(self, cells: list[str], line: int) -> None:
        width = len(self.names)
        for cell in (cell for cell in cells if "\n" in cell):
            # Between two stray quotes lie whole rows, with all their delimiters.
            more_lines = len([text for text in cell.split("\n")[1:] if text])
            delimiters = cell.count(_one_character(self._header.delimiter))
            if self.table.quotes != "trust" and delimiters >= max(1, more_lines) * (width - 1):
                raise self._fault(
                    line,
                    f"a quoted cell runs over what look like other rows; {self._quotes_as_text}, "
                    f"and if it is one cell, {self.table.advice('quotes', 'trust')}",
                )
        if len(cells) < width or any(cells[width:]):
            advice = f"; {self._quotes_as_text}" if "\n" in "".join(cells) else ""
            raise self._fault(line, f"it has {len(cells)} cell(s), not {width}{advice}")

    def _fault(self, line: int, cause: str) -> DienError:
        return DienError(f"{self.path}, line {self._header.lines + line}: {cause}")

    @property
    def _quotes_as_text(self) -> str:
        advice = self.table.advice
        return (
            f"if quotes are plain text here, give {advice('quotes', 'text')}, or if they are "
            f"escaped as Spark does, {advice('quotes', 'backslash')}"
        )

    def _reader(self, lines: Iterable[str], delimiter: str, strict: bool) -> Any:
        single = _one_character(delimiter)
        return csv.reader(
            (line.replace(delimiter, single) for line in lines),
            delimiter=single,
            quoting=csv.QUOTE_NONE if self.table.quotes == "text" else csv.QUOTE_MINIMAL,
            escapechar="\\" if self.table.quotes == "backslash" else None,
            skipinitialspace=delimiter != " ",
            strict=strict,
        )

    def _find_header(self, top: list[str], is_known: Callable[[str], bool]) -> _Header:
        """The first line that names columns we know. A spreadsheet may put a title above it."""
        given, options = self.table.delimiter, []
        top = [f"{line[: MAX_LINE_BYTES // _TOP_LINES]}\n" for line in top]
        with _long_cells():
            for delimiter in [_DELIMITER_NAMES.get(given, given)] if given else _DELIMITERS:
                reader, above = self._reader(top, delimiter, strict=False), 0
                for cells in reader:
                    if len(list(filter(None, cells))) > 1:
                        options.append(_Header(delimiter, cells, above, reader.line_num))
                    above = reader.line_num
        options.sort(key=lambda option: (option.lines_above, -len(option.names)))

        if names := self.table.header:
            if fitting := [option for option in options if len(option.names) == len(names)]:
                return _Header(fitting[0].delimiter, names, lines_above=0, lines=0)
            raise self._no_delimiter(top, f"{len(names)} cells, as the header given has")
        if not options:
            raise self._no_delimiter(top, "two or more columns")
        best = max(options, key=lambda option: len(list(filter(is_known, option.names))))
        header = best if len(list(filter(is_known, best.names))) > 1 else options[0]
        # R writes no name for its first column, which numbers the rows.
        is_numbered = (
            row.lines_above == header.lines
            and row.names[0] == "1"
            and len(row.names) == len(header.names) + 1
            and row.names[-1]
            for row in options
        )
        return header._replace(names=["", *header.names]) if any(is_numbered) else header

    def _no_delimiter(self, top: list[str], wanted: str) -> DienError:
        first = top[0].strip()
        if "\0" in first:
            advice = f"give its encoding, as in {self.table.advice('encoding', 'utf-16-le')}"
        else:
            guess = "::" if "::" in first else "space"
            advice = (
                f"give what is between its cells, as in {self.table.advice('delimiter', guess)}"
            )
        return DienError(f"{self.path}: {first[:60]!r} does not divide into {wanted}; {advice}")


def _one_character(delimiter: str) -> str:
    """Python's reader takes no longer delimiter, so one that text never holds stands in."""
    return delimiter if len(delimiter) == 1 else "\x1f"


@contextlib.contextmanager
def _long_cells() -> Iterator[None]:
    usual = csv.field_size_limit(MAX_LINE_BYTES)
    try:
        yield
    finally:
        csv.field_size_limit(usual)
