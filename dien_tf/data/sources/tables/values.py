"""Reads labels, and checks that joined histories were divided at the right character."""

import re
from collections.abc import Container, Iterable

from dien_tf.core.sql import literal
from dien_tf.data.sources.specs import Table
from dien_tf.errors import DienError
from dien_tf.features.cells import MISSING_WORDS

CLICK_WORDS = ("true", "t", "yes", "y", "click", "clicked")
NON_CLICK_WORDS = ("false", "f", "no", "n", "impression", "view", "shown")
OTHER_SEPARATORS = r"[ ,;^\t\x02]"


def label(text: str, table: Table) -> str:
    """1, 0, or -1 for a non-click that is written so. Any other number stays as it is, and text
    that is no word for a click or a non-click is null."""
    if table.click_values == ["*"]:
        return f"coalesce(lower({text}) NOT IN {literal(MISSING_WORDS)}, false)::DOUBLE"
    if table.click_values:
        clicks = literal([value.lower() for value in table.click_values])
        return f"coalesce(lower({text}) IN {clicks}, false)::DOUBLE"
    number = f"""coalesce(nullif(try_cast({text} AS DOUBLE), 'nan'::DOUBLE), CASE
        WHEN lower({text}) IN {literal(CLICK_WORDS)} THEN 1
        WHEN lower({text}) IN {literal(NON_CLICK_WORDS)} THEN 0 END)"""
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
