"""Finds a kind by its name."""

import importlib
import pkgutil

from dien_tf.errors import check_choice
from dien_tf.features import kinds
from dien_tf.features.kind import KINDS, Kind


def kind_named(name: str, what: str = "kind") -> type[Kind]:
    """`what` is the name's source, for the message if there is no such kind."""
    if name not in KINDS:
        for module in pkgutil.iter_modules(kinds.__path__):
            importlib.import_module(f"{kinds.__name__}.{module.name}")
    check_choice(what, name, sorted(KINDS))
    return KINDS[name]
