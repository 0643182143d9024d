import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pycocoevalcap.bleu.bleu import Bleu

from tests.evaluation import scenes
from tfrecords_tools.io.errors import UserError
from vrcda_tf.evaluation import bootstrap, tallies

SCORES = st.lists(st.tuples(st.floats(0, 10), st.floats(0, 10)), min_size=1, max_size=20).map(np.transpose)


def test_a_mean_gets_the_normal_interval():
    scores = np.random.default_rng(1).normal(1, 0.5, 1000)
    margin = 1.96 * scores.std() / np.sqrt(1000)
    found = bootstrap.resample(tallies.mean(scores), 4000, seed=0).interval()
    assert found.value == pytest.approx(scores.mean())
    assert [found.value - found.low, found.high - found.value] == pytest.approx([margin] * 2, rel=0.06)


def test_pairing_sees_a_gap_that_the_spread_of_images_hides():
    random = np.random.default_rng(2)
    baseline, gaps = random.normal(1, 5, 400), random.normal(size=400)
    gaps = (gaps - gaps.mean()) / gaps.std() + 1.96 / np.sqrt(400)  # On the edge of p = 0.05.
    found = bootstrap.paired(baseline + gaps, baseline, resamples=5000)
    assert (found.low, found.value, found.high) == pytest.approx((0, 0.098, 0.196), abs=0.006)
    assert found.p == pytest.approx(0.05, abs=0.012)


def test_bleu_resamples_are_corpus_bleu_of_the_drawn_images():
    captions, references = scenes.captions(30, 0.5), scenes.references(30)
    tally = tallies.bleu([(captions[i], references[i]) for i in range(30)])["Bleu_4"]
    random, expected = np.random.default_rng(3), []
    for _ in range(10):
        drawn = dict(enumerate(random.integers(30, size=30)))
        truth, tested = (
            {k: references[i] for k, i in drawn.items()},
            {k: [captions[i]] for k, i in drawn.items()},
        )
        expected.append(Bleu().compute_score(truth, tested, verbose=0)[0][3])
    assert bootstrap.resample(tally, 100, seed=3).samples[:10] == pytest.approx(expected)
    assert abs(tally.score - tally.per_image.mean()) > 0.01


@given(SCORES)
def test_swapping_the_systems_mirrors_the_difference(scores):
    one, other = bootstrap.paired(*scores, resamples=100), bootstrap.paired(*scores[::-1], resamples=100)
    assert (one.value, one.low, one.high, one.p) == pytest.approx(
        (-other.value, -other.high, -other.low, other.p)
    )
    assert 0 < one.p <= 1
    assert bootstrap.paired(scores[0], scores[0], resamples=100) == bootstrap.Difference(0, 0, 0, p=1)


@pytest.mark.parametrize(
    ("arguments", "settings", "message"),
    [
        (([1, 2], [1]), {}, "same images"),
        (([], []), {}, "one score for each image"),
        (([1, np.nan], [1, 2]), {}, "NaN"),
        (([1], [1]), {"resamples": 10**9}, "--resamples"),
        (([1], [1]), {"seed": -1}, "--seed"),
    ],
)
def test_mistakes(arguments, settings, message):
    with pytest.raises(UserError, match=message):
        bootstrap.paired(*arguments, **settings)
