"""The studies' tables, made from the result files alone."""

import json
import pathlib
from typing import Any

import numpy as np

from vrcda_tf.evaluation import bootstrap, tables, tallies

Results = list[dict[str, Any]]
Systems = dict[str, Results]  # The seeds of each model and encoder.

_PHASES = {"xe": "cross-entropy", "scst": "SCST"}
_RESAMPLES = 2000
_BASELINE = "updown"
# Each data set's, unless another is named.
_ENCODERS = {"flickr8k": "resnet50", "coco44k": "siglip_base", "ucm": "siglip_base"}
_PAIRS = (("vrcda", "updown"), ("onlstm", "soft_attention"))
_GATES = ("vrcda", "vrcda_softmax")  # The same model with the default gate, and with the one that shuts.
_BETAS = ("β, function words", "β, content words")
# CIDEr over the baseline on COCO, as the papers give it. The ON-LSTM paper's baseline is soft attention.
_PUBLISHED = {
    "vrcda_pa": {"xe": "+0.3", "scst": "+2.8"},
    "vrcda_gc": {"xe": "+0.7", "scst": "+3.3"},
    "vrcda": {"xe": "+1.6", "scst": "+3.9"},
    "onlstm": {"xe": "+3.4"},
}

_INTRODUCTION = """\
# The full tables of Flickr8k

`python -m experiments.study tables` writes this page. [The manual](../../../docs/study.md) has the findings.

The encoder is ResNet-50 unless another is named, and the photos were squashed to 224 × 224. `vrcda` has the
default gate, and `vrcda_reread` a sigmoid one with neither a loss nor dropout for the draft. Every other gate
is `--beta=softmax`. `updown_wide` has as many weights as `vrcda_softmax`. Scores are at beam 3 unless they
say greedy, and the deviation is over seeds. Minutes are by the clock, and some runs shared their cores.

![Validation CIDEr by epoch, test CIDEr by phase, and validation CIDEr by μ](plots.svg)
"""


def read(folder: pathlib.Path, dataset: str = "flickr8k") -> Systems:
    """One data set's results. The baseline comes first, and other encoders last."""
    stored = [json.loads(path.read_text(encoding="utf-8")) for path in sorted(folder.glob("*.json"))]
    results, usual = [r for r in stored if r.get("dataset", "flickr8k") == dataset], _ENCODERS[dataset]
    systems: Systems = {}
    for result in sorted(results, key=lambda r: (r["encoder"] != usual, r["model"] != _BASELINE)):
        encoder = "" if result["encoder"] == usual else f" on {result['encoder']}"
        systems.setdefault(result["model"] + encoder, []).append(result)
    return systems


def headline(systems: Systems) -> str:
    """One table: each model's test CIDEr, and each paper's model against that paper's own baseline."""
    rows = [["Test CIDEr [95%]", *_PHASES.values(), "Paper, COCO"]]
    for name, results in systems.items():
        means = (100 * np.mean([r["test"][phase]["CIDEr"] for r in results]) for phase in _PHASES)
        rows.append([name, *(f"{mean:.1f}" for mean in means), ""])
    for name, baseline in _PAIRS:
        if name in systems and baseline in systems:
            gaps = (_difference(systems[name], systems[baseline], phase) for phase in _PHASES)
            rows.append([f"{name} − {baseline}", *gaps, ", ".join(_PUBLISHED[name].values())])
    return tables.table(rows, "markdown")


def page(systems: Systems) -> str:
    """The README of the results folder."""
    return f"{_INTRODUCTION}\n{markdown(systems)}\n"


def markdown(systems: Systems) -> str:
    parts = [
        _scores(systems),
        _gate_cost(systems),
        _gates_by_seed(systems),
        _means(systems, "second_pass", "Validation CIDEr", 100, ".1f"),
        _means(systems, "gates", "Validation mean", 1, ".2g"),
        _means(systems, "parse_trees", "Test captions' parses", 1, ".4g"),
        _runs(systems),
    ]
    return "\n\n".join(tables.table(rows, "markdown") for rows in parts if len(rows) > 1)


def _scores(systems: Systems) -> list[list[str]]:
    rows = [
        ["Test split", "Phase", "Seeds", "BLEU-4", "CIDEr ± deviation", "Over updown [95%]", "Paper, COCO"]
    ]
    for name, results in systems.items():
        for phase, label in _PHASES.items():
            bleu, cider = (
                100 * np.array([r["test"][phase][key] for r in results]) for key in ("Bleu_4", "CIDEr")
            )
            spread, gain = f" ± {cider.std(ddof=1):.1f}" if len(results) > 1 else "", ""
            if name != _BASELINE and _BASELINE in systems:
                gain = _difference(results, systems[_BASELINE], phase)
            scores = f"{bleu.mean():.1f}", f"{cider.mean():.1f}{spread}", gain
            rows.append([name, label, str(len(results)), *scores, _PUBLISHED.get(name, {}).get(phase, "")])
    return rows


def _difference(results: Results, others: Results, phase: str) -> str:
    """The gap in mean CIDEr, bootstrapped over the test images and over each system's seeds."""

    def resampled(seeds: Results, system: int) -> bootstrap.Resampled:
        scores = [tallies.mean(100 * np.array(seed["test_CIDEr"][phase])) for seed in seeds]
        return bootstrap.resample_seeds(scores, _RESAMPLES, 0, system)

    gap = resampled(results, 0).minus(resampled(others, 1))
    return f"{gap.value:+.1f} [{gap.low:+.1f}, {gap.high:+.1f}]"


def _gate_cost(systems: Systems) -> list[list[str]]:
    if not systems.keys() >= set(_GATES):
        return []
    default, softmax = (systems[name] for name in _GATES)
    gaps = [_difference(default, softmax, phase) for phase in _PHASES]
    return [["Test CIDEr [95%]", *_PHASES.values()], [" − ".join(_GATES), *gaps]]


def _gates_by_seed(systems: Systems) -> list[list[str]]:
    rows = [["Validation mean", "Seed", *_BETAS]]
    for name in _GATES:
        for result in systems.get(name, []):
            rows.append([name, str(result["seed"]), *(f"{result['gates'][kind]:.2g}" for kind in _BETAS)])
    return rows


def _means(systems: Systems, key: str, title: str, scale: float, form: str) -> list[list[str]]:
    """A row for each measure under `key`, and a column for each system that has any."""
    columns = {name: [r[key] for r in results] for name, results in systems.items() if results[0][key]}

    def cell(seeds: Results, measure: str) -> str:
        return format(scale * np.mean([seed[measure] for seed in seeds]), form) if measure in seeds[0] else ""

    measures = dict.fromkeys(measure for seeds in columns.values() for measure in seeds[0])
    return [[title, *columns], *([m, *(cell(seeds, m) for seeds in columns.values())] for m in measures)]


def _runs(systems: Systems) -> list[list[str]]:
    rows = [["Run", "Seed", "Weights", "Greedy validation CIDEr", "after SCST", "Minutes", "CPU"]]
    for name, results in systems.items():
        for result in results:
            history = result["history"]
            best = (max(row["CIDEr"] for row in history if row["phase"] == phase) for phase in _PHASES)
            cost = f"{sum(row['seconds'] for row in history) / 60:.0f}", result["cpu"]
            size = f"{result['weights'] / 1e6:.1f} M"
            rows.append([name, str(result["seed"]), size, *(f"{100 * x:.1f}" for x in best), *cost])
    return rows
