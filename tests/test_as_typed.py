"""By default a model writes captions as they were typed, and none is cut."""

import csv
import pathlib
import shutil

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import vrcda_tf
from tfrecords_tools.text import pieces
from tfrecords_tools.text.pieces import normalize_spacing
from tfrecords_tools.text.vocabulary import UNKNOWN, Vocabulary
from vrcda_tf import UserError

TYPED = [
    "Lady's Mantle (Alchemilla mollis), 30-45 cm. Lime flowers in June; hardy to -25°C. Tray of 6, $8.50",
    'Tidyco™ 14" rack, 2×5 cm hooks – made by M&S.',
    "No dents.\nLid is tight!",
    "Zwei müde Füchse überqueren die Straße.",
    "İki küçük çocuk ılık suda yüzüyor.",
    "一只小猫在窗台上睡觉，旁边有花。",
    "สุนัข สองตัว วิ่งบนหญ้า",
    "كلبان يلعبان في الحديقة، صباحًا.",
    "Dawn 🌄 at Nº 7, prix\u00a0: ½ €",
]
QUICK = {
    "width": 64,
    "dropout": 0,
    "output_dropout": 0,
    "batch_size": 9,
    "learning_rate": 0.01,
    "xe_epochs": 1,
    "scst_epochs": 0,
    "xla": False,
}
PIECES = Vocabulary(tokenizer="sentencepiece")


