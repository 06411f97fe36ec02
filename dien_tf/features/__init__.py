"""Features: what each one describes, and how its values reach a model.

A feature has a name, a scope and a kind. Each kind is one file in `kinds/`.
"""

from dien_tf.features.feature import Feature
from dien_tf.features.kind import Encoded, Kind, Text
from dien_tf.features.registry import kind_named
from dien_tf.features.schema import Schema

__all__ = ["Encoded", "Feature", "Kind", "Schema", "Text", "kind_named"]
