"""Rows of cells as plain text, Markdown or LaTeX. Whatever a cell holds stays text."""

import re
from collections.abc import Sequence
from typing import Literal

import tabulate

Style = Literal["text", "markdown", "latex"]
Rows = Sequence[Sequence[str]]

_FORMATS = {"text": "plain", "markdown": "pipe", "latex": "latex_raw"}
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
    header, *body = ([escape(cell, style) for cell in row] for row in rows)
    alignment = ["left"] * labels + ["right"] * (len(header) - labels)
    return tabulate.tabulate(body, header, _FORMATS[style], colalign=alignment, disable_numparse=True)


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
