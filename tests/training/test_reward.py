import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st
from pycocoevalcap.bleu.bleu import Bleu
from pycocoevalcap.cider.cider import Cider

from tfrecords_tools import annotations
from tfrecords_tools.text.vocabulary import END, UNKNOWN, Vocabulary
from vrcda_tf.runs.settings import Training
from vrcda_tf.training import corpus
from vrcda_tf.training.reward import Reward, bleu, make_reward


def official(captions, references):
    def texts(rows):
        return [" ".join(map(str, row)) for row in rows]

    truth, ours = map(texts, references), ([text] for text in texts(captions))
    return Cider().compute_score(dict(enumerate(truth)), dict(enumerate(ours)))[1]


def ours(captions, references, compiled=False):
    reward = Reward.of(tf.ragged.constant(references, tf.int32))
    ids, truth = (
        tf.ragged.constant(captions).to_tensor(-1)[:, None],
        tf.ragged.constant(references).to_tensor(-1),
    )
    score = tf.function(reward, jit_compile=True) if compiled else reward
    return score(tf.maximum(ids, END), ids >= 0, tf.maximum(truth, END), truth >= 0)[:, 0]


CAPTIONS = st.lists(st.sampled_from([2, 3, 4, 70_000, 2_000_000]), max_size=9).map(
    lambda words: [*words, END]
)


@given(st.lists(st.tuples(CAPTIONS, st.lists(CAPTIONS, min_size=1, max_size=4)), min_size=1, max_size=6))
def test_equals_pycocoevalcap(images):
    captions, references = map(list, zip(*images, strict=True))
    np.testing.assert_allclose(ours(captions, references), official(captions, references), atol=1e-4)


def test_equals_pycocoevalcap_on_real_captions_when_compiled(shared):
    images = annotations.read(annotations.Source((str(shared / "flickr8k/Flickr8k.token.txt"),))).images[:400]
    words = corpus.tokenize(images, Vocabulary())
    rows = corpus.encode(words, Vocabulary.build([c for image in words for c in image], 5)).to_list()
    captions, references = [row[0][:12] for row in rows], [row[1:] for row in rows]
    expected = official(captions, references)
    assert expected.mean() > 0.5
    np.testing.assert_allclose(ours(captions, references, compiled=True), expected, atol=1e-4)


def test_the_unknown_word_earns_nothing_and_the_end_counts():
    vocabulary = Vocabulary.build([["a", "dog"]])
    references = corpus.encode([[["a", "rare", "dog"]], [["odd"]]], vocabulary).to_list()
    a, dog = vocabulary.encode(["a", "dog"])
    scores = [
        float(ours([caption, [END]], references)[0])
        for caption in ([a, UNKNOWN, dog, END], [a, 99, dog, END], [a, 99, dog])
    ]
    assert scores[0] == pytest.approx(scores[1]) and scores[1] > scores[2]


def padded(captions, references):
    """The reward's four arguments, for one caption an image."""
    ids, truth = (tf.ragged.constant(x).to_tensor(-1) for x in ([[c] for c in captions], references))
    return tf.maximum(ids, END), ids >= 0, tf.maximum(truth, END), truth >= 0


@given(st.lists(st.tuples(CAPTIONS, st.lists(CAPTIONS, min_size=1, max_size=4)), min_size=1, max_size=6))
def test_bleu_equals_pycocoevalcap(images):
    captions, references = map(list, zip(*images, strict=True))
    captions[0] = [2, *references[0][0]]  # Random captions rarely share four words.
    truth = {i: [" ".join(map(str, row)) for row in rows] for i, rows in enumerate(references)}
    found = {i: [" ".join(map(str, row))] for i, row in enumerate(captions)}
    expected = Bleu(4).compute_score(truth, found, verbose=0)[1][3]
    np.testing.assert_allclose(bleu(*padded(captions, references))[:, 0], expected, rtol=1e-3, atol=1e-9)


def test_the_reward_adds_bleu_and_takes_off_repeated_content_words():
    texts = ["a dog and a dog by a dog", "a cat on a mat", "a dog on a mat"]
    vocabulary = Vocabulary.build([text.split() for text in texts])
    references = corpus.encode([[texts[2].split()], [texts[1].split()]], vocabulary)
    arguments = padded([[*vocabulary.encode(text.split()), END] for text in texts[:2]], references.to_list())
    plain, mixed = (
        tf.function(make_reward(settings, vocabulary, references), jit_compile=True)(*arguments)
        for settings in (Training(), Training(bleu_weight=3, repeat_penalty=0.25))
    )
    np.testing.assert_allclose(mixed - plain, [[-0.5], [3]], atol=1e-3)
