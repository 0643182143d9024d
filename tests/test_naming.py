"""Copying names: their forms, their retrieval, their tokens, and every decoder with them."""

import dataclasses

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st

from tests import tiny
from tfrecords_tools.encoders import siglip, siglip_head, siglip_text, weights
from tfrecords_tools.io.errors import UserError
from tfrecords_tools.text.vocabulary import END, Vocabulary
from vrcda_tf.decoding.options import Decoding
from vrcda_tf.inference.predictor import Predictor
from vrcda_tf.layers.copying import Candidates
from vrcda_tf.layers.randomness import RandomKey
from vrcda_tf.naming.lexicon import NAMES_FILE, Lexicon, Name
from vrcda_tf.naming.retrieval import Retriever
from vrcda_tf.naming.spelling import Spelling
from vrcda_tf.runs import names

TYPED = ("dog", "hot dog", "owl", "scissors", "the Eiffel Tower", "dog bed")
LEXICON = Lexicon([*map(Name.of, TYPED)], np.eye(6, dtype=np.float32))
WORDS = ("a", "hot", "dog", "dogs", "bed", "on", "scissors", "owl", "doghouse", "Eiffel Tower")
_STARTS = "▁a ▁an ▁the ▁A ▁An ▁On ▁hot ▁Hot ▁dog ▁Dog ▁bed ▁on ▁sci ▁Sci ▁ow ▁Ow ▁Eiffel ▁Tower"
PIECES = Vocabulary(tokenizer="sentencepiece").extended(
    [*_STARTS.split(), "s", "ssors", "l", "house", ".", "▁"]
)
SPELLING = Spelling(LEXICON, PIECES, len(TYPED))
IN_ORDER = Candidates.none(1, 6, 6)._replace(indices=tf.range(6)[None])
IN_ORDER = IN_ORDER._replace(writable=tf.constant([[bool(form) for n in LEXICON.names for form in n[:2]]]))


def padded(text, steps=24):
    ids = [*PIECES.encode(PIECES.tokenize([text])[0]), END]
    return tf.constant([[ids + [END] * (steps - len(ids))]]), tf.constant([[np.arange(steps) < len(ids)]])


def as_targets(text, candidates=IN_ORDER):
    ids, mask = SPELLING.to_targets(*padded(text), candidates)
    assert int(mask.numpy().sum()) == np.count_nonzero(ids) + 1
    return SPELLING.decoder_vocabulary.text(ids.numpy().ravel())


@pytest.fixture
def retriever(monkeypatch):
    """A stand-in for SigLIP's head: an image's mean region is its logit for each name."""
    monkeypatch.setattr(siglip_head, "pool", lambda _, x, mask: tf.reduce_mean(tf.cast(x, tf.float32), 1))
    return lambda lexicon=LEXICON: Retriever(lexicon, {"scale": np.float32(1), "bias": np.float32(0)})


def copying_model(retriever, name="vrcda", **config):
    model = tiny.make_model(name, len(PIECES), 6, copy_names=3, **config)
    model.retriever = retriever()
    return model


@pytest.mark.parametrize(
    ("typed", "forms"),
    [
        ("orca", ("orca", "orcas", "an")),
        ("ukulele", ("ukulele", "ukuleles", "a")),
        ("field mouse", ("field mouse", "field mice", "a")),
        ("Sword Lily", ("Sword Lily", "Sword Lilies", "a")),
        ("bird of paradise", ("bird of paradise", "birds of paradise", "a")),
        ("hibiscus", ("hibiscus", "hibiscuses", "a")),
        ("a taxi", ("taxi", "taxis", "a")),
        ("the Eiffel Tower", ("Eiffel Tower", "", "the")),
        ("wooden spoons", ("", "wooden spoons", "")),
        ("yellow taxis", ("", "yellow taxis", "")),
        ("Canada geese", ("", "Canada geese", "")),
    ],
)
def test_a_names_forms(typed, forms):
    assert Name.of(typed, {"taxi", "goose"})[:3] == forms


