"""A report's table of scores."""

from collections.abc import Sequence
from typing import NamedTuple

from vrcda_tf.evaluation import bootstrap, statistics
from vrcda_tf.evaluation.metrics import NAMES, Scores


class Cell(NamedTuple):
    value: str
    interval: str = ""


def rows(scores: Sequence[Scores]) -> dict[str, list[Cell]]:
    """A cell a run, and with two runs a third: the second's score less the first's. Then the statistics."""
    table = {}
    for metric in scores[0].metrics:
        tallies = [found.tallies[metric] for found in scores]
        table[NAMES[metric]] = [_cell(bootstrap.interval(tally), ".1f") for tally in tallies]
        if len(tallies) == 2:
            table[NAMES[metric]].append(_cell(bootstrap.paired(tallies[1], tallies[0]), "+.1f"))
    facts = [statistics.labelled(found.statistics) for found in scores]
    labels = [label for label in statistics.LABELS if any(label in column for column in facts)]
    return table | {label: [Cell(column.get(label, "–")) for column in facts] for label in labels}


def remarks(scores: Sequence[Scores]) -> list[str]:
    """What a reader of the table must know. A remark about one run alone has its letter."""
    lists = [found.remarks() for found in scores]
    lines = (
        line if all(line in other for other in lists) else f"{letter}: {line}"
        for letter, own in zip("AB", lists, strict=False)
        for line in own
    )
    return [*dict.fromkeys(lines)]


def _cell(found: bootstrap.Interval, form: str) -> Cell:
    value, low, high = (f"{100 * x:{form}}".replace("-", "−") for x in (found.value, found.low, found.high))
    return Cell(value, f"[{low}, {high}]")
