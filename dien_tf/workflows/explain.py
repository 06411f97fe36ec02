"""The paper's Figure 3: how one history's interest evolves towards each candidate."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import tensorflow as tf

from dien_tf.core.ranges import Ranges
from dien_tf.errors import DienError
from dien_tf.models import AttentiveModel
from dien_tf.reporting.explanation import UNIFORM, Explanation
from dien_tf.workflows.runs import Run

MAX_CANDIDATES = 20


def explain(run: Run, history: Sequence[str], candidates: Sequence[str], path: Path) -> Explanation:
    model = run.scorer.model
    if not isinstance(model, AttentiveModel):
        raise DienError(f"the model {model.recipe.model} has no attention to explain")
    history = [item for item in history if item][-model.recipe.max_history :]
    if not history or not 0 < len(candidates) <= MAX_CANDIDATES:
        raise DienError(f"explain needs a history, and from 1 to {MAX_CANDIDATES} candidates")
    if path.suffix.lower() != ".png":
        raise DienError(f"the figure is a PNG file, so {path} must end in .png")
    steps = len(history)
    batch = run.scorer.batch(history, candidates)
    weights = model.forward(batch)[1].attention.numpy().reshape(-1, steps)
    weights = np.vstack([weights, np.full(steps, 1 / steps, np.float32)])

    # The state after a step is the final state of the prefix that ends there.
    interests = model.interests(model.embed(batch), training=False)
    prefixes = Ranges(tf.zeros(steps, tf.int32), tf.range(1, steps + 1))
    states = np.stack(
        [model.pool(interests, row[prefixes.rows], prefixes, False) for row in weights]
    )

    names = [*_described(run, candidates), UNIFORM]
    explanation = Explanation(pd.DataFrame(weights, names, _described(run, history)), states, path)
    explanation.write()
    return explanation


def _described(run: Run, items: Sequence[str]) -> list[str]:
    """Each item's id, with its category if it has one."""
    stored = run.data.schema.items
    catalogue = stored[stored["item"].isin(items)].set_index("item")
    categories = catalogue.get("category", pd.Series(dtype="str")).dropna()

    def described(item: str) -> str:
        if item in categories:
            return f"{categories[item]} ({item})"
        if item in catalogue.index:
            return item
        return f"{item} (unknown)"

    return [described(item) for item in items]
