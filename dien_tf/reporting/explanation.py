"""One history's attention and interest paths, as text and as the paper's Figure 3."""

import dataclasses
import math
import textwrap
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import NDArray

from dien_tf.core import files
from dien_tf.reporting import figures

_MAX_NUMBERED_STEPS = 12
UNIFORM = "uniform attention"


@dataclasses.dataclass
class Explanation:
    attention: pd.DataFrame  # a row for each candidate and for UNIFORM, a column for each step
    states: NDArray[np.float32]  # [rows of `attention`, steps, units], after each step
    path: Path  # of the image

    def __str__(self) -> str:
        return f"{self.attention.T.to_string(float_format='%.3f')}\nSaved in {self.path}"

    def write(self) -> None:
        # An id may hold dollar signs, which Matplotlib would take for a formula.
        with rc_context({"text.parse_math": False}), files.atomic(self.path) as draft:
            draft.write_bytes(figures.png(_figure(self.attention, self.states)))


def _figure(attention: pd.DataFrame, states: NDArray[np.float32]) -> Figure:
    rows, steps = attention.shape
    figure = Figure((max(9, 4 + 0.3 * steps), 7.5 + 0.3 * rows), layout="constrained")
    above, below = figure.subplots(2, height_ratios=[4.5, 0.5 + 0.3 * rows])
    _draw_paths(above, _shortened(attention.index), states)
    _draw_attention(below, attention)
    return figure


def _draw_paths(axes: Axes, names: list[str], states: NDArray[np.float32]) -> None:
    steps = states.shape[1]
    numbered_steps = range(0, steps, math.ceil(steps / _MAX_NUMBERED_STEPS))
    for name, points in zip(names, _first_two_components(states), strict=True):
        (line,) = axes.plot(*points.T, marker="o", markersize=4, label=name)
        if name == UNIFORM:
            line.set(color="grey", linestyle="--")
        for step in numbered_steps:
            axes.annotate(
                str(step + 1),
                points[step],
                (3, 3),
                textcoords="offset points",
                color=line.get_color(),
            )
    axes.set(
        title="The interest after each step", xlabel="first principal component", ylabel="second"
    )
    axes.legend(fontsize=8)


def _first_two_components(states: NDArray[np.float32]) -> NDArray[np.float32]:
    """[rows, steps, units] states as [rows, steps, 2] points."""
    units = states.shape[-1]
    centred = states - states.mean(axis=(0, 1))
    # A row and a column of zeros give even a single unit a second component.
    padded = np.pad(centred.reshape(-1, units), [(0, 1), (0, 1)])
    _, _, directions = np.linalg.svd(padded, full_matrices=False)
    return centred @ directions[:2, :units].T


def _draw_attention(axes: Axes, attention: pd.DataFrame) -> None:
    rows, steps = attention.shape
    image = axes.imshow(attention, cmap="Blues", vmin=0, aspect="auto")
    axes.figure.colorbar(image, ax=axes)
    labels = [f"{step}. {name}" for step, name in enumerate(_shortened(attention.columns), 1)]
    axes.set_xticks(range(steps), labels, rotation=40, ha="right", fontsize=8)
    axes.set_yticks(range(rows), _shortened(attention.index), fontsize=8)
    axes.set_title("Attention")


def _shortened(names: Iterable[str]) -> list[str]:
    return [textwrap.shorten(name, 48, placeholder="…") for name in names]
