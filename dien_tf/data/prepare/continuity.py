"""Checks that new data fit a run that was trained before."""

import duckdb

from dien_tf.config import Protocol
from dien_tf.core.database import one
from dien_tf.data.prepare.protocol import TRAIN
from dien_tf.data.sources.base import Source
from dien_tf.data.store.manifest import Manifest
from dien_tf.errors import DienError


def check_same_task(source: Source, earlier: Manifest) -> None:
    if earlier.sampled_negatives == source.has_impressions:
        theirs = "had no" if earlier.sampled_negatives else "had"
        raise DienError(
            f"the earlier run's data {theirs} real non-clicks, and this data differs; "
            "check its label column"
        )


def check_unseen(db: duckdb.DuckDBPyConnection, protocol: Protocol, earlier: Manifest) -> None:
    """The earlier run must have trained on none of these held-out rows."""
    if "users" in (protocol.split, earlier.protocol["split"]):
        is_unseen = not earlier.refit and all(
            earlier.protocol[name] == getattr(protocol, name) for name in ("split", "data_seed")
        )
    else:
        first = one(db, f"SELECT min(time) FROM assigned WHERE target AND split != {TRAIN}")
        until = earlier.trained_until
        is_unseen = until is not None and (first is None or first >= until)
    if not is_unseen:
        raise DienError(
            "the init_from run may have trained on these held-out rows; they must be later "
            "than its training rows, or with --split=users, have its --data_seed and no --refit"
        )
