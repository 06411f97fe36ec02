"""Simulated raw files of a given size. The ids carry no signal: they are for timing only."""

from pathlib import Path
from typing import Any, NamedTuple

import duckdb
import numpy as np
from isal import igzip

from benchmarks import timing
from dien_tf.core import files
from dien_tf.data.sources.amazon2014 import CATEGORIES
from dien_tf.data.sources.demo import Demo, Site


class Reviews(NamedTuple):
    users: int
    items: int
    events: int
    fewest: int = 5  # events of a user
    words: int = 0  # in a review
    metadata_lines: int = 0  # most are for items that no review names


SETS = {
    "Electronics' size": (
        "electronics",
        Reviews(192_403, 63_001, 1_689_188, words=115, metadata_lines=498_196),
    ),
    "Books' size": ("books", Reviews(603_668, 367_982, 8_898_041)),
    "50 steps": ("baby", Reviews(12_000, 63_001, 612_000, fewest=51)),
    "1,000 steps": ("baby", Reviews(1000, 63_001, 1_001_000, fewest=1001)),
}


def amazon(parent: str, name: str) -> dict[str, Any]:
    """Files in the 2014 layout. Returns the options that read them."""
    dataset, size = SETS[name]
    folder = Path(parent, name.split("'")[0].replace(" ", "-"))
    if not folder.exists():
        with files.atomic(folder) as draft:
            draft.mkdir()
            _write_amazon(draft, CATEGORIES[dataset], size)
    return {"dataset": dataset, "data_dir": str(folder)}


def _write_amazon(folder: Path, category: str, size: Reviews) -> None:
    random = np.random.default_rng(0)

    def owners(count: int, fewest: int) -> np.ndarray:
        weights = random.lognormal(0, 1.3, count)
        extra = random.multinomial(size.events - fewest * count, weights / weights.sum())
        return np.repeat(np.arange(count), fewest + extra)

    users = random.permutation(owners(size.users, size.fewest)).tolist()
    items = owners(size.items, min(5, size.events // size.items)).tolist()
    times = (86_400 * random.integers(13_000, 16_000, size.events)).tolist()
    letters = np.array(list("etaoinshrdlucmfw"))
    words = np.array(["".join(random.choice(letters, n)) for n in random.integers(2, 8, 20_000)])
    texts = [" ".join(words[random.zipf(1.2, size.words) % len(words)]) for _ in range(4999)]

    with igzip.open(folder / f"reviews_{category}_5.json.gz", "wt") as file:
        for row, (user, item, time) in enumerate(zip(users, items, times, strict=True)):
            text = texts[row % len(texts)]
            rest = ""
            if text:
                rest = (
                    f'"reviewerName": "{text[:12]}", "helpful": [0, 0], "reviewText": "{text}", '
                    f'"overall": 5.0, "summary": "{text[:25]}", "reviewTime": "06 2, 2013", '
                )
            ids = f'"reviewerID": "A{user:013}", "asin": "B{item:09}"'
            file.write(f'{{{ids}, {rest}"unixReviewTime": {time}}}\n')
    related = [[f"B{n:09}" for n in random.integers(0, 10**6, 25)] for _ in range(997)]
    with igzip.open(folder / f"meta_{category}.json.gz", "wt") as file:
        for item in range(max(size.items, size.metadata_lines)):
            line = {"asin": f"B{item:09}", "categories": [[category, f"c{item % 801}"]]}
            if size.words:
                line |= {"description": texts[item % len(texts)], "price": 9.99}
                line |= {"related": {"also_bought": related[item % len(related)]}}
            file.write(f"{line!r}\n")


def impressions(parent: str, events: int) -> dict[str, str]:
    """The demo's simulator as a CSV file, with 80 events a user."""
    path = Path(parent, f"impressions-{events}.csv")
    if not path.exists():
        with files.atomic(path) as draft, duckdb.connect(draft.with_name("scratch")) as db:
            Demo(events // 80, events // 100, 20, seed=0, site=Site()).load(db)
            db.sql('SELECT "user", item, category, time, label FROM events').write_csv(str(draft))
    return {"dataset": str(path)}


if __name__ == "__main__":
    timing.serve(globals())
