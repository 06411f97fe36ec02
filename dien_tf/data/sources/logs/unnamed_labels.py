"""Notices a label that goes by a name we do not know. Unread, it would make every row a click."""

import collections

from dien_tf.data.sources.tables import names, values
from dien_tf.data.sources.tables.table_file import TableFile
from dien_tf.errors import DienError

_LABEL_VALUES = {"0", "1", "-1", *values.CLICK_WORDS, *values.NON_CLICK_WORDS}
_TELLING_WORDS = ("click", "label", "clk")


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
            if not _could_be_label(name, set(sample)):
                continue
            # The clicks may all be further down.
            with file.reading():
                rows = file.db.sql(
                    f"SELECT DISTINCT {column} FROM file WHERE NOT {file.is_blank} LIMIT 100"
                ).fetchall()
            seen = self._seen[name]
            seen.update(value for (value,) in rows)
            if len(seen) > 1 and _could_be_label(name, seen):
                raise DienError(
                    f"{file.path} has no label column, so every row would be a click, but {name} "
                    f"might be one; give {file.table.column_advice('label', name)}, or if there "
                    f"is none, {file.table.column_advice('label', '')}"
                )


def _could_be_label(name: str, found: set[str | None]) -> bool:
    texts = {text for text in found if text is not None} - {name.lower()}  # a repeated header
    if texts <= _LABEL_VALUES:
        return True
    is_count = "0" in texts and all(text.isdecimal() for text in texts)
    has_telling_name = any(word in names.plain(name) for word in _TELLING_WORDS)
    return (is_count and has_telling_name) or {"impression", "click"} <= texts
