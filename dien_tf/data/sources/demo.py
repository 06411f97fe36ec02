"""A simulator of users whose interests drift. Its click probabilities are known."""

from collections.abc import Iterator
from typing import NamedTuple

import duckdb
import numpy as np
import pyarrow as pa

from dien_tf.data.sources.base import Dropped, Source, create_table

_CATEGORIES = 20
_PAGE_SIZE = 4
_DAYS = 64
_START_MS = 1_704_067_200_000  # 2024-01-01
_DRIFT = 0.12  # the chance, on each page, that the interest moves on to the next category
_TARGETED = 0.3  # the share of slots that are filled from the wanted category on purpose
_INTEREST_LIFT = 3.5  # added to the logit of an item in the wanted category
_APPEAL_SPREAD = 0.6  # of the items' own logits
_DAYS_NEW = 3  # that a new item is shown for
_CHUNK_PAGES = 100_000


class Site(NamedTuple):
    base_logit: float = -5.0  # about 7% of impressions are clicked
    new_share: float = 0.25  # of the slots, which show an item of the last few days


VERSION_1_SITE = Site(base_logit=-3.0, new_share=0.0)  # an unfinished run needs its own data


class Demo(Source):
    """Each user sees pages of impressions, and mostly clicks items of their current interest.

    Besides the lasting items, every category gets a new one each day.
    """

    name = "demo (simulated)"
    has_negatives = True

    def __init__(self, users: int, items: int, pages: int, seed: int, site: Site) -> None:
        self.users, self.items, self.pages, self.seed, self.site = users, items, pages, seed, site

    def current_identity(self) -> object:
        return [self.users, self.items, self.pages, self.seed, *self.site]

    def load(self, db: duckdb.DuckDBPyConnection) -> Dropped:
        create_table(db, "impressions", self._impressions())
        db.execute("""
            CREATE VIEW events AS
            SELECT * REPLACE ('u' || "user" AS "user", 'i' || item AS item,
                              'c' || category AS category),
                   true AS target, rowid AS file_order
            FROM impressions""")
        return {}

    def _impressions(self) -> Iterator[pa.Table]:
        random = np.random.default_rng(self.seed)
        of_new = np.random.default_rng([self.seed, 1])  # so that they change no other draw
        new_items = _CATEGORIES * (_DAYS + _DAYS_NEW)
        appeal = np.append(
            random.normal(0, _APPEAL_SPREAD, self.items),
            of_new.normal(0, _APPEAL_SPREAD, new_items),
        )
        # Shuffled ids say nothing about an item's category or day.
        item_ids = np.append(
            random.permutation(self.items), self.items + of_new.permutation(new_items)
        )
        chunk = max(1, _CHUNK_PAGES // self.pages)
        for first in range(0, self.users, chunk):
            users = np.arange(first, min(first + chunk, self.users))
            user, time, wanted = self._slots(random, users)
            anything = random.integers(0, _CATEGORIES, len(user))
            category = np.where(random.random(len(user)) < _TARGETED, wanted, anything)
            # Squaring makes the first items of a category the most often shown.
            rank = (random.random(len(user)) ** 2 * (self.items // _CATEGORIES)).astype(int)
            day = time // 86_400 + of_new.integers(0, _DAYS_NEW, len(user))
            is_new = of_new.random(len(user)) < self.site.new_share
            item = np.where(is_new, self.items + day * _CATEGORIES, rank * _CATEGORIES) + category
            lift = np.where(category == wanted, _INTEREST_LIFT, 0.0)
            logit = self.site.base_logit + appeal[item] + lift
            probability = 1 / (1 + np.exp(-logit))
            yield pa.table(
                {
                    "user": user,
                    "item": item_ids[item],
                    "category": category,
                    "time": _START_MS + 1000 * time,
                    "label": (random.random(len(user)) < probability).astype(np.int8),
                    "true_probability": probability.astype(np.float32),
                }
            )

    def _slots(
        self, random: np.random.Generator, users: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """For each slot of each page: its user, its time in seconds, and the category wanted."""
        pages = 1 + random.poisson(self.pages - 1, len(users))
        user = np.repeat(users, pages)
        time = random.integers(0, _DAYS * 86_400, len(user))
        time = time[np.lexsort((time, user))]
        moves = np.where(random.random(len(user)) < _DRIFT, 1, 0)
        first_interest = np.repeat(random.integers(0, _CATEGORIES, len(users)), pages)
        wanted = (first_interest + np.cumsum(moves)) % _CATEGORIES
        return user.repeat(_PAGE_SIZE), time.repeat(_PAGE_SIZE), wanted.repeat(_PAGE_SIZE)
