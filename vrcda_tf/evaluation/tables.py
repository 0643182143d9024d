"""Rows of cells as plain text, Markdown or LaTeX. Whatever a cell holds stays text."""

import re
import unicodedata
from collections.abc import Sequence
from typing import Literal

Style = Literal["text", "markdown", "latex"]
Rows = Sequence[Sequence[str]]

_MARKDOWN = r"[\\`*_<>|&~$]|(?<=\])[(:]"  # Brackets make no link without one of the last two.
_LATEX = {character: f"\\{character}" for character in "#$%&_{}"} | {
    "\\": r"\textbackslash{}",
    "^": r"\textasciicircum{}",
    "~": r"\textasciitilde{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",  # These two would be read as part of the `\\` before them.
    "*": "{*}",
}


def table(rows: Rows, style: Style, labels: int = 1) -> str:
    """The first row is the header. The first `labels` columns are set to the left, the rest to the right."""
    cells = [[escape(cell, style) for cell in row] for row in rows]
    widths = [max(3, *map(_width, column)) for column in zip(*cells, strict=True)]
    for row in cells:
        for i, cell in enumerate(row):
            padding = " " * (widths[i] - _width(cell))
            row[i] = cell + padding if i < labels else padding + cell
    if style == "text":
        return "\n".join("   ".join(row).rstrip() for row in cells)
    if style == "markdown":
        rule = ["-" * (width - 1) + ("-" if i < labels else ":") for i, width in enumerate(widths)]
        return "\n".join(f"| {' | '.join(row)} |" for row in [cells[0], rule, *cells[1:]])
    header, *body = (" & ".join(row) + r" \\" for row in cells)
    begin = rf"\begin{{tabular}}{{{'l' * labels}{'r' * (len(widths) - labels)}}}"
    return "\n".join([begin, r"\hline", header, r"\hline", *body, r"\hline", r"\end{tabular}"])


def remarks(lines: Sequence[str], style: Style) -> str:
    """Sentences to go under a table. In LaTeX they are comments."""
    if style == "latex":
        return "\n".join(f"% {escape(line, 'text')}" for line in lines)
    return "\n".join(("- " if style == "markdown" else "") + escape(line, style) for line in lines)


def escape(text: str, style: Style) -> str:
    text = "".join(character if character.isprintable() else " " for character in text)
    if style == "markdown":
        return re.sub(_MARKDOWN, r"\\\g<0>", text)
    if style == "latex":
        return re.sub(r"(?<![^ \[}])-(?=[\d ])", "$-$", "".join(_LATEX.get(c, c) for c in text))
    return text


def _width(text: str) -> int:
    return sum(2 if unicodedata.east_asian_width(character) in "WF" else 1 for character in text)
