"""The decoding rules speak of whole words, also where a model writes pieces."""

import itertools

import pytest

from tests import tiny
from tfrecords_tools.text.vocabulary import END, Vocabulary
from vrcda_tf.decoding.options import Decoding
from vrcda_tf.inference.predictor import Predictor

VOCABULARY = Vocabulary(tokenizer="sentencepiece").extended(["▁a", "▁A", "▁dog", "s", "."])
STEPS = 4


def bare(caption):
    return [word.strip(".").lower() for word in caption.split()]


def every_caption(**options):
    """All that a beam search of unlimited width may write."""
    model = tiny.make_model("updown", len(VOCABULARY), max_words=None, max_tokens=STEPS)
    options = Decoding(beam_size=800, n_best=800, prefix=options.pop("prefix", "A"), **options)
    found = Predictor([model], VOCABULARY, options).captions(*tiny.make_batch(images=1)[:2])
    return {caption.decode() for caption in found["captions"].numpy()[0] if caption}


@pytest.fixture(scope="module")
def unruled():
    """Every caption of up to STEPS tokens that starts with the word "A", found without the search."""
    tails = (ids for n in range(STEPS) for ids in itertools.product(range(2, len(VOCABULARY)), repeat=n))
    captions = {VOCABULARY.text([VOCABULARY.ids["▁A"], *tail, END]) for tail in tails}
    return {caption for caption in captions if not caption.startswith("As")}


def test_a_prefix_is_a_whole_word(unruled):
    assert every_caption() == unruled


def test_min_words_counts_words(unruled):
    assert every_caption(min_words=3) >= {caption for caption in unruled if len(caption.split()) >= 3}
    assert "A dogs" not in every_caption(min_words=3)


def test_no_word_is_repeated_in_any_case_or_before_a_full_stop(unruled):
    written = every_caption(block_repeats=True)
    assert {"A dogs dog", "A dog a."} <= written < unruled
    assert not any(a == b for caption in written for a, b in itertools.pairwise(bare(caption)))


def test_a_full_stop_does_not_hide_a_bad_ending():
    written = every_caption(block_bad_endings=True)
    assert "A dog." in written and not any(bare(caption)[-1] == "a" for caption in written)


def test_max_words_lets_the_last_word_finish():
    written = every_caption(max_words=2)
    assert "A dogs." in written and max(len(caption.split()) for caption in written) == 2


def test_sampling_alone_is_at_a_temperature_that_gives_usable_captions():
    temperatures = [Decoding(**given).temperature for given in ({"sample": True}, {"top_k": 5}, {})]
    assert temperatures == [0.5, 0.5, None]
    assert Decoding(temperature=1).samples and Decoding(temperature=1).temperature == 1
