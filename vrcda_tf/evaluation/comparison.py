"""Several systems' scores side by side, each with its interval, and a paired test of each difference."""

import dataclasses
import itertools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from tfrecords_tools.io.errors import require
from vrcda_tf.evaluation import bootstrap, statistics, tables
from vrcda_tf.evaluation.bootstrap import Difference, Interval
from vrcda_tf.evaluation.metrics import NAMES, Scores
from vrcda_tf.evaluation.stored import Settings


@dataclasses.dataclass(frozen=True)
class Comparison:
    """What `vrcda compare` finds. Printed, it is that command's tables."""

    scores: Mapping[str, Scores]  # By system. Of several seeds, their mean.
    intervals: dict[str, dict[str, Interval]]  # By system and metric.
    differences: dict[tuple[str, str], dict[str, Difference]]  # By (system, baseline) and metric.
    resamples: int
    seeds: Mapping[str, Sequence[Scores]]  # Of each system that has several.
    settings: Settings | None = None  # How the runs wrote their captions. None if there is no run.

    def __str__(self) -> str:
        return self.table()

    def as_dict(self) -> dict[str, Any]:
        """What `--json` prints."""
        systems = {
            name: {**scores.as_dict(), "intervals": _plain(self.intervals[name])}
            for name, scores in self.scores.items()
        }
        for name, seeds in self.seeds.items():
            systems[name]["seeds"] = [scores.as_dict() for scores in seeds]
        return {
            "systems": systems,
            "differences": [
                {"system": name, "baseline": baseline, **_plain(gaps)}
                for (name, baseline), gaps in self.differences.items()
            ],
            "resamples": self.resamples,
            "settings": self.settings and dataclasses.asdict(self.settings),
        }

    def table(self, style: tables.Style = "text") -> str:
        """The scores × 100, then their differences, then how they were found."""
        parts = [tables.table(self.score_rows(), style), tables.table(self._difference_rows(), style, 2)]
        return "\n\n".join([*parts, tables.remarks(self._remarks(), style)])

    def score_rows(self) -> list[list[str]]:
        """A header, and then a row for each metric and statistic, with a column for each system."""
        columns = [
            {NAMES[metric]: shown(interval, ".1f") for metric, interval in self.intervals[name].items()}
            | statistics.labelled(scores.statistics)
            for name, scores in self.scores.items()
        ]
        labels = [
            label for label in (*NAMES.values(), *statistics.LABELS) if any(label in c for c in columns)
        ]
        return [["", *self.scores], *([label, *(c.get(label, "") for c in columns)] for label in labels)]

    def _difference_rows(self) -> list[list[str]]:
        rows = [["Pair", "Metric", "Difference", "p"]]
        for (name, baseline), gaps in self.differences.items():
            for i, (metric, gap) in enumerate(gaps.items()):
                p = f"{gap.p:.3f}" if gap.p >= 0.001 else "< 0.001"
                rows.append(["" if i else f"{name} - {baseline}", NAMES[metric], shown(gap, "+.1f"), p])
        return rows

    def _remarks(self) -> list[str]:
        method = [
            f"95% intervals and two-sided p from {self.resamples:,} paired resamples of the images that "
            f"every system captions{', and of the seeds' if self.seeds else ''}."
        ]
        if self.settings:
            method.append(f"Every run is decoded with {self.settings.flags()}.")
        for name, seeds in self.seeds.items():
            each = ", ".join(f"{100 * scores.metrics['CIDEr']:.1f}" for scores in seeds)
            method.append(f"{name}: The mean of {len(seeds)} seeds, whose CIDEr is {each}.")
        return method + self.notes()

    def notes(self) -> list[str]:
        """The tokenizer and the scores' notes. One that is not of every system has its system's name."""
        remarks = {name: scores.remarks() for name, scores in self.scores.items()}
        common = [line for line in next(iter(remarks.values())) if all(line in r for r in remarks.values())]
        own = [f"{name}: {line}" for name, lines in remarks.items() for line in lines if line not in common]
        return common + own


def compare(
    scores: Mapping[str, Scores | Sequence[Scores]], *, resamples: int = 1000, seed: int = 0
) -> Comparison:
    """Tests each system against each one before it.

    Args:
        scores: Each system's scores, or those of each of its seeds, all from one call of `metrics.score_all`.
        resamples: How many times to resample the images and the seeds.
        seed: The seed of the resamples.

    Returns:
        The scores with their intervals, and the differences.
    """
    groups = {name: [found] if isinstance(found, Scores) else [*found] for name, found in scores.items()}
    require(groups and all(groups.values()), "Give each system the scores of one seed at least.")
    every = itertools.chain(*groups.values())
    shapes = {(s.tokenizer, tuple(s.metrics), tuple(s.per_image["CIDEr"])) for s in every}
    require(len(shapes) == 1, "The systems were not scored alike. Score them together with `score_all`.")
    drawn = {
        name: {
            metric: bootstrap.resample_seeds([s.tallies[metric] for s in group], resamples, seed, number)
            for metric in group[0].tallies
        }
        for number, (name, group) in enumerate(groups.items())
    }
    intervals = {name: {metric: r.interval() for metric, r in row.items()} for name, row in drawn.items()}
    differences = {
        (name, baseline): {metric: r.minus(drawn[baseline][metric]) for metric, r in drawn[name].items()}
        for baseline, name in itertools.combinations(scores, 2)
    }
    means = {name: _mean(group) for name, group in groups.items()}
    seeds = {name: group for name, group in groups.items() if len(group) > 1}
    return Comparison(means, intervals, differences, resamples, seeds)


def _mean(seeds: Sequence[Scores]) -> Scores:
    def mean(rows: Sequence[Mapping[Any, float]]) -> dict[Any, float]:
        keys = [key for key in rows[0] if all(key in row for row in rows)]
        return dict(zip(keys, np.mean([[row[key] for key in keys] for row in rows], 0).tolist(), strict=True))

    if len(seeds) == 1:
        return seeds[0]
    return Scores(
        metrics=mean([scores.metrics for scores in seeds]),
        per_image={name: mean([scores.per_image[name] for scores in seeds]) for name in seeds[0].per_image},
        statistics=mean([scores.statistics for scores in seeds]),
        tokenizer=seeds[0].tokenizer,
        notes=[*dict.fromkeys(note for scores in seeds for note in scores.notes)],
        constant_caption=seeds[0].constant_caption,
    )


def _plain(intervals: Mapping[str, Interval]) -> dict[str, dict[str, float]]:
    return {metric: dataclasses.asdict(interval) for metric, interval in intervals.items()}


def shown(interval: Interval, form: str) -> str:
    """Such as `87.7 [85.7, 89.7]`."""
    return f"{100 * interval.value:{form}} [{100 * interval.low:{form}}, {100 * interval.high:{form}}]"
