"""Settles each feature's scope, and whether it can be stored, by where its values come from."""

import dataclasses
from collections.abc import Collection, Iterable, Mapping
from typing import Literal

from dien_tf.features import Feature


def settled(
    features: Iterable[Feature], own_columns: Collection[str], keys: Mapping[str, set[str]]
) -> tuple[Feature, ...]:
    """Returns the features in the same order.

    Args:
        features: As the spec declares them.
        own_columns: Those that the events' own rows hold.
        keys: For each feature that side tables supply, what those are joined on. A table's key
            comes before anything that the table supplies.
    """
    found = {feature.name: feature for feature in features}
    for name in (name for name in keys if name in found):
        feature = found[name]
        joined_on = [found.get(key, Feature(key, "request")) for key in keys[name]]
        if feature.scope == "request" and any(key.scope != "request" for key in joined_on):
            # Each candidate has its own value, so it cannot be shared by a request's rows.
            feature = dataclasses.replace(feature, scope="candidate")
        owners = {key.name if key.name in ("item", "user") else key.table_key for key in joined_on}
        owner: Literal["item", "user"] = "user" if feature.scope == "request" else "item"
        if owners == {owner} and feature.scope != "behaviour":
            feature = dataclasses.replace(feature, table_key=owner)
            if name not in own_columns:
                feature = dataclasses.replace(feature, stored_by=owner)
        found[name] = feature
    return tuple(found.values())
