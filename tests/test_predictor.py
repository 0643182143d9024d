"""Decoding with real models."""

import itertools

import numpy as np
import pytest
import tensorflow as tf

from tests import tiny
from tfrecords_tools.io.errors import UserError
from tfrecords_tools.text.vocabulary import END, UNKNOWN, Vocabulary
from vrcda_tf.decoding.options import Decoding
from vrcda_tf.inference.predictor import Predictor
from vrcda_tf.layers.randomness import RandomKey

VOCABULARY = Vocabulary.build([]).extended("pqr")
STEPS = 3
EVERY = [" ".join(c) for n in range(1, STEPS + 1) for c in itertools.product("pqr", repeat=n)]


def make_model(name="vrcda_onlstm", **more):
    return tiny.make_model(name, len(VOCABULARY), max_words=STEPS, **more)


def predictor(*models, **options):
    return Predictor(models, VOCABULARY, Decoding(**options))


def forced(model, batch, mu=None):
    """The probability [B, caption, word] of each word of every caption, by teacher forcing."""
    ids = np.array([[*VOCABULARY.encode(caption.split()), END, END][:STEPS] for caption in EVERY], np.int32)
    captions = tf.constant(np.stack([ids] * len(batch.mask)))
    found = model.teacher_force(
        model.prepare(batch.regions, batch.mask), captions, **({"mu": mu} if mu else {})
    )["log_prob"]
    return np.where(np.arange(STEPS) <= (ids != END).sum(1, keepdims=True), np.exp(found), 1)


def assert_best(result, probabilities):
    totals = np.log(probabilities).sum(-1)
    best = np.argsort(-totals)[:, :4]
    assert result["captions"].numpy().astype(str).tolist() == np.array(EVERY)[best].tolist()
    np.testing.assert_allclose(result["log_probs"], np.take_along_axis(totals, best, 1), atol=1e-4)


@pytest.mark.parametrize(
    ("name", "mu"), [("soft_attention", None), ("transformer", None), ("vrcda_onlstm", None), ("vrcda", 3.0)]
)
def test_a_wide_beam_finds_the_best_captions_by_teacher_forcing(name, mu):
    model, batch = make_model(name), tiny.make_batch()
    result = predictor(model, beam_size=40, n_best=4, mu=mu).captions(*batch[:2])
    assert_best(result, forced(model, batch, mu))


@pytest.mark.parametrize(
    ("dtype", "error", "config"),
    [
        ("float32", 1e-4, {"tie_embeddings": True}),
        ("bfloat16", 0.15, {}),
        ("bfloat16", 0.15, {"name": "transformer"}),
    ],
)
def test_a_model_optimized_for_inference_gives_the_same_log_probabilities(dtype, error, config):
    batch, models = tiny.make_batch(), (make_model(**config), make_model(dtype=dtype, **config))
    models[1].optimize_for_inference()
    exact, frozen = (predictor(model, n_best=3, min_words=2).captions(*batch[:2]) for model in models)
    np.testing.assert_allclose(frozen["log_probs"], exact["log_probs"], atol=error)


def test_an_ensemble_averages_each_words_probability():
    models, batch = [make_model("onlstm"), make_model("transformer", seed=1)], tiny.make_batch()
    result = predictor(*models, beam_size=40, n_best=4).captions(*batch[:2])
    assert_best(result, np.mean([forced(model, batch) for model in models], 0))


def test_one_beam_is_greedy_and_without_the_context_pass_it_is_the_draft():
    model, batch = make_model(spread=2), tiny.make_batch(images=12)
    memory = model.prepare(*batch[:2])
    for mu, ids in [(None, model.greedy(memory)), (0.0, memory.draft)]:
        found = predictor(model, beam_size=1, min_words=0, mu=mu).captions(*batch[:2])["captions"]
        np.testing.assert_array_equal(found[:, 0], VOCABULARY.decode(ids))


@pytest.mark.parametrize("options", [{"n_best": 2}, {"sample": True, "n_best": 3}])
def test_neither_neighbours_nor_padding_change_a_caption(options):
    details, (regions, mask, *_) = predictor(make_model(), **options).details, tiny.make_batch(images=4)
    together = details(tf.where(mask[..., None], regions, np.float16("nan")), mask)
    for image, count in enumerate(mask.numpy().sum(1)):
        alone = details(regions[image, None, :count], mask[image, None, :count])
        for name in ("captions", "draft"):
            np.testing.assert_array_equal(alone[name][0], together[name][image])
        for name in ("log_probs", "beta", "distance", "draft_attention"):
            np.testing.assert_allclose(alone[name][0], together[name][image], atol=1e-5)
        assert not together["attention"].numpy()[image, :, count:].any()


def test_a_rounding_error_in_the_features_keeps_the_samples_and_another_image_does_not():
    model, mask = make_model("updown"), np.ones((20, 49), bool)
    regions = np.random.default_rng(0).random((20, 49, model.channels)).astype(np.float16)
    nudged = regions.copy()
    nudged[:, 0, 0] = np.nextafter(nudged[:, 0, 0], np.float16(1))
    sample = predictor(model, temperature=5.0, n_best=4).captions
    one, other = ([*map(tuple, sample(x, mask)["captions"].numpy())] for x in (regions, nudged))
    assert one == other and len(set(one)) == 20


def test_the_draft_in_training_is_the_draft_in_use():
    model, batch = make_model(spread=2), tiny.make_batch(images=12)
    plain, noisy = (model.prepare(*batch[:2], random).draft for random in (None, RandomKey("any", 5)))
    np.testing.assert_array_equal(plain, noisy)
    assert len(np.unique(plain, axis=0)) > 1


@pytest.mark.parametrize("options", [{}, {"sample": True}])
def test_the_unknown_word_is_never_written(options):
    model = make_model("updown")
    model.logits.bias.assign(50.0 * (np.arange(len(VOCABULARY)) == UNKNOWN))
    found = predictor(model, n_best=3, **options).captions(*tiny.make_batch()[:2])["captions"]
    assert set(found.numpy().astype(str).flat) <= set(EVERY)


def test_mu_needs_a_context_pass():
    with pytest.raises(UserError, match="updown has none"):
        predictor(make_model("updown"), mu=0.5)


@pytest.mark.parametrize("name", ["soft_attention", "transformer"])
def test_other_decoders_keep_every_rule_beyond_the_trained_length(name):
    model, batch = make_model(name), tiny.make_batch()
    rules = {"prefix": "q", "min_words": 5, "max_words": 6, "block_repeats": True, "block_trigrams": True}
    for search in ({"beam_size": 4, "groups": 2, "length_penalty": 1.0}, {"top_k": 2, "top_p": 0.99}):
        found = predictor(model, **rules, **search).details(*batch[:2])
        for caption in found["captions"].numpy().astype(str)[:, 0]:
            words = caption.split()
            assert words[0] == "q" and 5 <= len(words) <= 6
            assert all(a != b for a, b in itertools.pairwise(words))
        np.testing.assert_allclose(found["attention"][:, :5].numpy().sum(-1), 1, atol=1e-5)
