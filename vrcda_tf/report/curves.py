"""Training curves, as places in a chart: percentages from its left and its top."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

History = Sequence[Mapping[str, Any]]

_OBJECTIVES = {"xe": ("loss", "Loss per word"), "scst": ("reward", "Reward per sample")}


class Point(NamedTuple):
    x: float
    y: float
    label: str


class Chart(NamedTuple):
    title: str
    lines: list[list[Point]]  # One a run. It is empty if the run has no such epochs.
    across: dict[str, float]  # Each tick's text and place.
    down: dict[str, float]


def charts(histories: Sequence[History]) -> dict[str, list[Chart]]:
    """Each phase's validation CIDEr and objective. The phases share their CIDEr axis."""
    ciders = {phase: _series(histories, phase, "CIDEr", 100) for phase in _OBJECTIVES}
    found = {}
    for phase, (key, title) in _OBJECTIVES.items():
        objective = _series(histories, phase, key, 1)
        wanted = [
            ("Validation CIDEr, greedy", ciders[phase], [*ciders["xe"], *ciders["scst"]], ".1f"),
            (title, objective, objective, ".3f"),
        ]
        if drawn := [_chart(*chart) for chart in wanted if any(chart[1])]:
            found[phase] = drawn
    return found


def ticks(low: float, high: float, least_step: float = 1e-3) -> list[float]:
    """Two to six round numbers, evenly spaced, from `low` or below to `high` or above."""
    rough = max((high - low or abs(high)) / 4, least_step)
    unit = 10.0 ** math.floor(math.log10(rough))
    step = next(unit * factor for factor in (1, 2, 5, 10) if unit * factor >= rough)
    first = math.floor(low / step)
    return [step * n for n in range(first, max(math.ceil(high / step), first + 1) + 1)]


def _series(histories: Sequence[History], phase: str, key: str, scale: float) -> list[dict[int, float]]:
    """Each run's values by epoch."""
    values = [{row["epoch"]: row[key] for row in rows if row["phase"] == phase} for rows in histories]
    return [{e: scale * v for e, v in run.items() if v is not None and math.isfinite(v)} for run in values]


def _chart(title: str, series: list[dict[int, float]], spanned: list[dict[int, float]], form: str) -> Chart:
    values = [value for run in spanned for value in run.values()]
    levels, last = ticks(min(values), max(values)), max(epoch for run in series for epoch in run)
    digits = max(0, -math.floor(math.log10(levels[1] - levels[0]) + 1e-6))

    def x(epoch: float) -> float:
        return round(100 * (epoch - 0.5) / last, 2)

    def y(value: float) -> float:
        return round(100 * (levels[-1] - value) / (levels[-1] - levels[0]), 2)

    return Chart(
        title,
        [[Point(x(e), y(v), f"epoch {e}: {v:{form}}") for e, v in run.items()] for run in series],
        {f"{epoch:g}": x(epoch) for epoch in ticks(0, last, 1) if 1 <= epoch <= last},
        {f"{level:.{digits}f}": y(level) for level in levels},
    )
