"""The paper's Figure 3: how one history's interest evolves towards each candidate."""

import dataclasses
import textwrap
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import tensorflow as tf
from matplotlib import rc_context
from matplotlib.figure import Figure
from numpy.typing import NDArray

from dien_tf.core import files
from dien_tf.core.ranges import Ranges
from dien_tf.errors import DienError
from dien_tf.models import AttentiveModel
from dien_tf.reporting import figures
from dien_tf.workflows.runs import Run

MAX_CANDIDATES = 20
UNIFORM = "uniform attention"


@dataclasses.dataclass
class Explanation:
    attention: pd.DataFrame  # a row for each candidate and for UNIFORM, a column for each step
    states: NDArray[np.float32]  # [rows of `attention`, steps, units], after each step
    path: Path  # of the image

    def __str__(self) -> str:
        return f"{self.attention.T.to_string(float_format='%.3f')}\nSaved in {self.path}"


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
    interests = model.interests(model.embed(batch)[0], training=False)
    prefixes = Ranges(tf.zeros(steps, tf.int32), tf.range(1, steps + 1))
    states = np.stack(
        [model.pool(interests, row[prefixes.rows], prefixes, False) for row in weights]
    )

    names = [*_described(run, candidates), UNIFORM]
    explanation = Explanation(pd.DataFrame(weights, names, _described(run, history)), states, path)
    with rc_context({"text.parse_math": False}), files.atomic(path) as draft:
        draft.write_bytes(figures.png(_figure(explanation)))
    return explanation


def _described(run: Run, items: Sequence[str]) -> list[str]:
    catalogue = run.data.items[run.data.items["item"].isin(items)].set_index("item")
    categories = catalogue.get("category", pd.Series(dtype="str")).dropna()
    return [
        f"{categories[item]} ({item})"
        if item in categories
        else item
        if item in catalogue.index
        else f"{item} (unknown)"
        for item in items
    ]


def _figure(explanation: Explanation) -> Figure:
    attention, states = explanation.attention, explanation.states
    count, steps, units = states.shape
    figure = Figure((max(9, 4 + 0.3 * steps), 7.5 + 0.3 * count), layout="constrained")
    paths, heat = figure.subplots(2, height_ratios=[4.5, 0.5 + 0.3 * count])
    rows, columns = (
        [textwrap.shorten(n, 48, placeholder="…") for n in axis] for axis in attention.axes
    )

    centred = states - states.mean(axis=(0, 1))
    flat = np.pad(centred.reshape(-1, units), [(0, 1), (0, 1)])  # so that there are two components
    points = centred @ np.linalg.svd(flat, full_matrices=False)[2][:2, :units].T
    for name, path in zip(rows, points, strict=True):
        style = {"color": "grey", "linestyle": "--"} if name == UNIFORM else {}
        (line,) = paths.plot(*path.T, marker="o", markersize=4, label=name, **style)
        for step in range(0, steps, -(-steps // 12)):
            paths.annotate(
                step + 1, path[step], (3, 3), textcoords="offset points", color=line.get_color()
            )
    paths.set(
        title="The interest after each step", xlabel="first principal component", ylabel="second"
    )
    paths.legend(fontsize=8)

    figure.colorbar(heat.imshow(attention, cmap="Blues", vmin=0, aspect="auto"), ax=heat)
    labels = [f"{step}. {name}" for step, name in enumerate(columns, 1)]
    heat.set_xticks(range(steps), labels, rotation=40, ha="right", fontsize=8)
    heat.set_yticks(range(count), rows, fontsize=8)
    heat.set_title("Attention")
    return figure
