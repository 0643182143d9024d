"""The studies' figure, made from the result files alone."""

import pathlib

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from experiments.study.summary import Systems

_COLOURS = [*(f"C{n}" for n in range(10)), "black", "navy"]


def save(systems: Systems, path: pathlib.Path) -> None:
    with matplotlib.rc_context(
        {"svg.fonttype": "none", "svg.hashsalt": "", "axes.spines.top": False, "axes.spines.right": False}
    ):
        draw(systems).savefig(path, metadata={"Date": None, "Creator": None})


def draw(systems: Systems) -> Figure:
    """A colour a system, and a line a seed."""
    figure = Figure((11, 4), layout="constrained")
    curves, scores, sweep = figure.subplots(1, 3, width_ratios=(3, 2, 2))
    curves.set(title="Validation, greedy", xlabel="Epoch (filled: SCST)", ylabel="CIDEr")
    scores.set(title="Test, beam 3", xticks=(0, 1), xticklabels=("cross-entropy", "SCST"), xmargin=0.3)
    sweep.set(title="Validation, beam 3", xlabel="μ")
    legend = {}
    for index, (name, results) in enumerate(systems.items()):
        colour = _COLOURS[index % len(_COLOURS)]
        for result in results:
            history = result["history"]
            _line(curves, {n: row["CIDEr"] for n, row in enumerate(history, 1)}, colour, filled=False)
            _line(curves, {n: r["CIDEr"] for n, r in enumerate(history, 1) if r["phase"] == "scst"}, colour)
            _line(scores, {0: result["test"]["xe"]["CIDEr"], 1: result["test"]["scst"]["CIDEr"]}, colour)
            swept = {key: value for key, value in result["second_pass"].items() if key.startswith("μ = ")}
            _line(sweep, {float(key.split()[-1]): value for key, value in swept.items()}, colour)
        legend[name] = scores.lines[-1]
    figure.legend(legend.values(), legend.keys(), loc="outside lower center", ncols=5, frameon=False)
    return figure


def _line(axes: Axes, ciders: dict[float, float], colour: str, filled: bool = True) -> None:
    heights = 100 * np.array([*ciders.values()])
    axes.plot([*ciders], heights, "o-", color=colour, markersize=4, mfc=colour if filled else "white")
