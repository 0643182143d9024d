import json
import random
import shutil

import pytest
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st

from tfrecords_tools.text import languages, tokenizers
from tfrecords_tools.text.vocabulary import END, Vocabulary
from vrcda_tf.evaluation import java

needs_java = pytest.mark.skipif(not shutil.which("java"), reason="needs Java")
TOKENIZERS = st.sampled_from(["ptb", "plain", "characters"])
PTB = {
    "A man's dog isn't here, it's \"gone\".": "a man 's dog is n't here it 's gone",
    "The girls' toys; the dog’s bowl — and a “sign” …": "the girls toys the dog 's bowl and a sign",
    "A black-and-white cat (small) on a t.v.": "a black-and-white cat -lrb- small -rrb- on a t.v.",
    "It costs $5.99, or 50% off!": "it costs $ 5.99 or 50 % off",
    "Wow!!! A dog...running,jumping": "wow !!! a dog running jumping",
    "A 3-year-old at 5:30 p.m. on Main St.": "a 3-year-old at 5:30 p.m. on main st.",
    "He cannot go and can't stay": "he can not go and ca n't stay",
    "A café in São Paulo at 5 o'clock": "a café in são paulo at 5 o'clock",
    "salt & pepper and/or #12 <unk>": "salt & pepper and/or # 12 <unk>",
    " . ": "",
}


def joined(words, tokenizer):
    return tokenizers.join(tf.constant([*words, "", ""]), tokenizer).numpy().decode()


def test_ptb_words():
    assert tokenizers.tokenize(list(PTB), "ptb") == [words.split() for words in PTB.values()]


@needs_java
def test_those_words_are_the_official_tokenizers():
    assert java.tokenize(list(PTB)) == list(PTB.values())


@needs_java
def test_ptb_agrees_with_the_official_tokenizer_on_real_captions(shared):
    coco = json.loads((shared / "coco/scoring/captions_val2017.json").read_text())["annotations"]
    flickr = (shared / "flickr8k/Flickr8k.token.txt").read_text().splitlines()
    captions = [entry["caption"] for entry in coco] + [line.split("\t")[1] for line in flickr]
    pairs = zip(java.tokenize(captions), tokenizers.tokenize(captions, "ptb"), strict=True)
    assert len(captions) == 65_474
    assert sum(official.split() != ours for official, ours in pairs) <= 6


def test_plain_makes_punctuation_a_space():
    [words] = tokenizers.tokenize(["A man's T-shirt, black&white."], "plain")
    assert " ".join(words) == "a man s t shirt black and white"


@pytest.mark.parametrize(
    ("caption", "words", "natural"),
    [
        ("一只狗，在草地上跑。", "一 只 狗 在 草 地 上 跑", "一只狗在草地上跑"),
        ("一只 狗 在 跑", "一 只 狗 在 跑", "一只狗在跑"),
        ("１２个穿Ｔ恤的人在New York！", "12 个 穿 t 恤 的 人 在 new york", "12个穿t恤的人在new york"),
        ("「犬」がｻｯｶｰをする", "犬 が サ ッ カ ー を す る", "犬がサッカーをする"),
        ("หมาวิ่ง", "ห ม า วิ่ ง", "หมาวิ่ง"),
    ],
)
def test_unspaced_scripts_split_by_character_and_join_without_spaces(caption, words, natural):
    assert tokenizers.detect([caption]) == "characters"
    assert tokenizers.tokenize([caption], "characters") == [words.split()]
    assert joined(words.split(), "characters") == natural


def test_spaced_scripts_keep_their_words():
    captions = ["Собака бежит.", "개가 달린다.", "कुत्ता दौड़ता है।", "a sign that says 停"]
    assert tokenizers.detect(captions) == "ptb"
    assert [len(words) for words in tokenizers.tokenize(captions, "ptb")] == [2, 2, 3, 5]


@pytest.mark.parametrize(
    "caption", ["a man's dog isn't here", "a cat (small) for $5 or 50% off", "it's gonna rain!!", ""]
)
def test_ptb_words_join_into_natural_text(caption):
    assert joined(tokenizers.tokenize([caption], "ptb")[0], "ptb") == caption


def test_join_keeps_the_batch_shape_in_a_graph():
    words = tf.constant([[["a", "dog", "'s"], ["a", "", "cat"]], [["", "", ""], ["it", "", ""]]])
    result = tf.function(lambda words: tokenizers.join(words, "ptb"))(words)
    assert result.numpy().tolist() == [[b"a dog's", b"a cat"], [b"", b"it"]]


def test_no_captions():
    assert tokenizers.tokenize([], "ptb") == []
    assert tokenizers.detect([]) == "ptb"


