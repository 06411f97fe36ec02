"""Settles each feature's scope, and whether it can be stored, by where its values come from."""

import dataclasses
from collections.abc import Collection, Iterable, Mapping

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
        owners = {key.name if key.name in ("item", "user") else key.stored_by for key in joined_on}
        if name not in own_columns and feature.scope == "candidate" and owners == {"item"}:
            feature = dataclasses.replace(feature, stored_by="item")
        if name not in own_columns and feature.scope == "request" and owners == {"user"}:
            feature = dataclasses.replace(feature, stored_by="user")
        found[name] = feature
    return tuple(found.values())
