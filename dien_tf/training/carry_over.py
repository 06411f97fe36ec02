"""Starts a model from another, whose vocabularies its own have grown from."""

import dataclasses

import numpy as np

from dien_tf.config import Network, Recipe
from dien_tf.errors import DienError
from dien_tf.features.kind import UNKNOWN
from dien_tf.models import Model


def check_same_network(earlier: Recipe, recipe: Recipe) -> None:
    for name in (field.name for field in dataclasses.fields(Network)):
        if (theirs := getattr(earlier, name)) != (ours := getattr(recipe, name)):
            raise DienError(
                f"the init_from run has {name}={theirs}, and this one has {ours}; "
                "give the same network flags"
            )
    if (earlier.auxiliary_weight > 0) != (recipe.auxiliary_weight > 0):
        raise DienError(
            "the init_from run and this one must both have the auxiliary loss, or neither"
        )


def carry_over(earlier: Model, model: Model) -> None:
    """A new id starts as the unknown one, so the model starts with the scores that it had."""
    sources = []
    for place, (name, kind) in enumerate(earlier.schema.kinds.items()):
        grown = model.schema.kinds[name]
        rows = np.full(grown.embedding_rows, UNKNOWN)
        rows[kind.rows_in(grown)] = np.arange(kind.embedding_rows)
        sources.append(earlier.embedding.offsets[place] + rows)
    theirs = earlier.named_variables()
    for name, ours in model.named_variables().items():
        values = theirs[name].numpy()
        ours.assign(values[np.concatenate(sources)] if ours is model.embedding.table else values)
    # The two may have been trained on different shares of the non-clicks.
    model.output_bias.assign(model.output_bias.numpy() + earlier.logit_offset - model.logit_offset)