def test_a_lexicon_is_a_table_that_reads_back_and_an_edit_is_noticed(tmp_path):
    LEXICON.save(str(tmp_path))
    assert Lexicon.read(str(tmp_path)).names == LEXICON.names
    table = (tmp_path / NAMES_FILE).read_text()
    assert "hot dog\thot dogs\ta\tgeneral\n" in table
    (tmp_path / NAMES_FILE).write_text(f"{table}cat\tcats\ta\tgeneral\n")
    with pytest.raises(UserError, match="7 names and 6 vectors"):
        Lexicon.read(str(tmp_path))


def test_only_the_names_of_a_runs_own_captions_can_be_written(retriever):
    limited = LEXICON.limited_to(["Two Hot Dogs.", "a bowl", "the Eiffel tower"])
    assert [n.text for n in limited.names if n.role == "general"] == ["dog", "hot dog", "Eiffel Tower"]
    found = retriever(limited)(tf.constant([[[1.0, 0, 3, 0, 2, 0]]]), tf.ones([1, 1], tf.bool), 3)
    assert found.indices.numpy().tolist() == [[2, 4, 0]]
    assert found.writable.numpy().tolist() == [[False, False, True, False, True, True]]


def test_a_users_name_wins_a_near_tie_and_not_a_clear_loss(retriever, monkeypatch):
    monkeypatch.setattr(siglip_text, "embed", lambda texts: np.eye(6, dtype=np.float32)[[2]])
    lexicon = LEXICON.with_own_names(["Owl"])
    assert [n.text for n in lexicon.names].count("Owl") == 1 and len(lexicon.names) == 6
    images = tf.constant([[[5.0, 0, 4, 0, 0, 0]], [[5.0, 0, 1, 0, 0, 0]]])
    best = retriever(lexicon)(images, tf.ones([2, 1], tf.bool), 1).indices.numpy().ravel()
    assert [lexicon.names[n].text for n in best] == ["Owl", "dog"]


@pytest.mark.parametrize(
    ("text", "targets"),
    [
        ("A dog on a hot dog.", "A <name 0> on a <name 2>."),
        ("Hot dogs on a dog bed", "<name 3> on a <name 10>"),
        ("An owl on a doghouse", "A <name 4> on a doghouse"),
        ("Scissors on the Eiffel Tower", "<name 7> on the <name 8>"),
        ("A hot dog bed", "A <name 2> bed"),
    ],
)
def test_the_longest_whole_name_becomes_its_token(text, targets):
    assert as_targets(text) == targets


def test_a_name_that_cannot_be_written_is_spelt():
    hidden = IN_ORDER._replace(writable=IN_ORDER.writable & (tf.range(12) != 2))
    assert as_targets("A hot dog", hidden) == "A hot <name 0>"


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.lists(st.sampled_from([*WORDS, "an owl"]), min_size=1, max_size=6))
def test_targets_spell_the_caption_again_for_the_reader_and_for_the_reward(words):
    text = f"On {' '.join(words)}.".replace(" a Eiffel", " the Eiffel").replace(" a owl", " an owl")
    ids, mask = padded(text)
    targets = SPELLING.to_targets(ids, mask, IN_ORDER)
    assert SPELLING.vocabulary.text(SPELLING.substitute_names(targets[0], IN_ORDER).numpy().ravel()) == text
    spelt, real = SPELLING.from_targets(*targets, IN_ORDER)
    assert spelt[real].numpy().tolist() == ids[mask].numpy().tolist()


def test_a_name_gets_its_own_article_except_in_a_prefix():
    a, first = PIECES.ids["▁a"], len(PIECES)
    ids = tf.constant([[[a, first + 4, a, first + 8, PIECES.ids["▁an"], first]]])
    texts = (SPELLING.substitute_names(ids, IN_ORDER, start).numpy().ravel() for start in (0, 1))
    expected = ["an owl the Eiffel Tower a dog", "a owl the Eiffel Tower a dog"]
    assert [*map(SPELLING.vocabulary.text, texts)] == expected


