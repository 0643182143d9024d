import itertools

import numpy as np
import pytest
import tensorflow as tf
from pycocoevalcap.cider.cider import Cider

from tests import tiny
from tfrecords_tools.records.pipeline import Batch
from tfrecords_tools.text.vocabulary import END, UNKNOWN
from vrcda_tf.layers import recurrence
from vrcda_tf.layers.randomness import RandomKey
from vrcda_tf.models.config import MODELS
from vrcda_tf.runs import weights
from vrcda_tf.runs.settings import Training
from vrcda_tf.training.objectives import CrossEntropy, SelfCritical
from vrcda_tf.training.reward import Reward

STILL = {"dropout": 0, "output_dropout": 0, "draft_dropout": 0, "layer_dropout": 0}


def differentiate(loss, model):
    with tf.GradientTape() as tape:
        value = loss()
    gradients = tape.gradient(value, weights.named(model))
    return value, {name: tf.convert_to_tensor(gradient) for name, gradient in gradients.items()}


def assert_same(found, expected):
    for ours, theirs in zip(tf.nest.flatten(found), tf.nest.flatten(expected), strict=True):
        np.testing.assert_allclose(ours, theirs, atol=2e-4, rtol=2e-3)


def python_scan(step, memory, state, steps, live):
    outputs = []
    for t in range(steps):
        state, output = step(memory, state, tf.constant(t))
        outputs.append(output)
    return tf.nest.map_structure(lambda *values: tf.stack(values), *outputs)


@pytest.mark.parametrize("name", MODELS)
def test_cross_entropy_is_the_captions_log_probability_and_reaches_every_weight(name):
    model, batch = tiny.make_model(name, spread=1, **STILL), tiny.make_batch(images=6)
    model.greedy = lambda _: batch.captions[:, 1]  # Its own draft repeats one word, which leaves no choice.
    objective = CrossEntropy(model, Training(label_smoothing=0, draft_loss=0))
    found = tf.function(differentiate, autograph=False)(
        lambda: objective(batch, RandomKey("", 0), 0.0)[0], model
    )
    assert_same(found, differentiate(lambda: -tf.reduce_sum(model(*batch[:3])), model))
    assert [name for name, gradient in found[1].items() if not np.abs(gradient).max() > 1e-6] == []


@pytest.mark.parametrize(
    ("phase", "name"), [("xe", "vrcda_onlstm"), ("scst", "vrcda"), ("xe", "soft_attention")]
)
def test_with_all_randomness_the_fast_loop_gives_a_plain_loops_gradients(phase, name, monkeypatch):
    model, batch = (
        tiny.make_model(name, tie_embeddings=phase == "scst"),
        tiny.make_batch(images=4, captions=4),
    )
    settings = Training(scheduled_sampling=0.5, coverage_loss=0.3, captions_per_image=4)
    objective = CrossEntropy(model, settings)
    if phase == "scst":
        objective = SelfCritical(model, settings, Reward.of(tf.ragged.boolean_mask(*batch[2:])))

    def loss():
        return objective(batch, RandomKey("", 3), 1.0)[0]

    found = tf.function(differentiate, autograph=False)(loss, model)
    monkeypatch.setattr(recurrence, "scan", python_scan)
    assert_same(found, differentiate(loss, model))


def test_smoothing_the_draft_loss_and_rare_words():
    model, batch = tiny.make_model("vrcda", **STILL), tiny.make_batch(images=1, captions=1)
    batch = batch._replace(captions=tf.constant([[[99, END]]]), caption_mask=tf.constant([[[True, True]]]))
    memory = model.prepare(batch.regions, batch.mask)
    state, expected = model.initial_state(memory, 1), 0
    for word, target in [(END, UNKNOWN), (UNKNOWN, END)]:
        log_p, state, details = model.step(memory, tf.constant([[word]]), state)
        for weight, row in [(1, log_p[0, 0].numpy()), (0.3, details["first_pass_log_probs"][0, 0].numpy())]:
            expected -= weight * (0.8 * row[target] + 0.2 * row.mean())
    loss, totals = CrossEntropy(model, Training(label_smoothing=0.2, draft_loss=0.3))(
        batch, RandomKey("", 0), 0.0
    )
    assert float(loss) == pytest.approx(expected, rel=1e-5)
    assert (totals["words"], totals["captions"]) == (2, 1)


