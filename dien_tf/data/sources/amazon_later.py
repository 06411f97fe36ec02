"""Amazon reviews of 2018 (Ni et al., EMNLP 2019) and 2023 (Hou et al., arXiv:2403.03952)."""

import functools
import re
from pathlib import Path
from typing import NamedTuple

import duckdb
import pyarrow as pa

from dien_tf.config import SourceOptions
from dien_tf.data.sources import download, lines
from dien_tf.data.sources.base import Dropped, Source, create_table, file_identities
from dien_tf.errors import InvalidOption

_ADDRESS = "https://mcauleylab.ucsd.edu/public_datasets/data"


class Edition(NamedTuple):
    """Where an edition's files are, and which JSON key holds each value."""

    files: tuple[str, str]  # reviews and metadata
    user: str
    item: str
    time: str
    path: str  # the metadata's list of categories, from the widest
    features: str | None = None  # its list of selling points, if those also stray into `path`


EDITIONS = {
    "amazon2018": Edition(
        files=("amazon_v2/categoryFilesSmall/{}_5.json.gz", "amazon_v2/metaFiles2/meta_{}.json.gz"),
        user="reviewerID",
        item="asin",
        time="unixReviewTime",
        path="category",
        features="feature",
    ),
    "amazon2023": Edition(
        files=(
            "amazon_2023/raw/review_categories/{}.jsonl.gz",
            "amazon_2023/raw/meta_categories/meta_{}.jsonl.gz",
        ),
        user="user_id",
        item="parent_asin",
        time="timestamp",
        path="categories",
    ),
}


class AmazonLater(Source):
    default_split = "users"
    default_preset = "paper"

    def __init__(self, edition: str, category: str, options: SourceOptions) -> None:
        if not re.fullmatch(r"\w+", category):
            raise InvalidOption(f"name the publisher's category, as in {edition}:Gift_Cards")
        self.name = f"{edition}:{category}"
        self._edition, self._category = EDITIONS[edition], category
        self._folders = download.raw_folders(options, edition)

    @functools.cached_property
    def _files(self) -> list[Path]:
        names = [name.format(self._category) for name in self._edition.files]
        return download.fetch(_ADDRESS, names, self._folders)

    def current_identity(self) -> object:
        return file_identities(self._files)

    def load(self, db: duckdb.DuckDBPyConnection) -> Dropped:
        _, user, item, time, path, features = self._edition
        review = pa.schema({user: pa.string(), item: pa.string(), time: pa.int64()})
        lists = [path, features] if features else [path]
        metadata = pa.schema({item: pa.string()} | dict.fromkeys(lists, pa.list_(pa.string())))
        categories = _without(path, features) if features else path
        create_table(db, "reviews", lines.json_tables(self._files[0], review))
        create_table(db, "metadata", lines.json_tables(self._files[1], metadata, optional=lists))
        db.execute(f"""
            CREATE TABLE events AS
            SELECT {user} AS "user", {item} AS item, leaf AS category, epoch_to_ms({time}) AS time,
                   1 AS label, true AS target, min(reviews.rowid) AS file_order
            FROM reviews LEFT JOIN (
                SELECT {item}, min({categories}[-1]) AS leaf FROM metadata GROUP BY ALL
            ) USING ({item})
            GROUP BY ALL""")
        repeats = len(db.table("reviews")) - len(db.table("events"))
        return {"a repeat of another review": repeats} if repeats else {}


def _without(texts: str, unwanted: str) -> str:
    """SQL for one list less the entries of another, which may be null."""
    # The files spell an ampersand in both ways.
    plain = "trim(replace(text, '&amp;', '&'))"
    known = f"[{plain} FOR text IN coalesce({unwanted}, [])]"
    return f"list_filter({texts}, lambda text: NOT list_contains({known}, {plain}))"
