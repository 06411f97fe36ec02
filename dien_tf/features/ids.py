"""How text is read as an id.

An id is its text, less the spaces around it. 7.0 is 7, True and TRUE are true, and an accent's two
Unicode forms are one. Files are read in SQL, because ids must match before tables are joined, and
requests in TensorFlow, because an export must stand alone. Both follow the patterns here.
"""

import unicodedata
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
import tensorflow as tf

from dien_tf.core.sql import literal
from dien_tf.errors import DienError

_WHOLE_NUMBER = r"^(-?\d+)\.0*$"
_BOOLEANS = ("True", "TRUE", "False", "FALSE")
# A field with no other values than these is a flag, which callers write in either way.
_OTHER_FLAG_SPELLING = {"0": "false", "1": "true", "false": "0", "true": "1"}
_OUTER_SPACES = r"^\p{Zs}+|\p{Zs}+$"
# 1.23457E+18 from a spreadsheet, or a float with more digits than it can hold.
_ROUNDED = r"-?\d(\.\d+[eE]\+?|[eE]\+)\d+|-?\d{16,}\.0"
_LIST = r"""(?s)\[(.*(,|['"\d]\s+['"\d]).*|[\d.]+|'.*'|".*")\]"""


def in_sql(text: str, name: str) -> str:
    """`text` has been trimmed. A list, or an id that has lost digits, stops the query."""
    rounded = f"the {name} ids have lost digits, as in "
    return f"""CASE
        WHEN contains({text}, '.') OR contains({text}, '+') OR starts_with({text}, '[') THEN CASE
            WHEN regexp_full_match({text}, {literal(_ROUNDED)})
                THEN error({literal(rounded)} || {text} || '; export them again as text')
            WHEN regexp_full_match({text}, {literal(_LIST)})
                THEN error({literal(_list_message(name))} || left({text}, 40))
            ELSE regexp_replace(nfc_normalize({text}), {literal(_WHOLE_NUMBER)}, '\\1') END
        WHEN {text} IN {_BOOLEANS} THEN lower({text})
        ELSE nfc_normalize({text}) END"""


def _list_message(name: str) -> str:
    if name == "item":
        return "for a page of items in each row, give --columns=items=NAME; item takes one id, not "
    return f'{name} takes one value in each row, unless a spec makes it "tags"; it holds '


def as_text(value: Any) -> str:
    """A Python value as a file would have held it. A missing one is ""."""
    if isinstance(value, bytes):
        value = value.decode()
    if isinstance(value, str):
        return unicodedata.normalize("NFC", value)
    if isinstance(value, list | tuple | set | dict | np.ndarray):
        raise TypeError(f"it takes one value, not {value!r:.40}")
    return "" if pd.isna(value) else str(value)


def cleaned(texts: tf.Tensor) -> tf.Tensor:
    """Stock ops cannot compose accents, so `lookup_table` knows both forms instead."""
    texts = tf.strings.regex_replace(texts, _OUTER_SPACES, "")
    texts = tf.strings.regex_replace(texts, _WHOLE_NUMBER, r"\1")
    is_boolean = tf.strings.regex_full_match(texts, "|".join(_BOOLEANS))
    return tf.where(is_boolean, tf.strings.lower(texts), texts)


def respelled(values: Iterable[str]) -> list[str]:
    """Format version 1 stored some ids as 7.0 or True."""
    texts = cleaned(tf.constant(list(map(as_text, values)), tf.string))
    return [text.decode() for text in texts.numpy()]


def lookup_table(values: pd.Series) -> tf.lookup.StaticHashTable:
    """Takes value i to i + 1, and any other text to 0."""
    # A table cannot be empty, so it also holds "".
    texts = pd.concat([pd.Series([""]), values.astype("str")], ignore_index=True)
    with tf.init_scope():  # it is built once, even if the first use is in a graph
        unusual = texts[texts.str.contains(f"[^ -~]|{_WHOLE_NUMBER.replace('(', '(?:')}")]
        unusual = pd.concat([unusual, texts[texts.isin(_BOOLEANS)]])
        spellings = pd.Series(respelled(unusual), unusual.index, "str")
        aliases = [spellings, spellings.str.normalize("NFD")]
        if texts.isin(["", *_OTHER_FLAG_SPELLING]).all():
            aliases.append(texts.replace(_OTHER_FLAG_SPELLING))
        keys = pd.concat([texts, *aliases]).drop_duplicates()
        pairs = tf.lookup.KeyValueTensorInitializer(
            tf.constant(keys.to_numpy(object), tf.string), keys.index.to_numpy(np.int32)
        )
        return tf.lookup.StaticHashTable(pairs, default_value=0)


def check_leading_zeros(known: pd.Series, given: Iterable[str], name: str, where: object) -> None:
    """A spreadsheet saves 007 as 7, which would then pass for a new id without a word."""
    padded = known[known.str.fullmatch(r"0\d+")]
    if padded.empty:
        return
    given = set(given)
    short = padded.str.lstrip("0").replace("", "0")
    is_lost = short.isin(given) & ~short.isin(known)
    if is_lost.any() and not padded.isin(given).any():
        raise DienError(
            f"{where} has the {name} {short[is_lost].iloc[0]!r}, and training had "
            f"{padded[is_lost].iloc[0]!r}; export it again with the ids as text, so that they "
            "keep their leading zeros"
        )
