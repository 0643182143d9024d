"""How far a run has come. Each checkpoint holds this beside the weights."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from tfrecords_tools.io.terminal import printable
from vrcda_tf.runs.run import best_epoch
from vrcda_tf.runs.settings import Training


@dataclasses.dataclass
class Progress:
    phase: str = "xe"
    step: int = 0  # In this phase.
    all_steps: int = 0
    failures: int = 0  # Steps skipped in a row.
    totals: dict[str, float] = dataclasses.field(default_factory=dict)  # Of this epoch.
    history: list[dict[str, Any]] = dataclasses.field(default_factory=list)

    def epochs(self, phase: str) -> list[dict[str, Any]]:
        return [row for row in self.history if row["phase"] == phase]

    def is_over(self, phase: str, settings: Training) -> bool:
        rows = self.epochs(phase)
        best = best_epoch(rows)
        stalled = best is not None and 0 < settings.patience <= len(rows) - best["epoch"]
        return stalled or len(rows) >= settings.epochs(phase) or (phase, self.phase) == ("xe", "scst")

    def advance(self, steps: int, totals: Mapping[str, float]) -> None:
        self.step += steps
        self.all_steps += steps
        self.failures = self.failures + steps if totals["skipped"] == steps else 0
        # An epoch that an older version began may lack some totals, and then goes without them.
        self.totals = {name: self.totals.get(name, 0) + totals[name] for name in self.totals or totals}

    def end_epoch(self, validation: Mapping[str, Any], validation_seconds: float) -> dict[str, Any]:
        """Adds the epoch's row to the history, and returns it."""
        row = {"phase": self.phase, "epoch": len(self.epochs(self.phase)) + 1, **means(self.totals)}
        seconds = round(self.totals["seconds"] + validation_seconds, 1)
        self.history.append(
            row | {"CIDEr": None, **validation, "skipped": int(self.totals["skipped"]), "seconds": seconds}
        )
        self.totals = {}
        return self.history[-1]


def means(totals: Mapping[str, float]) -> dict[str, float]:
    """The loss and β per word, or the reward and its baseline per sample."""
    names, count = (("loss", "beta"), "words") if "loss" in totals else (("reward", "baseline"), "captions")
    return {name: totals[name] / max(totals[count], 1) for name in names if name in totals}


def describe(row: Mapping[str, Any]) -> str:
    """An epoch in one line."""
    parts = [f"{name} {row[name]:.3f}" for name in ("loss", "reward") if name in row]
    parts += [f"mean beta {row['beta']:.2g}"] if "beta" in row else []
    if row["CIDEr"] is not None:
        each = [f"{printable(name)} {100 * own['CIDEr']:.1f}" for name, own in row.get("folders", {}).items()]
        parts += [f"validation CIDEr {100 * row['CIDEr']:.1f}" + (f" ({', '.join(each)})" if each else "")]
    parts += [f"{row['skipped']} steps skipped for non-finite gradients"] if row["skipped"] else []
    return f"{row['phase']} epoch {row['epoch']}: {', '.join(parts)}, {row['seconds']:.0f} s"
