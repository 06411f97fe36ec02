"""What data are prepared for, besides a first training."""

import dataclasses

from dien_tf.data.store.manifest import Prepared


@dataclasses.dataclass(frozen=True)
class Purpose:
    """Each field that is set changes the shards, so all are a part of their name in the cache.

    Attributes:
        with_counters: Data that are split by time get counters.
        earlier: The data of a run whose weights will be used. Its ids and counters are kept.
        refit: The training rows are the held-out rows of `earlier`.
        only_test: There are only test rows, with the features exactly as `earlier` fitted them.
        as_version_1: The features and the negatives are those that format version 1 had.
    """

    with_counters: bool = False
    earlier: Prepared | None = None
    refit: bool = False
    only_test: bool = False
    as_version_1: bool = False

    def identity(self) -> list[object]:
        return [
            dataclasses.asdict(value.manifest) if isinstance(value, Prepared) else value
            for value in vars(self).values()
        ]
