"""The studies' tables, made from the result files alone."""

import json
import pathlib
from typing import Any

import numpy as np

from vrcda_tf.evaluation import bootstrap, tables

Results = list[dict[str, Any]]

_PHASES = {"xe": "cross-entropy", "scst": "SCST"}
_BASELINE = "updown, resnet50"
# CIDEr over the baseline on COCO, as the VRCDA paper gives it.
_PUBLISHED = {"vrcda_pa": (0.3, 2.8), "vrcda_gc": (0.7, 3.3), "vrcda": (1.6, 3.9)}


def markdown(folder: pathlib.Path) -> str:
    systems: dict[str, Results] = {}
    for path in sorted(folder.glob("*.json")):
        result = json.loads(path.read_text(encoding="utf-8"))
        systems.setdefault(f"{result['model']}, {result['encoder']}", []).append(result)
    parts = [
        _scores(systems),
        _means(systems, "second_pass", "Validation CIDEr", 100, ".1f"),
        _means(systems, "gates", "Validation mean", 1, ".2f"),
        _means(systems, "parse_trees", "Test captions' parses", 1, ".4g"),
    ]
    return "\n\n".join(tables.table(rows, "markdown") for rows in parts if len(rows) > 1)


def _scores(systems: dict[str, Results]) -> list[list[str]]:
    """A difference is bootstrapped over images, each with its mean CIDEr over the seeds."""
    rows = [
        ["Test split", "Phase", "Seeds", "BLEU-4", "CIDEr ± deviation", "Over updown [95%]", "Paper, COCO"]
    ]
    for name, results in systems.items():
        for index, (phase, label) in enumerate(_PHASES.items()):
            bleu, cider = (
                100 * np.array([r["test"][phase][key] for r in results]) for key in ("Bleu_4", "CIDEr")
            )
            spread, gain = f" ± {cider.std(ddof=1):.1f}" if len(results) > 1 else "", ""
            if name != _BASELINE and _BASELINE in systems:
                pair = (
                    100 * np.mean([r["test_CIDEr"][phase] for r in x], 0)
                    for x in (results, systems[_BASELINE])
                )
                gap = bootstrap.paired(*pair)
                gain = f"{gap.value:+.1f} [{gap.low:+.1f}, {gap.high:+.1f}]"
            published = _PUBLISHED.get(results[0]["model"])
            scores = f"{bleu.mean():.1f}", f"{cider.mean():.1f}{spread}", gain
            rows.append(
                [name, label, str(len(results)), *scores, f"{published[index]:+}" if published else ""]
            )
    return rows


def _means(systems: dict[str, Results], key: str, title: str, scale: float, form: str) -> list[list[str]]:
    """A row for each measure under `key`, and a column for each system that has any."""
    columns = {name: [r[key] for r in results] for name, results in systems.items() if results[0][key]}

    def cell(seeds: Results, measure: str) -> str:
        return format(scale * np.mean([seed[measure] for seed in seeds]), form) if measure in seeds[0] else ""

    measures = dict.fromkeys(measure for seeds in columns.values() for measure in seeds[0])
    return [[title, *columns], *([m, *(cell(seeds, m) for seeds in columns.values())] for m in measures)]
