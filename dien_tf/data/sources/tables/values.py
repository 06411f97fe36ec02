"""SQL that turns a cell's text into an id, a number, a label or a list."""

import re
from collections.abc import Container, Iterable

from dien_tf.core.database import literal
from dien_tf.data.sources.specs import Table
from dien_tf.errors import DienError

CLICK_WORDS = ("true", "t", "yes", "y", "click", "clicked")
NON_CLICK_WORDS = ("false", "f", "no", "n", "impression", "view", "shown")
MISSING_WORDS = ("null", "nan", "na", "n/a", "#n/a", "<na>", "none", "\\n")
OTHER_SEPARATORS = r"[ ,;^\t]"
# 1.23457E+18 from a spreadsheet, or a float with more digits than it can hold.
_ROUNDED = r"-?\d(\.\d+[eE]\+?|[eE]\+)\d+|-?\d{16,}\.0"
_LIST = r"""(?s)\[(.*(,|['"\d]\s+['"\d]).*|[\d.]+|'.*'|".*")\]"""


def identifier(text: str, name: str) -> str:
    """An id is its text, except that 7.0 is 7, True is true, and accents have one encoding."""
    rounded = f"the {name} ids have lost digits, as in "
    return f"""CASE
        WHEN contains({text}, '.') OR contains({text}, '+') OR starts_with({text}, '[') THEN CASE
            WHEN regexp_full_match({text}, {literal(_ROUNDED)})
                THEN error({literal(rounded)} || {text} || '; export them again as text')
            WHEN regexp_full_match({text}, {literal(_LIST)})
                THEN error({literal(_list_message(name))} || left({text}, 40))
            ELSE regexp_replace(nfc_normalize({text}), '^(-?\\d+)\\.0*$', '\\1') END
        WHEN {text} IN ('True', 'TRUE', 'False', 'FALSE') THEN lower({text})
        ELSE nfc_normalize({text}) END"""


def _list_message(name: str) -> str:
    if name == "item":
        return "for a page of items in each row, give --columns=items=NAME; item takes one id, not "
    return f"{name} takes one value in each row, so choose one or leave the column out; it holds "


def number(text: str, name: str) -> str:
    message = f"{name} must be a number such as 1234.5, not "
    return f"""CASE WHEN isfinite(try_cast({text} AS FLOAT)) THEN try_cast({text} AS FLOAT)
        WHEN {text} IS NULL OR lower({text}) IN {literal(list(MISSING_WORDS))} THEN NULL
        ELSE error({literal(message)} || left({text}, 40)) END"""


def label_number(text: str) -> str:
    """Null for text that is neither a number nor a word for a click or a non-click."""
    return f"""coalesce(nullif(try_cast({text} AS DOUBLE), 'nan'::DOUBLE), CASE
        WHEN lower({text}) IN {literal(list(CLICK_WORDS))} THEN 1
        WHEN lower({text}) IN {literal(list(NON_CLICK_WORDS))} THEN 0 END)"""


def label(number: str, table: Table) -> str:
    """1, 0, or -1 for a non-click that is written so. Any other number stays as it is."""
    if table.label_threshold is None:
        return number
    return f"({number} >= {literal(table.label_threshold)})::DOUBLE"


def check_labels(found: Iterable[float], table: Table, where: object) -> None:
    labels = sorted(found)
    if set(labels) <= {0, 1} or set(labels) <= {-1, 1}:
        return
    shown = ", ".join(f"{label:g}" for label in labels[:12])
    least_click = "1" if labels[0] <= 0 else f"{labels[len(labels) * 2 // 3]:g}"
    raise DienError(
        f"{where}: the labels are {shown}, not only 0 and 1; give the least value that is a "
        f"click, as in {table.advice('label_threshold', least_click)}, or if this is no label, "
        f"{table.column_advice('label', '')}"
    )


def entries(text: str, separator: str) -> str:
    """A list's entries, from JSON, from Python's or NumPy's printing, or from joined text."""
    inner = f"regexp_replace({text}[2:-2], 'np\\.\\w+\\(([^)]*)\\)', '\\1', 'g')"
    words = literal(r"""'[^']*'|"[^"]*"|\S+""")
    printed = f"""CASE
        WHEN regexp_matches({inner}, '(^|\\s)\\.\\.\\.[\\s,]')
            THEN error('a list was cut short when it was printed: ' || left({text}, 40))
        WHEN contains({text}, ',') THEN ('[' || rtrim({inner}, ',') || ']')::VARCHAR[]
        ELSE [trim(word, '''"') FOR word IN regexp_extract_all({inner}, {words})] END"""
    found = f"""CASE
        WHEN {text} IS NULL THEN []::VARCHAR[]
        WHEN NOT (starts_with({text}, '[') OR starts_with({text}, '('))
            THEN string_split({text}, {literal(separator)})
        WHEN json_valid({text}) THEN {text} ->> '$[*]'
        WHEN regexp_full_match({text}, '\\[[^\\[\\]]*\\]|\\((|[^|]*,[^|]*)\\)')
            THEN [if(word IN ('nan', 'None'), NULL, word) FOR word IN {printed}]
        ELSE string_split({text}, {literal(separator)}) END"""
    return f"[if(piece = 'NaN', NULL, nullif(trim(piece), '')) FOR piece IN {found}]"


def check_separator(
    suspects: Iterable[str], items: Container[str], table: Table, where: object
) -> None:
    """`suspects` are history entries that hold OTHER_SEPARATORS. They may be several ids."""
    for entry in suspects:
        first, separator, _ = re.split(f"({OTHER_SEPARATORS})", entry, maxsplit=1)
        if entry not in items and first in items:
            raise DienError(
                f"{where}: the history {entry[:40]!r} seems to be several ids; give "
                f"{table.advice('separator', separator)}, or if it is one, "
                f"{table.advice('separator', '|')}"
            )