@pytest.mark.parametrize(
    ("name", "baseline", "temperature"),
    [("vrcda", "mean", 0.6), ("soft_attention", "greedy", 1.0), ("transformer", "mean", 0.8)],
)
def test_the_scst_gradient_equals_that_of_the_expected_reward_over_all_captions(name, baseline, temperature):
    model, image = tiny.make_model(name, words=4, max_words=3, **STILL), tiny.make_batch(images=1)
    corpus = [[[2, 3, END], [2, END]], [[3, 3, END]], [[3, 2, 2, END]]]
    captions = [[*words, END][:3] for n in range(4) for words in itertools.product([2, 3], repeat=n)]

    def reward(caption):
        texts = [[" ".join(map(str, ids)) for ids in image] for image in [*corpus, [caption]]]
        return Cider().compute_score(dict(enumerate(texts[:3])), dict.fromkeys(range(3), texts[3]))[1][0]

    def expected_reward():
        memory, total = model.prepare(image.regions, image.mask), 0
        for caption in captions:
            state, chance = model.initial_state(memory, 1), 1
            for word, following in zip([END, *caption], caption, strict=False):
                log_p, state, _ = model.step(memory, tf.constant([[word]]), state)
                odds = tf.exp(log_p[0, 0]) ** (1 / temperature)
                chance *= odds[following] / (tf.reduce_sum(odds) - odds[UNKNOWN])
            total += chance * reward(caption)
        return total

    copies, samples = 5000, 8
    references = tf.ragged.constant(corpus)[:1].to_tensor(-1)
    parts = *image[:2], tf.maximum(references, 0), references >= 0, [0]
    batch = Batch(*(tf.repeat(x, copies, 0) for x in parts))
    settings = Training(baseline=baseline, captions_per_image=samples, scst_temperature=temperature)
    objective = SelfCritical(model, settings, Reward.of(tf.ragged.constant(corpus)))
    _, sampled = tf.function(differentiate, autograph=False)(
        lambda: objective(batch, RandomKey("", 0), 0.0)[0], model
    )
    _, exact = differentiate(expected_reward, model)
    sampled, exact = (np.concatenate([g.numpy().ravel() for g in x.values()]) for x in (sampled, exact))
    assert np.linalg.norm(-sampled / copies / samples - exact) < 0.04 * np.linalg.norm(exact)


def test_the_draft_does_not_depend_on_the_references_or_the_random_key(monkeypatch):
    model, drafts = tiny.make_model("vrcda", draft_dropout=0.5), []
    prepare = model.prepare
    monkeypatch.setattr(model, "prepare", lambda *given: drafts.append(prepare(*given)) or drafts[-1])
    batch = tiny.make_batch()
    for seed in (1, 2):
        CrossEntropy(model, Training())(
            Batch(*batch[:2], *tiny.make_batch(seed=seed)[2:]), RandomKey("", seed), 0.0
        )
        np.testing.assert_array_equal(drafts[-1].draft, prepare(batch.regions, batch.mask).draft)


def test_the_coverage_loss_counts_real_regions_and_words():
    model, batch = tiny.make_model("soft_attention", **STILL), tiny.make_batch()
    attention = model.teacher_force(model.prepare(*batch[:2]), batch.captions)["attention"].numpy()
    expected = sum(
        np.square(1 - attention[b, s, batch.caption_mask[b, s]].sum(0)[batch.mask[b]]).sum()
        for b, s in np.ndindex(3, 2)
    )
    plain, covered = (
        CrossEntropy(model, Training(coverage_loss=x))(batch, RandomKey("", 0), 0.0)[0] for x in (0, 2)
    )
    assert float(covered - plain) == pytest.approx(2 * expected, rel=1e-4)
