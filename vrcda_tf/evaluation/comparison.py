"""Several systems' scores side by side, each with its interval, and a paired test of each difference."""

import dataclasses
import itertools
from collections.abc import Mapping
from typing import Any

from tfrecords_tools.io.errors import require
from vrcda_tf.evaluation import bootstrap, statistics, tables
from vrcda_tf.evaluation.bootstrap import Difference, Interval
from vrcda_tf.evaluation.metrics import NAMES, Scores


@dataclasses.dataclass(frozen=True)
class Comparison:
    scores: Mapping[str, Scores]  # By system.
    intervals: dict[str, dict[str, Interval]]  # By system and metric.
    differences: dict[tuple[str, str], dict[str, Difference]]  # By (system, baseline) and metric.
    resamples: int

    def as_dict(self) -> dict[str, Any]:
        return {
            "systems": {
                name: {**scores.as_dict(), "intervals": _plain(self.intervals[name])}
                for name, scores in self.scores.items()
            },
            "differences": [
                {"system": name, "baseline": baseline, **_plain(gaps)}
                for (name, baseline), gaps in self.differences.items()
            ],
            "resamples": self.resamples,
        }

    def table(self, style: tables.Style = "text") -> str:
        """The scores × 100, then their differences, then how they were found."""
        parts = [tables.table(self._score_rows(), style), tables.table(self._difference_rows(), style, 2)]
        return "\n\n".join([*parts, tables.remarks(self._remarks(), style)])

    def _score_rows(self) -> list[list[str]]:
        columns = [
            {NAMES[metric]: _shown(interval, ".1f") for metric, interval in self.intervals[name].items()}
            | statistics.labelled(scores.statistics)
            for name, scores in self.scores.items()
        ]
        return [
            ["", *self.scores],
            *([label, *(column[label] for column in columns)] for label in columns[0]),
        ]

    def _difference_rows(self) -> list[list[str]]:
        rows = [["Pair", "Metric", "Difference", "p"]]
        for (name, baseline), gaps in self.differences.items():
            for i, (metric, gap) in enumerate(gaps.items()):
                p = f"{gap.p:.3f}" if gap.p >= 0.001 else "< 0.001"
                rows.append(["" if i else f"{name} - {baseline}", NAMES[metric], _shown(gap, "+.1f"), p])
        return rows

    def _remarks(self) -> list[str]:
        remarks = {name: scores.remarks() for name, scores in self.scores.items()}
        common = [line for line in next(iter(remarks.values())) if all(line in r for r in remarks.values())]
        own = [f"{name}: {line}" for name, lines in remarks.items() for line in lines if line not in common]
        method = (
            f"95% intervals and two-sided p from {self.resamples:,} paired resamples of the images that "
            "every system captions."
        )
        return [method, *common, *own]


def compare(scores: Mapping[str, Scores], *, resamples: int = 1000, seed: int = 0) -> Comparison:
    """Tests each system against each one before it. `scores` come from one call of `metrics.score_all`."""
    require(len(scores) > 1, "A comparison needs two systems or more.")
    shapes = {(s.tokenizer, tuple(s.metrics), tuple(s.per_image["CIDEr"])) for s in scores.values()}
    require(len(shapes) == 1, "The systems were not scored alike. Score them together with `score_all`.")
    drawn = {
        name: {metric: bootstrap.resample(tally, resamples, seed) for metric, tally in found.tallies.items()}
        for name, found in scores.items()
    }
    intervals = {name: {metric: r.interval() for metric, r in row.items()} for name, row in drawn.items()}
    differences = {
        (name, baseline): {metric: r.minus(drawn[baseline][metric]) for metric, r in drawn[name].items()}
        for baseline, name in itertools.combinations(scores, 2)
    }
    return Comparison(scores, intervals, differences, resamples)


def _plain(intervals: Mapping[str, Interval]) -> dict[str, dict[str, float]]:
    return {metric: dataclasses.asdict(interval) for metric, interval in intervals.items()}


def _shown(interval: Interval, form: str) -> str:
    return f"{100 * interval.value:{form}} [{100 * interval.low:{form}}, {100 * interval.high:{form}}]"
