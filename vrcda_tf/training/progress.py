"""How far a run has come. Each checkpoint holds this beside the weights."""

import dataclasses
from collections.abc import Mapping
from typing import Any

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
        self.totals = {name: self.totals.get(name, 0) + value for name, value in totals.items()}

    def end_epoch(self, cider: float | None, validation_seconds: float) -> dict[str, Any]:
        """Adds the epoch's row to the history, and returns it."""
        row = {"phase": self.phase, "epoch": len(self.epochs(self.phase)) + 1, **means(self.totals)}
        seconds = round(self.totals["seconds"] + validation_seconds, 1)
        self.history.append(
            row | {"CIDEr": cider, "skipped": int(self.totals["skipped"]), "seconds": seconds}
        )
        self.totals = {}
        return self.history[-1]


def means(totals: Mapping[str, float]) -> dict[str, float]:
    """The loss a word, or the reward a sample."""
    name, count = ("loss", "words") if "loss" in totals else ("reward", "captions")
    return {name: totals[name] / max(totals[count], 1)}
