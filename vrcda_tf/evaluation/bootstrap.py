"""Intervals and paired tests, by resampling images."""

import dataclasses
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from tfrecords_tools.io.errors import require
from vrcda_tf.evaluation import tallies
from vrcda_tf.evaluation.tallies import Tally

MIN_RESAMPLES, MAX_RESAMPLES = 100, 100_000


@dataclasses.dataclass(frozen=True)
class Interval:
    """A score, and the middle 95% of its resamples."""

    value: float
    low: float
    high: float


@dataclasses.dataclass(frozen=True)
class Difference(Interval):
    p: float  # Two-sided: twice the share of resamples on the rarer side of zero.


@dataclasses.dataclass(frozen=True)
class Resampled:
    """A score on all the images and on each resample. Two of the same seed are paired."""

    value: float
    samples: np.ndarray

    def interval(self) -> Interval:
        return Interval(self.value, *np.percentile(self.samples, [2.5, 97.5]).tolist())

    def minus(self, other: "Resampled") -> Difference:
        gaps = self.samples - other.samples
        rarer = min(int((gaps <= 0).sum()), int((gaps >= 0).sum()))
        interval = Resampled(self.value - other.value, gaps).interval()
        return Difference(**dataclasses.asdict(interval), p=min(1.0, 2 * (rarer + 1) / (len(gaps) + 1)))


def paired(scores: ArrayLike, baseline: ArrayLike, *, resamples: int = 1000, seed: int = 0) -> Difference:
    """The mean of per-image scores, such as CIDEr's, minus that of `baseline` for the same images."""
    ours, theirs = np.asarray(scores), np.asarray(baseline)
    require(ours.ndim == 1 and ours.size, "Give one score for each image, as a flat array.")
    require(ours.shape == theirs.shape, "Pairs need the same images on both sides.")
    require(np.isfinite([ours, theirs]).all(), "A score is NaN or infinite. Leave that image out of both.")
    first, second = (resample(tallies.mean(side), resamples, seed) for side in (ours, theirs))
    return first.minus(second)


def resample(tally: Tally, resamples: int, seed: int) -> Resampled:
    """Draws as many images as there are, with replacement, and scores their pooled counts."""
    check(resamples, seed)
    images, random = len(tally.counts), np.random.default_rng(seed)
    draws = (np.bincount(random.integers(images, size=images), minlength=images) for _ in range(resamples))
    return Resampled(tally.score, tally.formula(np.array([times @ tally.counts for times in draws])))


def resample_seeds(seeds: Sequence[Tally], resamples: int, seed: int, system: int) -> Resampled:
    """The mean score of a system's training seeds. Each resample draws the seeds anew, as well as the images.

    Every system gets the same draws of images. Its number, `system`, gives it draws of seeds of its own,
    since one system's seeds have nothing in common with another's.
    """
    each = [resample(tally, resamples, seed) for tally in seeds]
    draws = np.random.default_rng([seed, 1 + system]).integers(len(each), size=(len(each), resamples))
    samples = np.take_along_axis(np.array([one.samples for one in each]), draws, 0)
    return Resampled(float(np.mean([one.value for one in each])), samples.mean(0))


def check(resamples: int, seed: int) -> None:
    require(
        MIN_RESAMPLES <= resamples <= MAX_RESAMPLES,
        f"--resamples must be from {MIN_RESAMPLES} to {MAX_RESAMPLES:,}.",
    )
    require(seed >= 0, "--seed must be 0 or more.")