def test_a_name_tokens_probability_is_its_keys_share_of_one_softmax(retriever):
    model, batch = copying_model(retriever, "updown"), tiny.make_batch(channels=6)
    given, hidden = (
        model.condition(batch.regions, batch.mask),
        np.random.default_rng(0).normal(size=(3, 2, 8)),
    )
    query, output = ([w.numpy() for w in layer.weights] for layer in (model.copier.query, model.logits))
    of_names = np.einsum("bsd,bkd->bsk", hidden @ query[0] + query[1], given.names.keys) / 8**0.5
    of_names = np.where(given.names.candidates.writable[:, None], of_names, -np.inf)
    shares = np.exp(np.concatenate([hidden @ output[0] + output[1], of_names], -1))
    found = np.exp(model.next_word(tf.constant(hidden, tf.float32), given=given))
    np.testing.assert_allclose(found, shares / shares.sum(-1, keepdims=True), atol=1e-5)


@pytest.mark.parametrize("name", ["vrcda_onlstm", "soft_attention", "transformer"])
def test_every_decoder_learns_its_names_and_styles_in_its_own_loop(retriever, name):
    """Teacher forcing as in training has the values and gradients of a plain loop over `step`."""
    rates = dict.fromkeys(("dropout", "output_dropout", "layer_dropout", "draft_dropout"), 0)
    model, batch = copying_model(retriever, name, styles=("x", "y"), **rates), tiny.make_batch(channels=6)
    key, watched = RandomKey("test", 0), [*model.copier.weights, model.styles]
    with tf.GradientTape(persistent=True) as tape:
        memory = model.prepare_in_style(batch.regions, batch.mask, tf.constant([0, 1, 1]), key)
        first_writable = len(PIECES) + tf.argmax(model.candidates(memory).writable, -1, tf.int32)
        captions = tf.where(tf.range(6) == 0, first_writable[:, None, None], batch.captions)
        forced = model.teacher_force(memory, captions, key)["log_prob"][..., :2]
        words, state, stepped = captions[..., 0] * END, model.initial_state(memory, 2), []
        for t in range(2):
            log_probs, state, _ = model.step(memory, words, state)
            stepped.append(tf.gather(log_probs, words := captions[..., t], batch_dims=2))
        stepped = tf.stack(stepped, -1)
    np.testing.assert_allclose(forced, stepped, atol=1e-4)
    for found, expected in zip(tape.gradient(forced, watched), tape.gradient(stepped, watched), strict=True):
        np.testing.assert_allclose(found, expected, atol=1e-3, rtol=1e-3)
        assert np.abs(expected).max() > 0


def test_the_context_pass_reads_the_names_beside_the_draft(retriever):
    model, batch = copying_model(retriever), tiny.make_batch(channels=6)
    memory = model.prepare(batch.regions, batch.mask)
    np.testing.assert_allclose(memory.context.values[:, -3:], memory.given.names.embeddings)
    attention = model.teacher_force(memory, batch.captions)["draft_attention"].numpy()
    assert attention.shape[-1] == memory.draft.shape[-1] and attention.sum(-1).max() < 0.999


def test_captions_hold_names_and_say_which(retriever):
    model = copying_model(retriever, seed=1)
    model.logits.bias.assign(np.where(np.arange(len(PIECES)) == END, 0, -30))  # It writes nothing but names.
    predictor = Predictor([model], PIECES, Decoding(max_words=1, mu=0), calibration=[0.1] * 17)
    found = predictor.details(np.array([[[1, 0, 3, 0, 2, 0]]], np.float16), np.ones((1, 1), bool))
    found = {name: value.numpy()[0] for name, value in found.items()}
    assert found["names"].tolist() == [b"owl", b"Eiffel Tower", b"dog"]
    np.testing.assert_allclose(found["name_scores"], np.exp([3, 2, 1]) / np.exp([3, 2, 1]).sum(), atol=1e-5)
    [written] = found["names"][found["name_is_written"] > 0]
    assert found["captions"][0].lower().removesuffix(b"s") == written.lower()
    assert found["words"][0] == found["captions"][0] and 0 < found["confidence"] < 1


