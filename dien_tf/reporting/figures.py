"""Figures of test scores and of tables."""

import io
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from dien_tf import metrics


def png(figure: Figure) -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=110, pil_kwargs={"compress_level": 3})
    return buffer.getvalue()


def _axes(title: str, x: str, y: str) -> Any:
    figure = Figure((5, 4))
    figure.subplots_adjust(left=0.15, bottom=0.17, right=0.97, top=0.92)
    return figure.add_subplot(title=title, xlabel=x, ylabel=y)


def of_test_rows(rows: pd.DataFrame) -> dict[str, Figure]:
    """`rows` has `label`, `score`, `history_length`, `popularity` and `known`."""
    known = rows["known"].map({True: "known", False: "unknown"})
    return {
        "roc": _roc(rows),
        "calibration": _calibration(rows),
        "auc_by_history_length": _auc_by(rows, _bands(rows["history_length"]), "history length"),
        "auc_by_item_popularity": _auc_by(
            rows, _bands(rows["popularity"]), "item's training events"
        ),
        "auc_by_known_candidate": _auc_by(rows, known, "candidate"),
    }


def _roc(rows: pd.DataFrame) -> Figure:
    axes = _axes("ROC on test rows", "false positive rate", "true positive rate")
    # The rows at or above each score, from the highest score down.
    above = rows.groupby("score")["label"].agg(["sum", "size"])[::-1].cumsum()
    hits = np.append(0, above["sum"])
    misses = np.append(0, above["size"] - above["sum"])
    auc = metrics.auc(rows["label"], rows["score"])
    axes.plot(misses / max(1, misses[-1]), hits / max(1, hits[-1]), label=f"AUC {auc:.4f}")
    axes.axline((0, 0), slope=1, color="grey", linestyle=":")
    axes.legend(loc="lower right")
    return axes.figure


def _calibration(rows: pd.DataFrame) -> Figure:
    axes = _axes("Calibration, by tenth of the test rows", "mean score", "share clicked")
    mean_scores, click_rates, _ = metrics.calibration_bins(rows["label"], rows["score"])
    axes.plot(mean_scores, click_rates, marker="o")
    axes.axline((0, 0), slope=1, color="grey", linestyle=":")
    return axes.figure


def _bands(counts: pd.Series) -> pd.Series:
    edges = [-1, 0, 2, 5, 10, 30, 100, 1000, np.inf]
    names = ["0", "1-2", "3-5", "6-10", "11-30", "31-100", "101-1k", ">1k"]
    return pd.cut(counts, edges, labels=names)


def _auc_by(rows: pd.DataFrame, groups: pd.Series, name: str) -> Figure:
    axes = _axes(f"Test AUC by {name}", f"{name} (rows)", "AUC")
    aucs = {
        f"{group}\n({len(part):,})": metrics.auc(part["label"], part["score"])
        for group, part in rows.groupby(groups, observed=True)
        if part["label"].nunique() == 2
    }
    axes.bar_label(axes.bar(list(aucs), list(aucs.values())), fmt="%.3f", fontsize=8)
    axes.axhline(0.5, color="grey", linestyle=":")
    axes.set_ylim(min([0.45, *aucs.values()]) - 0.05, 1.03)
    axes.tick_params(axis="x", labelsize=8)
    return axes.figure


def of_table(table: pd.DataFrame, title: str, best_rule: float) -> Figure:
    figure = Figure((7, 1.6 + 0.35 * len(table)), layout="constrained")
    axes = figure.add_subplot(xlabel="test AUC: mean ± std over seeds")
    axes.set_title(title, parse_math=False)
    axes.errorbar(table["mean"], table.index, xerr=table["std"].fillna(0), fmt="o", capsize=3)
    axes.axvline(best_rule, color="grey", linestyle=":", label="best rule with no model")
    axes.invert_yaxis()
    axes.legend()
    return figure
