"""Rows of text cells as Markdown or LaTeX. The first row is the header."""

import re


def markdown_table(title: str, rows: list[list[str]]) -> str:
    header, *body = rows
    rule = ["---"] * len(header)
    lines = [f"| {' | '.join(cells)} |" for cells in [header, rule, *body]]
    return "\n".join([f"## {title}", "", *lines])


def markdown_escaped(text: str) -> str:
    return re.sub(r"([\\`*_<\[|$])", r"\\\1", text)


def latex_table(title: str, rows: list[list[str]]) -> str:
    header, *body = rows
    alignment = "l" + "c" * (len(header) - 1)
    lines = [
        r"\begin{table}",
        r"\caption{" + title + "}",
        r"\begin{tabular}{" + alignment + "}",
        r"\hline",
        _latex_row(header),
        r"\hline",
        *map(_latex_row, body),
        r"\hline",
        r"\end{tabular}",
        r"\end{table}",
    ]
    return "\n".join(lines)


def _latex_row(cells: list[str]) -> str:
    escaped = re.sub("([_%])", r"\\\1", " & ".join(cells))
    return escaped.replace("±", r"$\pm$") + r" \\"
