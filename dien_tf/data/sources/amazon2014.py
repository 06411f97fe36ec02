"""Amazon reviews, 2014 edition: He and McAuley (WWW 2016), McAuley et al. (SIGIR 2015)."""

import ast
import functools
import re
import warnings
from collections.abc import Container
from pathlib import Path
from typing import Any

import duckdb
import pyarrow as pa

from dien_tf.config import SourceOptions
from dien_tf.data.sources import download, lines
from dien_tf.data.sources.base import Dropped, Source, create_table, file_identities

_ADDRESS = "https://snap.stanford.edu/data/amazon/productGraph/categoryFiles"
CATEGORIES = {
    "apps": "Apps_for_Android",
    "automotive": "Automotive",
    "baby": "Baby",
    "beauty": "Beauty",
    "books": "Books",
    "cds": "CDs_and_Vinyl",
    "cell_phones": "Cell_Phones_and_Accessories",
    "clothing": "Clothing_Shoes_and_Jewelry",
    "digital_music": "Digital_Music",
    "electronics": "Electronics",
    "grocery": "Grocery_and_Gourmet_Food",
    "health": "Health_and_Personal_Care",
    "home": "Home_and_Kitchen",
    "instant_video": "Amazon_Instant_Video",
    "kindle": "Kindle_Store",
    "movies": "Movies_and_TV",
    "musical_instruments": "Musical_Instruments",
    "office": "Office_Products",
    "patio": "Patio_Lawn_and_Garden",
    "pets": "Pet_Supplies",
    "sports": "Sports_and_Outdoors",
    "tools": "Tools_and_Home_Improvement",
    "toys": "Toys_and_Games",
    "video_games": "Video_Games",
}
_PUBLISHED_COUNTS = {"electronics": (192_403, 63_001), "books": (603_668, 367_982)}
_REVIEW = pa.schema({"reviewerID": pa.string(), "asin": pa.string(), "unixReviewTime": pa.int64()})
_LEADING_ASIN = re.compile(rb"\{'asin': '(\w+)'")
# Hundreds of ids that are never read, and that would take most of the parsing time.
_RELATED = re.compile(rb"'related': \{[^{}]*\}")
_PARSING_ERRORS = (SyntaxError, ValueError, TypeError, LookupError, RecursionError, MemoryError)


def short_name(dataset: str) -> str | None:
    """The key in CATEGORIES for either of a category's names, in any letter case."""
    for key, full_name in CATEGORIES.items():
        if dataset.lower() in (key, full_name.lower()):
            return key
    return None


class Amazon2014(Source):
    default_split = "users"
    default_preset = "paper"
    negatives_from_all_events = True

    def __init__(self, name: str, options: SourceOptions) -> None:
        self.name = name
        self.published_counts = _PUBLISHED_COUNTS.get(name)
        self._folders = download.raw_folders(options, "amazon2014")

    @functools.cached_property
    def _files(self) -> list[Path]:
        category = CATEGORIES[self.name]
        names = [f"reviews_{category}_5.json.gz", f"meta_{category}.json.gz"]
        return download.fetch(_ADDRESS, names, self._folders)

    def current_identity(self) -> object:
        return file_identities(self._files)

    def load(self, db: duckdb.DuckDBPyConnection) -> Dropped:
        reviews, metadata = self._files
        create_table(db, "reviews", lines.json_tables(reviews, _REVIEW))
        reviewed = {asin for (asin,) in db.sql("SELECT DISTINCT asin FROM reviews").fetchall()}
        create_table(db, "categories", [_categories(metadata, reviewed)])
        db.execute("""
            CREATE VIEW events AS
            SELECT reviewerID AS "user", asin AS item, category, unixReviewTime * 1000 AS time,
                   1 AS label, true AS target, reviews.rowid AS file_order
            FROM reviews LEFT JOIN categories USING (asin)""")
        return {}


def _categories(path: Path, reviewed: Container[str]) -> pa.Table:
    """The asin and the category of each reviewed item that has one."""
    found: dict[str, str] = {}
    for number, line in lines.lines(path):
        if _can_be_skipped(line, reviewed):
            continue
        try:
            item = _literal(_RELATED.sub(b"'related': 0", line).decode().strip())
            category = _category(item) if item["asin"] in reviewed else None
        except _PARSING_ERRORS as error:
            cause = f"not an item's metadata ({_short_message(error)})"
            raise lines.line_error(path, number, cause) from error
        if category is not None:
            # An item may have several lines. Taking the least makes their order irrelevant.
            asin = item["asin"]
            found[asin] = min(category, found.get(asin, category))
    columns = {"asin": list(found), "category": list(found.values())}
    return pa.table(columns, pa.schema(dict.fromkeys(columns, pa.string())))


def _can_be_skipped(line: bytes, reviewed: Container[str]) -> bool:
    """Parsing is slow, so a line that looks whole is skipped if nobody reviewed its item."""
    asin = _LEADING_ASIN.match(line)
    return asin is not None and asin[1].decode() not in reviewed and line.endswith(b"}")


def _category(item: dict[str, Any]) -> str | None:
    """The last entry of the item's first category path."""
    paths = item.get("categories")
    if not paths or not paths[0]:
        return None
    match paths[0]:
        case [*_, str(leaf)]:
            return leaf
        case _:
            raise ValueError("categories is not a list of paths")


def _short_message(error: BaseException) -> str:
    """Leaves out the position or the syntax node that Python's parser adds to its messages."""
    if isinstance(error, SyntaxError):
        return error.msg
    return str(error).partition(": <")[0]


def _literal(text: str) -> dict[str, Any]:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # descriptions hold stray backslashes
        item = ast.literal_eval(text)
    if not isinstance(item, dict) or "asin" not in item:
        raise ValueError("asin is missing")
    return item