@pytest.mark.parametrize(
    ("prefix", "is_read"),
    [
        ("ohwx, ", False),
        ("Photo: Christmas,", False),
        ("A hot", True),
        ("A Zyx dog", True),
        ("doghouse:", False),
    ],
)
def test_a_caption_starts_with_the_prefix_as_typed(retriever, prefix, is_read):
    model, batch = (
        copying_model(retriever, "updown", max_words=None, max_tokens=9),
        tiny.make_batch(channels=6),
    )
    options = (Decoding(prefix=text, beam_size=1) for text in (prefix, ""))
    found, plain = (Predictor([model], PIECES, x).details(batch.regions, batch.mask) for x in options)
    for caption, words, alone in zip(
        *(x.numpy() for x in (found["captions"], found["words"], plain["captions"])), strict=True
    ):
        assert caption[0].decode().startswith(prefix.strip())
        assert b" ".join(words).split() == caption[0].split()
        assert is_read or caption[0].decode().removeprefix(prefix.strip()).strip() == alone[0].decode()


def test_an_undertrained_model_writes_a_word_at_least():
    model, batch = tiny.make_model("updown", len(PIECES), spread=0.01), tiny.make_batch()
    model.logits.bias.assign(np.isin(np.arange(len(PIECES)), [END, PIECES.ids["▁"]]) * 20)
    captions = Predictor([model], PIECES, Decoding()).captions(batch.regions, batch.mask)["captions"]
    assert all(captions.numpy().ravel())


def test_names_need_a_model_that_has_learnt_to_copy(tiny_run):
    run = tiny_run("updown")
    with pytest.raises(UserError, match="--init_from"):
        names.retriever(run.path, run.config, "names.txt")
    with pytest.raises(UserError, match="Choose from x, y"):
        dataclasses.replace(run.config, styles=("x", "y", "x")).style_number("z")


@pytest.mark.usefixtures("siglip")
def test_the_head_is_attention_pooling_as_siglip_defines_it():
    w, logit = (weights.arrays(siglip.REPOSITORY, prefix) for prefix in ("vision_model.head.", "logit_"))
    x, texts = (
        np.random.default_rng(0).normal(size=(49, 768)).astype(np.float32),
        siglip_text.embed(["a dog", "a cat"]),
    )
    pairs = zip(
        np.split(w["attention.in_proj_weight"], 3), np.split(w["attention.in_proj_bias"], 3), strict=True
    )
    q, k, v = (
        (y @ a.T + b).reshape(-1, 12, 64) for y, (a, b) in zip([w["probe"][0], x, x], pairs, strict=True)
    )
    attention = np.exp(np.einsum("hd,rhd->hr", q[0], k) / 8)
    pooled = np.einsum("hr,rhd->hd", attention / attention.sum(1, keepdims=True), v).ravel()
    pooled = w["attention.out_proj.weight"] @ pooled + w["attention.out_proj.bias"]
    normed = (pooled - pooled.mean()) / pooled.std() * w["layernorm.weight"] + w["layernorm.bias"]
    h = w["mlp.fc1.weight"] @ normed + w["mlp.fc1.bias"]
    h = h / 2 * (1 + np.tanh(np.sqrt(2 / np.pi) * (h + 0.044715 * h**3)))
    pooled += w["mlp.fc2.weight"] @ h + w["mlp.fc2.bias"]
    expected = np.exp(logit["scale"]) * texts @ pooled / np.linalg.norm(pooled) + logit["bias"]
    padded, mask = np.pad(x, [(0, 3), (0, 0)], constant_values=9)[None], np.arange(52)[None] < 49
    head = siglip_head.weights()
    np.testing.assert_allclose(
        siglip_head.logits(head, siglip_head.pool(head, padded, mask), texts)[0], expected, atol=1e-2
    )