@settings(max_examples=40)
@given(st.lists(st.text(st.characters()), max_size=4), TOKENIZERS)
def test_words_are_never_blank_and_do_not_depend_on_other_captions(captions, tokenizer):
    rows = tokenizers.tokenize(captions, tokenizer)
    assert rows == [tokenizers.tokenize([caption], tokenizer)[0] for caption in captions]
    assert all(word.split() == [word] for words in rows for word in words)


PIECES = [*" ".join(PTB).split(), "shouldn't've", "gonna", "[a]", "狗在跑", "T恤", "。", "rock 'n' roll"]


@settings(max_examples=100)
@given(st.lists(st.sampled_from(PIECES), max_size=8), TOKENIZERS)
def test_joined_words_tokenize_back_to_themselves(pieces, tokenizer):
    [words] = tokenizers.tokenize([" ".join(pieces)], tokenizer)
    assert tokenizers.tokenize([joined(words, tokenizer)], tokenizer) == [words]


@settings(max_examples=60)
@given(st.lists(st.sampled_from([*PIECES, "$ ٣ %", "หมาวิ่ง"]), max_size=8), TOKENIZERS, st.data())
def test_text_in_plain_python_equals_the_graphs(pieces, tokenizer, data):
    vocabulary = Vocabulary.build(tokenizers.tokenize(pieces, tokenizer), tokenizer=tokenizer)
    ids = [*data.draw(st.lists(st.integers(0, len(vocabulary) - 1), max_size=12)), END]
    assert vocabulary.text(ids) == vocabulary.decode(tf.constant(ids)).numpy().decode()


@pytest.mark.parametrize("tokenizer", ["ptb", "plain", "characters"])
@pytest.mark.parametrize(
    ("caption", "words"),
    [
        ("İki KEDİ, iki kedi.", "iki kedi iki kedi"),
        ("ג׳ירפה אוכלת סנדוויץ׳.", "ג׳ירפה אוכלת סנדוויץ׳"),
        ("ג'ירפה אוכלת סנדוויץ'.", "ג׳ירפה אוכלת סנדוויץ׳"),
        ('חייל צה"ל, צה״ל ו"שלום"', "חייל צה״ל צה״ל ו שלום"),
    ],
)
def test_turkish_and_hebrew_words_stay_whole(caption, words, tokenizer):
    assert tokenizers.tokenize([caption], tokenizer) == [words.split()]


def test_a_stored_vocabulary_keeps_its_rules(tmp_path):
    path = str(tmp_path / "vocabulary.json")
    (tmp_path / "vocabulary.json").write_text(
        '{"tokenizer": "ptb", "words": ["<the end>", "<unknown word>"]}'
    )
    Vocabulary.read(path).extended(["a"]).save(path)
    assert Vocabulary.read(path).tokenize(["İki ג׳ירפה"]) == [["i\u0307ki", "ג", "ירפה"]]
    Vocabulary.build([["a"]]).save(path)
    assert Vocabulary.read(path).tokenize(["İki ג׳ירפה"]) == [["iki", "ג׳ירפה"]]


@pytest.mark.parametrize(
    ("caption", "official", "english"),
    [
        ("A dog sits in a café.", True, True),
        ("I ❤️ dogs", True, True),
        ("red circle", True, True),
        ("Ein Hund rennt auf der Wiese.", True, False),
        ("Un perro juega con una pelota a la orilla.", True, False),
        ("İki kedi uyuyor.", False, False),
        ("একটি লাল ঘুড়ি", False, False),
        ("Собака бежит.", False, False),
        ("一只狗", False, False),
    ],
)
def test_what_kind_of_text_it_is(caption, official, english):
    assert languages.suits_official_tokenizer([caption]) == official
    assert languages.is_english([caption]) == english


_AWKWARD = "t.v.é man'sé '90s٣ ٣.٣ 1,5 ½ İstanbul ΟΔΟΣ צה\"ל ג'ירפה น้ำ लड़का 穿T恤。"
_AWKWARD += " <unk> (a) so\xadft &amp; \ud83d 🐶 's n't . - / ! cannot Mr. a 7"


@pytest.mark.parametrize("tokenizer", ["ptb", "plain", "characters"])
def test_the_scores_words_in_plain_python_equal_tensorflows(tokenizer):
    draw = random.Random(0)
    pieces = _AWKWARD.split()
    captions = [_AWKWARD, *("".join(draw.choices(pieces, k=3)) for _ in range(3000))]
    assert tokenizers.tokenize_for_scores(captions, tokenizer) == tokenizers.tokenize(captions, tokenizer)
