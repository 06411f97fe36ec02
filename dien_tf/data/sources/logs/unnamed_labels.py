"""Notices a label that goes by a name we do not know. Unread, it would make every row a click."""

import collections
import re
from collections.abc import Iterable

from dien_tf.data.sources.tables import names, values
from dien_tf.data.sources.tables.table_file import TableFile
from dien_tf.errors import DienError

_LABEL_VALUES = {"0", "1", "-1", *values.CLICK_WORDS, *values.NON_CLICK_WORDS}
_TELLING_WORDS = ("click", "label", "clk")
_CLICK_EVENT = re.compile(r"(?!no|un)(\w+[ _.-])?click(ed)?([ _.-]\w+)?")  # such as ad_click
_IMPRESSION_EVENT = re.compile(r"^(\w+[ _.-])?(impression|display|view|shown?)$")
_NESTED_LABEL = re.compile(r'^\{.*"(is_?)?(click|clicked|label)"\s*:')
_MOST_EVENT_TYPES = 20


class UnnamedLabels:
    """Watches the unused columns of a log's files. One file may hold only one of the values."""

    def __init__(self) -> None:
        self._seen: dict[str, set[str | None]] = collections.defaultdict(set)

    def check(self, file: TableFile) -> None:
        unused = {
            name: f"lower(regexp_replace({cell}, '\\.0+$', ''))"
            for name, cell in file.unused().items()
        }
        samples = zip(*file.sample(*unused.values()), strict=True) if unused else []
        for (name, column), sample in zip(unused.items(), samples, strict=False):
            has_impressions = any(_IMPRESSION_EVENT.search(text or "") for text in set(sample))
            if not (
                _could_be_label(name, set(sample)) or _is_about_clicks(name) or has_impressions
            ):
                continue
            # The clicks may all be further down.
            with file.reading():
                rows = file.db.sql(
                    f"""SELECT DISTINCT {column} AS value FROM file WHERE NOT {file.is_blank}
                        ORDER BY value NULLS FIRST LIMIT 100"""
                ).fetchall()
            seen = self._seen[name]
            seen.update(value for (value,) in rows)
            if len(seen) > 1 and _could_be_label(name, seen):
                raise DienError(
                    f"{file.path} has no label column, so every row would be a click, but {name} "
                    f"might be one; {_advice(file, name, seen)}, or if there is none, "
                    f"{file.table.column_advice('label', '')}"
                )


def _is_about_clicks(name: str) -> bool:
    return any(word in names.plain(name) for word in _TELLING_WORDS)


def _could_be_label(name: str, found: set[str | None]) -> bool:
    texts = {text for text in found if text is not None} - {name.lower()}  # a repeated header
    if texts <= _LABEL_VALUES or any(map(_NESTED_LABEL.search, texts)):
        return True
    if _is_about_clicks(name):  # a count of clicks, or a time that only clicks have
        return None in found or ("0" in texts and all(text.isdecimal() for text in texts))
    return len(texts) <= _MOST_EVENT_TYPES and 0 < len(_click_words(texts)) < len(texts)


def _click_words(found: Iterable[str | None]) -> list[str]:
    return sorted(text for text in found if text and _CLICK_EVENT.fullmatch(text))


def _advice(file: TableFile, name: str, found: set[str | None]) -> str:
    texts = {text for text in found if text is not None}
    if any(map(_NESTED_LABEL.search, texts)):
        return "it is nested, so save the label as a column of its own"
    advice = f"give {file.table.column_advice('label', name)}"
    if None in found:
        return f"{advice} {file.table.advice('click_values', ['*'])}"
    if _click_words(texts) and not texts <= _LABEL_VALUES:
        return f"{advice} {file.table.advice('click_values', _click_words(texts))}"
    return advice
