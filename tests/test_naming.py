"""Names from a lexicon, on the shipped decoder. A stand-in for SigLIP's head says what is in each photo."""

import dataclasses

import numpy as np
import pytest
import tensorflow as tf

from tfrecords_tools.encoders import siglip, siglip_head, siglip_text, weights
from tfrecords_tools.io.errors import UserError
from vrcda_tf.decoding.options import Decoding
from vrcda_tf.inference.predictor import Predictor
from vrcda_tf.naming.lexicon import Name, read_names
from vrcda_tf.runs import names
from vrcda_tf.runs.run import Run

REGIONS = np.random.default_rng(0).normal(size=(4, 49, 768)).astype(np.float16)
MASK = np.ones((4, 49), bool)
SHOWN = ("armadillo", "can opener", "blank picture", None)


@pytest.fixture(scope="module")
def run():
    return Run.open("shipped")


@pytest.fixture
def details(run, monkeypatch):
    """Gives the details of four photos, in which SigLIP finds `SHOWN` and nothing else."""
    lexicon = names.of_run(run)
    nouns = np.array([name.noun for name in lexicon.names])
    logits = tf.constant([np.where(nouns == noun, 5.0, -20.0) for noun in SHOWN], tf.float32)
    monkeypatch.setattr(siglip_head, "logits", lambda _, regions, *__: logits[: tf.shape(regions)[0]])

    def find(lexicon=lexicon, **options):
        model, head = run.load_model(), {"unused": np.zeros(1)}
        predictor = Predictor([model], run.vocabulary, Decoding(**options), lexicon=lexicon, head=head)
        return {name: value.numpy() for name, value in predictor.details(REGIONS, MASK).items()}

    return find


def test_a_name_enters_the_sentence_and_other_captions_stay(details, run):
    found, plain = details(), details(None)
    armadillo, opener, blank, other = (caption.decode() for caption in found["captions"][:, 0])
    assert (
        "armadillo" not in run.vocabulary.words
        and "armadillo" in armadillo
        and "a armadillo " not in armadillo.lower()
    )
    assert "can opener" in opener and blank == "A blank picture."
    assert other == plain["captions"][3, 0].decode()
    for caption, words in zip(found["captions"][:, 0], found["words"], strict=True):
        assert b" ".join(filter(None, words)) == caption and caption[:1].isupper() and caption.endswith(b".")
    assert found["confidence"][:3].min() > 0.5 > found["confidence"][3] > 0


def test_a_prefix_stays_and_an_unwritten_name_is_not_written(details, run):
    assert all(c.startswith(b"A dog and ") for c in details(prefix="a dog and")["captions"][:, 0])
    lexicon = names.of_run(run)
    silent = dataclasses.replace(lexicon, unwritten=len(lexicon.names))
    assert details(silent)["captions"].tolist() == details(None)["captions"].tolist()


def test_the_lexicon_has_the_words_that_people_use(run):
    priors = {name.noun: name.prior for name in names.of_run(run).names}
    assert {
        "bear",
        "lion",
        "lobster",
        "painting",
        "drawing",
        "screenshot",
        "chart",
        "document",
    } <= priors.keys()
    assert priors["bear"] > priors["bruin"] + 1 and "internet" not in priors


@pytest.mark.parametrize(
    ("noun", "article", "plural"),
    [("orca", "an", "orcas"), ("ukulele", "a", "ukuleles"), ("field mouse", "a", "field mice")],
)
def test_a_name_is_inflected(noun, article, plural):
    assert (Name.of(noun).article, Name.of(noun).plural) == (article, plural)


def test_a_file_of_names_as_people_save_it(tmp_path):
    (path := tmp_path / "names.txt").write_text(" Blue  tit\r\n\r\nWren\r\nWren", "utf-16")
    assert read_names(path) == ["Blue tit", "Wren"]
    for content, cause in {"\n": "no names", "x" * 201: "is no name", "---": "is no name"}.items():
        path.write_text(content)
        with pytest.raises(UserError, match=cause):
            read_names(path)


def test_names_need_the_encoder_whose_text_tower_finds_them(tiny_run):
    with pytest.raises(UserError, match="siglip_base"):
        names.of_run(tiny_run("updown"), "names.txt")


@pytest.mark.usefixtures("siglip")
def test_the_head_is_attention_pooling_as_siglip_defines_it():
    w, logit = (weights.arrays(siglip.REPOSITORY, prefix) for prefix in ("vision_model.head.", "logit_"))
    x, texts = REGIONS[0].astype(np.float32), siglip_text.embed(["a dog", "a cat"])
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
    np.testing.assert_allclose(
        siglip_head.logits(siglip_head.weights(), padded, mask, texts)[0], expected, atol=1e-2
    )