def make_data(folder, captions, like):
    """A data folder that trains on one picture for each caption. The first 27 differ in colour."""
    folder.mkdir()
    for number in range(len(captions)):
        colour = (number % 3 * 127, number // 3 % 3 * 127, number // 9 % 3 * 127 + number // 27)
        Image.new("RGB", (24, 24), colour).save(folder / f"{number}.png")
    with open(folder / "captions.csv", "w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([("image", "caption"), *((f"{n}.png", c) for n, c in enumerate(captions))])
    splits = {"val_fraction": 0, "test_fraction": 0}
    return vrcda_tf.prepare(folder / "captions.csv", folder / "data", images=folder, like=like, **splits)


def photos_of(data):
    return sorted(pathlib.Path(data.images_dir).glob("*.png"))


def learn_by_heart(data, run_dir):
    return vrcda_tf.train(data, run_dir, **QUICK, min_epoch_updates=300)


@pytest.fixture(scope="module")
def by_heart(tiny_data, tmp_path_factory):
    """A run that has learnt TYPED, and its photos."""
    folder = tmp_path_factory.mktemp("typed")
    data = make_data(folder / "photos", TYPED, tiny_data)
    return learn_by_heart(data, folder / "run"), photos_of(data)


@given(st.lists(st.text(min_size=1), min_size=1, max_size=5), st.integers(1, 3))
def test_any_text_comes_back_from_its_pieces(captions, min_count):
    vocabulary = PIECES.learn([captions], min_count)
    for caption, tokens in zip(captions, vocabulary.tokenize(captions), strict=True):
        ids = vocabulary.encode(tokens)
        assert UNKNOWN not in ids
        assert (
            vocabulary.text(ids)
            == vocabulary.decode([*ids, 0]).numpy().decode()
            == normalize_spacing(caption)
        )


@pytest.mark.parametrize(
    ("typed", "written"),
    [
        (["Red mug\r\nHolds 300 ml", "Desk \r  Oak\n"], ["Red mug\nHolds 300 ml", "Desk\nOak"]),
        (["Title\n \nText", "Lot 5.  Oak\tdesk"], ["Title\n\nText", "Lot 5. Oak desk"]),
        (["一只猫\n在睡觉"], ["一只猫\n在睡觉"]),
        (["Sales ▂▅▇ rise", "▅ falls"], ["Sales ▂▅▇ rise", "▅ falls"]),
        (["▅", "▅ ▅"], ["▅", "▅ ▅"]),
    ],
)
def test_line_breaks_and_reserved_signs_come_back(typed, written):
    vocabulary = PIECES.learn([typed])
    ids = [*map(vocabulary.encode, vocabulary.tokenize(typed))]
    assert [*map(vocabulary.text, ids)] == written
    assert [vocabulary.decode([*row, 0]).numpy().decode() for row in ids] == written


def test_a_vocabulary_without_a_line_break_reads_it_as_a_space():
    assert PIECES.learn([["A mug"]]).tokenize(["A\n\nmug"]) == [["▁A", "▁mug"]]


def test_many_captions_are_tokenized_with_progress(monkeypatch, capsys):
    monkeypatch.setattr(pieces, "_MANY_CAPTIONS", 5)
    monkeypatch.setattr(pieces, "_CHUNK", 2)
    captions = [f"A {animal}" for animal in ("dog", "cat", "owl", "fox", "bee")]
    assert PIECES.learn([captions]).tokenize(captions) == [["▁A", f"▁{c[2:]}"] for c in captions]
    assert "5/5" in capsys.readouterr().err


def test_a_common_word_is_one_piece_and_a_rare_one_is_spelt():
    vocabulary = PIECES.learn([["A dog  runs.\n", "A dog runs.", "A god."]], min_count=2)
    assert vocabulary.tokenize(["A dog runs.", "A god"]) == [["▁A", "▁dog", "▁runs", "."], ["▁A", *"▁god"]]


@pytest.mark.parametrize("route", ["run", "saved_model", "litert"])
def test_captions_come_back_exactly_and_are_described_in_whole_words(by_heart, route, tmp_path):
    run, photos = by_heart
    model_dir = (
        run if route == "run" else vrcda_tf.export(run, tmp_path, format=route, encoder_precision="float32")
    )
    model = vrcda_tf.load(model_dir)
    assert model.caption(photos) == TYPED
    described = model.describe(photos)
    assert described[2].words == ["No", "dents.", "Lid", "is", "tight!"]
    assert len(described[5].words) > 5 and "".join(described[5].words) == TYPED[5]
    for caption in described:
        assert len(caption.words) == len(caption.attention) == len(caption.beta)
        assert caption.draft_attention.shape == (len(caption.words), len(caption.draft_words))
        np.testing.assert_allclose(caption.attention.sum(-1), 1, atol=1e-4)
        assert 0 < caption.word_log_probs.sum() - caption.log_prob < 1  # The end has the rest.


def test_the_house_style_case_comes_back_exactly(shared, tiny_data, tmp_path):
    with open(shared.parent / "cases/failing/house-style/captions.csv", encoding="utf-8") as file:
        typed = [row["caption"] for row in csv.DictReader(file)]
    data = make_data(tmp_path / "photos", typed, tiny_data)
    assert vrcda_tf.load(learn_by_heart(data, tmp_path / "run")).caption(photos_of(data)) == typed


def test_options_count_whole_words_in_a_litert_export_too(by_heart, tmp_path):
    run, photos = by_heart
    options = {"max_words": 4, "min_words": 2, "prefix": "Lady's Mantle", "beam_size": 1}
    options |= {"block_repeats": True, "block_trigrams": True, "block_bad_endings": True}
    export = vrcda_tf.export(run, tmp_path, format="litert", encoder_precision="float32", **options)
    written = vrcda_tf.load(run, **options).caption(photos)
    assert written[0] == "Lady's Mantle (Alchemilla mollis),"
    assert vrcda_tf.load(export).caption(photos) == written


def test_score_counts_exact_matches_with_their_case_and_signs():
    references = {1: ["Hardy to -20°C.", "Hardy."], 2: ["Hardy to -20°C."], 3: ["Café."], 4: ["No."]}
    captions = {1: "Hardy to  -20°C.", 2: "Hardy to 20°C.", 3: "Cafe\u0301.", 4: "no."}
    scores = vrcda_tf.score(captions, references, java=False)
    assert scores.as_dict()["exact_match"] == 0.5 and "Exact matches" in str(scores)


def test_a_stray_caption_is_left_out_and_the_others_are_whole(tiny_data, tmp_path, capsys):
    long = " ".join(["A long caption."] * 15)
    data = make_data(tmp_path / "photos", [*["A dog."] * 30, long, "stray " * 1200], tiny_data)
    run = vrcda_tf.train(data, tmp_path / "run", **QUICK)
    said = capsys.readouterr().err
    assert "leaves out 1 caption for" in said and "31.png" in said and " cuts " not in said
    assert 60 <= run.config.steps <= 75 and "▁stray" not in run.vocabulary.ids
    assert vrcda_tf.train(data, run, xe_epochs=2).config == run.config


def test_captions_past_the_limit_are_refused(tiny_data, tmp_path):
    data = make_data(tmp_path / "photos", ["stray " * 1200] * 2, tiny_data)
    with pytest.raises(UserError, match="over 5,000 characters"):
        vrcda_tf.train(data, tmp_path / "run", **QUICK)


def test_a_limit_is_announced_and_a_run_that_starts_from_another_has_none(tiny_data, tmp_path, capsys):
    data = make_data(tmp_path / "photos", TYPED[:5], tiny_data)
    first = vrcda_tf.train(data, tmp_path / "first", **QUICK, max_words=6, tokenizer="ptb")
    assert "--max_words=6 cuts 2 of the 5 training captions" in capsys.readouterr().err
    second = vrcda_tf.train(data, tmp_path / "second", **QUICK, init_from=first)
    assert second.vocabulary.tokenizer == "ptb"  # It was asked for.
    assert second.config.steps >= len(second.vocabulary.tokenize(TYPED[:1])[0]) > 20


@pytest.mark.parametrize("tokenizer", ["sentencepiece", "characters"])
def test_a_small_folder_keeps_its_words_beside_a_large_one(tokenizer):
    large, small = ["A dog runs.", "A cat sits."] * 6000, [["A gerbera.", "A hosta."], [TYPED[5]]]
    vocabulary = Vocabulary(tokenizer=tokenizer).learn([large, *small], min_count=5)
    tokens = vocabulary.tokenize([*small[0], *small[1]])
    assert all(token in vocabulary.ids for caption in tokens for token in caption)
    assert {"gerbera", "hosta"} <= set(vocabulary.folded)


@pytest.mark.parametrize("tokenizer", [None, "words"])
def test_a_chinese_folder_beside_an_english_one_has_no_unknown_word(tokenizer, tiny_data, tmp_path):
    chinese = make_data(tmp_path / "photos", [TYPED[5], "两个人在跑步。"], tiny_data)
    run = vrcda_tf.train([tiny_data, chinese], tmp_path / "run", **QUICK, tokenizer=tokenizer, model="updown")
    [tokens] = run.vocabulary.tokenize([TYPED[5]])
    assert len(tokens) > 5 and UNKNOWN not in run.vocabulary.encode(tokens)


def test_a_model_of_words_goes_on_in_pieces_with_what_it_knows(tiny_data, tmp_path):
    shutil.unpack_archive(pathlib.Path(__file__).with_name("released") / "0.2.zip", tmp_path / "old")
    old = vrcda_tf.runs.run.Run.open(tmp_path / "old/finished")
    data = make_data(tmp_path / "photos", ["Red square.", TYPED[5]], old)
    new = vrcda_tf.train(
        data, tmp_path / "new", init_from=old, learning_rate=0, xe_epochs=1, scst_epochs=0, xla=False
    )
    before, after = (run.read_weights()["embedding"] for run in (old, new))
    for piece, word in {"▁Red": "red", "▁red": "red", "▁circle": "circle", ".": "<unknown word>"}.items():
        np.testing.assert_array_equal(after[new.vocabulary.ids[piece]], before[old.vocabulary.ids[word]])
