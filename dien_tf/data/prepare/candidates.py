"""Decides which of its values a sampled negative takes from the item that is drawn.

A negative shares its positive's history and request. If one of its values fits those worse than
the positive's does, or fits its own item worse, the model learns only to spot that.
"""

import duckdb

from dien_tf.core.database import one
from dien_tf.core.sql import quoted
from dien_tf.errors import DienError
from dien_tf.features import Feature
from dien_tf.features.feature import names

_LEAST_PAIRS = 1000
_ALMOST_FIXED = 0.1  # of the chance that any two events differ


def drawn_features(db: duckdb.DuckDBPyConnection, features: list[Feature]) -> list[str]:
    """The item features, and the candidate features that do not go with the request instead."""
    request_keys = list(dict.fromkeys(["user", *names(features, "request")]))
    for name in request_keys[1:]:
        _check_not_of_items(db, name)

    def goes_with_request(feature: Feature) -> bool:
        if feature.scope == "item" or feature.stored_by:
            return False
        with_request = min(_differing(db, feature.name, key) for key in request_keys)
        return with_request < _differing(db, feature.name, "item")

    return [
        feature.name
        for feature in features
        if feature.scope in ("item", "candidate") and not goes_with_request(feature)
    ]


def _check_not_of_items(db: duckdb.DuckDBPyConnection, name: str) -> None:
    almost_never = _ALMOST_FIXED * _differing(db, name, within=None)
    # A user's country follows the item too, if each country has its own, and that is no leak.
    if _differing(db, name, "item") < almost_never <= _differing(db, name, "user"):
        raise DienError(
            f"the field {name} follows the item, so it would tell a positive from its sampled "
            "negative; move it to [item_fields] or [candidate_fields]"
        )


def _differing(db: duckdb.DuckDBPyConnection, name: str, within: str | None) -> float:
    """The chance that two targets with the same `within` differ in a feature; 1 if few share it."""
    share = one(
        db,
        f"""WITH counts AS (
                SELECT {quoted(within) if within else "0"} AS _key, count(*)::DOUBLE AS n
                FROM partitioned WHERE target AND {quoted(name)} IS NOT NULL
                GROUP BY _key, {quoted(name)}),
            groups AS (
                SELECT sum(n * (n - 1)) AS same, sum(n) * (sum(n) - 1) AS pairs
                FROM counts GROUP BY _key)
            SELECT 1 - sum(same) / sum(pairs) FROM groups HAVING sum(pairs) >= {_LEAST_PAIRS}""",
    )
    return 1.0 if share is None else float(share)
