"""The shipped model's final figures, from the test pictures and through `vrcda caption`."""

import json
import pathlib
import random
import shlex
import subprocess
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from experiments.shipped import measures, verdicts
from experiments.shipped.datasets import Datasets, Rows

_VRCDA = (sys.executable, "-m", "vrcda_tf")
_JUDGED_SETS, _JUDGED_PICTURES = ("things", "everyday", "coco44k"), 50


def test(datasets: Datasets, work_dir: pathlib.Path) -> None:
    own_names = f"--names={datasets.folder / 'everyday/unseen-names.txt'}"
    for name, flags in {
        "everyday": [],
        "things": [],
        "unseen": [own_names],
        "coco44k": ["--style=coco"],
    }.items():
        rows = datasets.rows(name, "test")
        captions = [
            found["caption"] for found in _caption(datasets, rows, work_dir / f"test-{name}.jsonl", flags)
        ]
        print(f"{name}: {measures.summary(datasets, rows, captions, java=True)}", flush=True)


def judge(datasets: Datasets, work_dir: pathlib.Path, rival: str) -> None:
    """Compares blind with another model. `rival` is its `vrcda` command, such as an earlier version's."""
    rows = [
        r
        for name in _JUDGED_SETS
        for r in random.Random(0).sample(datasets.rows(name, "test"), _JUDGED_PICTURES)
    ]
    systems = {
        name: _caption(datasets, rows, work_dir / f"judged-{name}.jsonl", command=command)
        for name, command in {"shipped": _VRCDA, "rival": shlex.split(rival)}.items()
    }
    pairs = {
        name: [(row["file_name"], own["caption"]) for row, own in zip(rows, found, strict=True)]
        for name, found in systems.items()
    }
    judged = verdicts.judged([*pairs["shipped"], *pairs["rival"]], datasets.folder, work_dir / "test-sheets")
    wrong = {}
    for name, found in systems.items():
        own = np.array([judged[pair] for pair in pairs[name]])
        wrong[name], confidences = own == "wrong", np.array([row["confidence"] for row in found])
        by_set = dict(
            zip(_JUDGED_SETS, wrong[name].reshape(-1, _JUDGED_PICTURES).sum(1).tolist(), strict=True)
        )
        print(f"{name}: {measures.calibration(confidences, ~wrong[name])}")
        print(f"  Wrong: {by_set}. {sum(own == 'misses')} miss the subject.")
    draws = np.random.default_rng(0).integers(len(rows), size=(10_000, len(rows)))
    low, high = np.percentile(wrong["shipped"][draws].sum(1) / wrong["rival"][draws].sum(1), [2.5, 97.5])
    print(
        f"Wrong {wrong['shipped'].sum() / wrong['rival'].sum():.2f} times as often [{low:.2f}, {high:.2f}]."
    )


def _caption(
    datasets: Datasets,
    rows: Rows,
    out: pathlib.Path,
    flags: Sequence[str] = (),
    command: Sequence[str] = _VRCDA,
) -> list[dict[str, Any]]:
    paths = [str(datasets.path(row)) for row in rows]
    if not out.exists():
        subprocess.run([*command, "caption", f"--out={out}", *flags, *paths], check=True)
    found = {row["image"]: row for row in map(json.loads, out.read_text().splitlines())}
    return [found[path] for path in paths]
