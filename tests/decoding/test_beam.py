import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.decoding.trigrams import DOG, RUNS, VOCABULARY, A, Trigrams, words_of
from tfrecords_tools.io.errors import UserError
from vrcda_tf.decoding import sampling
from vrcda_tf.decoding.options import Decoding
from vrcda_tf.decoding.rules import make_rule

seeds = st.integers(0, 10_000)


def trigrams(words):
    return [words[n : n + 3] for n in range(len(words) - 2)]


@given(seeds, st.sampled_from([0.0, 0.7, -0.5]))
def test_a_wide_beam_is_exhaustive_search(seed, penalty):
    model = Trigrams(seed)
    found, log_probs = model.search(4, beam_size=128, n_best=5, length_penalty=penalty)
    for image, captions in enumerate(found):
        assert captions == model.ranked(image, 4, length_penalty=penalty)[:5]
        np.testing.assert_allclose(log_probs[image], [model.log_prob(image, c, 4) for c in captions], 1e-5)


@given(seeds)
def test_one_beam_is_greedy(seed):
    model = Trigrams(seed)
    greedy = sampling.greedy(model.step, model.state(1), 6)
    assert model.search(6, beam_size=1, min_words=0)[0] == words_of(greedy)


@pytest.mark.parametrize(
    ("options", "allowed"),
    [
        ({"min_words": 4}, lambda c: len(c) >= 4),
        ({"block_repeats": True}, lambda c: c and all(map(int.__ne__, c, c[1:]))),
        ({"block_trigrams": True}, lambda c: c and len(set(trigrams(c))) == len(trigrams(c))),
        ({"block_bad_endings": True}, lambda c: c and c[-1] != A),
        ({"prefix": "A dog"}, lambda c: c[:2] == (A, DOG)),
    ],
)
def test_a_rule_leaves_the_best_of_the_captions_that_keep_it(options, allowed):
    model = Trigrams(1, images=8, ending=-4)
    expected = [model.ranked(image, 5, allowed)[:10] for image in range(8)]
    assert model.search(5, beam_size=400, n_best=10, **options)[0] == expected
    assert expected != [model.ranked(image, 5)[:10] for image in range(8)]


def test_a_model_that_never_ends_still_gives_captions():
    model = Trigrams(0, ending=-1000)
    found, log_probs = model.search(7, beam_size=3, n_best=3)
    assert {len(caption) for image in found for caption in image} == {7}
    assert log_probs.min() > -50


def test_places_that_no_caption_can_fill_are_empty():
    found, _ = Trigrams(0, images=1).search(1, beam_size=5, n_best=5)
    assert sorted(found[0][:3]) == [(DOG,), (RUNS,), (A,)]
    assert found[0][3:] == [(), ()]


@settings(max_examples=10)
@given(seeds)
def test_diverse_groups_start_apart_and_keep_true_scores(seed):
    model = Trigrams(seed)
    found, log_probs = model.search(5, beam_size=3, groups=3, n_best=3, diversity=100)
    for image, captions in enumerate(found):
        assert {caption[0] for caption in captions} == {DOG, RUNS, A}
        assert model.search(5, beam_size=1)[0][image][0] in captions
        np.testing.assert_allclose(log_probs[image], [model.log_prob(image, c, 5) for c in captions], 1e-5)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_best": 4}, "--beam_size as large"),
        ({"groups": 2}, "multiple of --groups"),
        ({"groups": 3, "top_k": 2}, "cannot be used with sampling"),
        ({"beam_size": 10**6}, "--beam_size must be from 1 to 1,024"),
        ({"temperature": float("nan")}, "--temperature must be"),
        ({"prefix": "a dog a dog a"}, "longer than a caption may be"),
        ({"min_words": 5}, "Raise --max_words"),
    ],
)
def test_options_that_cannot_be_met_are_refused(options, message):
    with pytest.raises(UserError, match=message):
        make_rule(Decoding(**options), VOCABULARY, 4)
