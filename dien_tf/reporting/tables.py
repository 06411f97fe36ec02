"""Runs of several models and seeds as the paper's tables: Markdown, CSV, LaTeX and a plot."""

import math
import textwrap
from pathlib import Path
from typing import Generic, Protocol, TypeVar

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from numpy.typing import NDArray

from dien_tf.core import files
from dien_tf.evaluation import intervals
from dien_tf.evaluation.results import Results
from dien_tf.reporting import figures, markup, published, summary
from dien_tf.reporting.flags import differing_flags


class ScoredRun(Protocol):
    """What a table needs of a run."""

    results: Results

    @property
    def predictions(self) -> pd.DataFrame: ...

    def test_scores(self) -> NDArray[np.float32]: ...


RunT = TypeVar("RunT", bound=ScoredRun)


class Table(Generic[RunT]):
    """The same test rows, scored by every run.

    Attributes:
        frame: For each model, `mean`, `std`, `runs`, and its `difference` from the reference model
            with that difference's 95% interval, `low` to `high`.
        runs: Each model's runs.
        options: The preset and every option that differs from it, as flags.
    """

    def __init__(self, folder: Path, runs: dict[str, list[RunT]]) -> None:
        self.folder, self.runs = folder, runs
        self.reference = "dien" if "dien" in runs else list(runs)[-1]
        self._results = runs[self.reference][0].results
        self.options = differing_flags(
            [run.results.config for each in runs.values() for run in each]
        )
        audit = self._results.audit
        self._best_rule = audit.best_rule_auc if audit else math.nan
        self._papers = published.columns_for(self._results)
        self.frame = self._compare()

    def _compare(self) -> pd.DataFrame:
        runs = self.runs
        aucs = pd.DataFrame(
            {model: [run.results.test.auc for run in runs[model]] for model in runs}
        )
        frame = pd.DataFrame({"mean": aucs.mean(), "std": aucs.std(), "runs": len(aucs)})
        frame["difference"] = aucs.mean() - aucs[self.reference].mean()

        rows = runs[self.reference][0].predictions
        users, _ = pd.factorize(rows["user"])
        scores = {model: [run.test_scores() for run in runs[model]] for model in runs}
        bounds = intervals.paired_differences(rows["label"], users, scores, self.reference)
        frame[["low", "high"]] = np.array(list(bounds.values()))

        for dataset in self._papers:
            found = [published.FIGURES.get((dataset, model)) for model in runs]
            frame[f"paper_{dataset}"] = [figure.mean if figure else None for figure in found]
        return frame

    def __str__(self) -> str:
        return f"{self.markdown()}\nSaved in {self.folder} as table.md, .csv, .tex and .png"

    def write(self) -> None:
        contents = {
            "md": self.markdown().encode(),
            "tex": self.latex().encode(),
            "csv": self.frame.assign(options=self.options).to_csv(index_label="model").encode(),
            "png": figures.png(self._figure()),
        }
        for suffix, content in contents.items():
            with files.atomic(self.folder / f"table.{suffix}") as draft:
                draft.write_bytes(content)

    def markdown(self) -> str:
        tables = [markup.markdown_table(title, rows) for title, rows in self._sections().items()]
        notes = "\n".join(f"- {markup.markdown_escaped(note)}" for note in self._notes())
        return "\n\n".join([*tables, f"Options:\n\n    {self.options}", notes]) + "\n"

    def latex(self) -> str:
        comments = [f"% {note}" for note in [f"Options: {self.options}", *self._notes()]]
        tables = [markup.latex_table(title, rows) for title, rows in self._sections().items()]
        return "\n".join([*comments, *tables]) + "\n"

    def _figure(self) -> Figure:
        title = f"{self._results.data.name}, preset {self._results.config['preset']}"
        figure = figures.of_table(self.frame, title, self._best_rule)
        lines = textwrap.wrap(self.options, width=95, break_on_hyphens=False)
        figure.supxlabel("\n".join(lines), fontsize=8, family="monospace", parse_math=False)
        figure.set_figheight(figure.get_figheight() + 0.14 * len(lines))  # inches
        return figure

    def _sections(self) -> dict[str, list[list[str]]]:
        """The cells of each table, header first, by its title."""
        header = ["model", "test AUC", f"minus {self.reference} (95% interval)"]
        header += [f"the paper, {dataset.title()}" for dataset in self._papers]
        return {
            title: [header, *map(self._row, models)]
            for title, models in self._models_by_title().items()
        }

    def _models_by_title(self) -> dict[str, list[str]]:
        """The paper's tables, or just one of them if it holds every model.

        A model that is in none of the paper's tables joins each of them.
        """
        split = self._results.config["split"]
        others = [model for model in self.runs if model not in published.models_for(split)]
        tables = {}
        for title, listed in published.TABLES[split].items():
            models = [model for model in listed if model in self.runs] + others
            if len(models) == len(self.runs):
                return {title: models}
            tables[title] = models
        return tables

    def _row(self, model: str) -> list[str]:
        row = self.frame.loc[model]
        auc = f"{row['mean']:.4f}"
        if row["runs"] > 1:
            auc += f" ± {row['std']:.4f}"
        gap = ""
        if model != self.reference:
            gap = f"{row['difference']:+.4f} ({row['low']:+.4f}, {row['high']:+.4f})"
        papers = [str(published.FIGURES.get((dataset, model), "")) for dataset in self._papers]
        return [model, auc, gap, *papers]

    def _notes(self) -> list[str]:
        results, audit = self._results, self._results.audit
        notes = [
            f"{summary.data_line(results)}. Fingerprint {results.data.fingerprint}.",
            f"Preset {results.config['preset']}: mean ± std of {len(self.runs[self.reference])} "
            f"seed(s) on {results.test.rows:,} test rows. The intervals resample test users.",
            f"Against the paper: {published.comparability(results)}.",
            *(f"{name.capitalize()}: {text}." for name, text in summary.audit_lines(audit).items()),
            *(f"Warning: {text}." for text in results.warnings),
        ]
        if beaten := self.frame.index[self.frame["mean"] <= self._best_rule].tolist():
            notes.append(f"Warning: the rule with no model beats {', '.join(beaten)}.")
        return [" ".join(note.split()) for note in notes]
