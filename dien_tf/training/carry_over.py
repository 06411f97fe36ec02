"""Starts a model from another, whose vocabularies its own have grown from."""

import dataclasses

import numpy as np

from dien_tf.config import Network, Recipe
from dien_tf.data.store.manifest import Prepared
from dien_tf.errors import DienError
from dien_tf.features.fields import UNKNOWN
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


def carry_over(earlier: Model, earlier_data: Prepared, model: Model, data: Prepared) -> None:
    """A new id starts as the unknown one, so the model starts with the scores that it had."""
    fields = data.manifest.item_fields + data.manifest.context_fields
    sources = []
    for name, offset in zip(fields, earlier.embedding.offsets, strict=False):
        places = earlier_data.vocabularies[name].rows_in(data.vocabularies[name])
        rows = np.full(data.manifest.sizes[name], UNKNOWN)
        rows[places] = np.arange(len(places))
        sources.append(offset + rows)
    for theirs, ours in zip(earlier.weights, model.weights, strict=True):
        values = theirs.numpy()
        ours.assign(values[np.concatenate(sources)] if ours is model.embedding.table else values)
    # The two may have been trained on different shares of the non-clicks.
    model.output_bias.assign(model.output_bias.numpy() + earlier.logit_offset - model.logit_offset)
