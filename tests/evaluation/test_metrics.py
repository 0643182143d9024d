import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pycocoevalcap.bleu.bleu import Bleu
from pycocoevalcap.cider.cider import Cider
from pycocoevalcap.meteor.meteor import Meteor
from pycocoevalcap.rouge.rouge import Rouge
from pycocoevalcap.tokenizer.ptbtokenizer import PTBTokenizer

from tests.evaluation import scenes
from tfrecords_tools.io.errors import UserError
from vrcda_tf.evaluation import metrics, results

LINES = st.lists(st.sampled_from("bcde"), max_size=7).map(" ".join)


def official(tested, truth):
    """pycocoevalcap's own scores of tokenized captions, overall and per image."""
    bleu, bleu_each = Bleu().compute_score(truth, tested, verbose=0)
    found = {f"Bleu_{n + 1}": (bleu[n], bleu_each[n]) for n in range(4)}
    return found | {
        "ROUGE_L": Rouge().compute_score(truth, tested),
        "CIDEr": Cider().compute_score(truth, tested),
    }


def officially_tokenized(captions, references):
    tested = {image: [{"caption": captions[image]}] for image in references}
    truth = {image: [{"caption": text} for text in texts] for image, texts in references.items()}
    return PTBTokenizer().tokenize(tested), PTBTokenizer().tokenize(truth)


def assert_equal(scores, expected):
    assert scores.metrics.keys() == expected.keys()
    for name, (value, each) in expected.items():
        assert scores.metrics[name] == pytest.approx(value, abs=1e-9), name
        assert list(scores.per_image[name].values()) == pytest.approx(list(each), abs=1e-9), name


def coco(shared):
    references = {}
    for entry in json.loads((shared / "coco/scoring/captions_val2017.json").read_text())["annotations"]:
        references.setdefault(entry["image_id"], []).append(entry["caption"])
    return references


@given(
    st.lists(st.tuples(LINES, st.lists(LINES.filter(bool), min_size=1, max_size=3)), min_size=1, max_size=6)
)
def test_scores_without_java_equal_pycocoevalcaps(images):
    captions, references = (dict(enumerate(column)) for column in zip(*images, strict=True))
    expected = official({image: [text] for image, text in captions.items()}, references)
    assert_equal(metrics.score(captions, references, java=False), expected)


@given(st.lists(st.lists(LINES.filter(bool), min_size=1, max_size=3), min_size=1, max_size=6))
def test_no_reference_beats_the_constant_caption_in_pycocoevalcap(images):
    references = dict(enumerate(images))
    each = {text: official({i: [text] for i in references}, references) for texts in images for text in texts}
    scores = metrics.score(dict.fromkeys(references, "b"), references, java=False)
    assert scores.statistics["constant_Bleu_4"] == pytest.approx(
        max(found["Bleu_4"][0] for found in each.values())
    )
    assert scores.statistics["constant_CIDEr"] == pytest.approx(each[scores.constant_caption]["CIDEr"][0])


def test_the_table_shows_that_a_template_scores_well_without_the_photo():
    references = {
        i: [f"A close photo of a {kind}."] for i, kind in enumerate(["rose", "rose", "lily", "iris"])
    }
    captions = {0: "A rose.", 1: "a rose", 2: "A lily.", 3: "A lily."}
    table = " ".join(metrics.score(captions, references, java=False).table().split())
    bleu = 100 * (22 / 24 * 18 / 20 * 14 / 16 * 10 / 12) ** 0.25  # The last word is wrong in two of four.
    assert "Distinct captions 2 " in table and f"Constant BLEU-4 {bleu:.1f} " in table
    assert 'The best constant caption is "A close photo of a rose.".' in table


def test_an_empty_caption_earns_nothing_from_a_reference_without_words():
    scores = metrics.score({1: "", 2: "a cat"}, {1: ["a dog", "🐶"], 2: ["a cat"]}, java=False)
    assert scores.per_image["ROUGE_L"] == {1: 0, 2: 1}


@scenes.needs_java
def test_two_systems_equal_pycocoevalcap_with_one_start_of_each_program(tmp_path, monkeypatch):
    references = scenes.references(40) | {40: ["", "A naïve café"], 41: ["a ||| b"], 42: ["the"]}
    odd = {0: "", 1: references[1][0], 2: "zzz", 40: "the naïve café", 41: "a ||| b", 42: "the"}
    systems = [scenes.captions(40, noise) | odd for noise in (0.2, 0.7)]
    meteor, expected = Meteor(), []
    for captions in systems:
        tested, truth = officially_tokenized(captions, references)
        expected.append(official(tested, truth) | {"METEOR": meteor.compute_score(truth, tested)})
    del meteor

    scenes.install_java(tmp_path, monkeypatch, f'echo >> {tmp_path}/starts; exec {scenes.JAVA} "$@"')
    monkeypatch.setenv("_JAVA_OPTIONS", "-Duser.language=tr -Duser.country=TR -Dfile.encoding=US-ASCII")
    for scores, wanted in zip(metrics.score_all(systems, references), expected, strict=True):
        assert_equal(scores, wanted)
        assert scores.tokenizer == "stanford-ptb"
    assert (tmp_path / "starts").read_text().count("\n") == 2


@pytest.mark.slow
@scenes.needs_java
def test_real_captions_get_the_published_scores(shared):
    captions = results.read(str(shared / "coco/scoring/show_and_tell_results.json"))
    expected = json.loads((shared / "coco/scoring/expected_scores.json").read_text())
    assert metrics.score(captions, coco(shared)).metrics == pytest.approx(expected, abs=1e-6)


@scenes.needs_java
def test_raw_human_captions_score_within_a_thousandth_without_java(shared):
    most_punctuated = {
        image: sorted(texts, key=lambda text: sum(not c.isalnum() and c != " " for c in text))
        for image, texts in list(coco(shared).items())[:1000]
    }
    captions = {image: texts[-1] for image, texts in most_punctuated.items()}
    references = {image: texts[:-1] for image, texts in most_punctuated.items()}
    expected = {
        name: value for name, (value, _) in official(*officially_tokenized(captions, references)).items()
    }
    assert metrics.score(captions, references, java=False).metrics == pytest.approx(expected, abs=1e-3)


def test_without_java_is_quiet_and_names_its_tokenizer(capsys):
    scores = metrics.score(scenes.captions(100, 0.3), scenes.references(100), java=False)
    assert capsys.readouterr() == ("", "")
    assert scores.notes == []
    assert scores.as_dict()["tokenizer"] == "ptb"
    assert "Tokenizer: ptb" in scores.table()
    assert f"{100 * scores.metrics['CIDEr']:.1f}" in scores.table()


def test_chinese_is_scored_by_character_and_never_starts_java(tmp_path, monkeypatch):
    scenes.install_java(tmp_path, monkeypatch, f"touch {tmp_path}/started")
    captions = {1: "一只狗在跑", 2: "两个 孩子 在 玩"}
    scores = metrics.score(captions, {1: ["一只狗在草地上跑。"], 2: ["两个男孩，在玩球"]}, spice=True)
    tested = {1: ["一 只 狗 在 跑"], 2: ["两 个 孩 子 在 玩"]}
    assert_equal(scores, official(tested, {1: ["一 只 狗 在 草 地 上 跑"], 2: ["两 个 男 孩 在 玩 球"]}))
    assert "Tokenizer: characters" in scores.table()
    assert "METEOR is left out: it is made for English." in scores.notes
    assert not (tmp_path / "started").exists()


def test_other_scripts_are_scored_without_java(tmp_path, monkeypatch):
    scenes.install_java(tmp_path, monkeypatch, f"touch {tmp_path}/started")
    bengali = {1: "একটি কালো কুকুর মাঠে দৌড়াচ্ছে", 2: "দুটি ছোট মেয়ে বই পড়ছে"}
    perfect = metrics.score(bengali, {image: [f"{text}।"] for image, text in bengali.items()})
    assert (perfect.metrics["Bleu_4"], perfect.metrics["CIDEr"]) == pytest.approx((1, 10))
    assert perfect.tokenizer == "ptb" and "METEOR is left out: it is made for English." in perfect.notes
    assert "repeats" not in perfect.statistics
    # These Kannada words differ in their vowel signs alone.
    assert metrics.score({1: "ಕೋಲು ಮೀನು"}, {1: ["ಕಾಲು ಮನೆ"]}).metrics["Bleu_1"] == pytest.approx(0, abs=1e-9)
    assert not (tmp_path / "started").exists()


@pytest.mark.parametrize(
    ("reference", "note"),
    [
        ("một con mèo đang ngủ", "METEOR is left out: it is made for English."),
        ("ein hund läuft auf der wiese", "do not look English, and METEOR knows only English"),
    ],
)
def test_meteor_on_other_languages_in_latin_letters(reference, note, tmp_path, monkeypatch):
    scenes.install_java(tmp_path, monkeypatch, f'case "$*" in *meteor-1.5*) echo {"1 " * 23};; *) cat;; esac')
    scores = metrics.score({1: reference}, {1: [reference]})
    assert scores.tokenizer == "stanford-ptb" and note in scores.notes[0]
    assert ("METEOR" in scores.metrics) == ("left out" not in note)


@pytest.mark.parametrize(
    ("form", "shown"),
    [
        ("<start> {} <end>", "<start> and <end>"),
        ("startseq {} endseq", "startseq and endseq"),
        ("{}</s>", "</s>"),
        ("[CLS] {}. [SEP]", "[CLS] and [SEP]"),
        ("start of {} to the end", None),
    ],
)
def test_markers_around_the_captions_get_a_note(form, shown):
    captions = {image: form.format(text) for image, text in scenes.captions(3, 0).items()}
    notes = [
        note for note in metrics.score(captions, scenes.references(3), java=False).notes if "marker" in note
    ]
    assert [note.partition(". Markers")[0] for note in notes] == (
        [f"All captions start or end with a marker ({shown})"] if shown else []
    )


def test_repeats_count_content_words_alone():
    captions = {
        1: "A plate of food on a Plate.",
        2: "a dog and a cat in the sun in the park",
        3: "",
        4: "red red",
    }
    scores = metrics.score(captions, {image: ["a thing"] for image in captions}, java=False)
    assert scores.statistics["repeats"] == 0.5


def test_images_that_lack_a_caption_or_a_reference_are_counted_and_named():
    references = {1: ["a dog"], 2: ["a cat"], 3: ["a cow"], 4: []}
    scores = metrics.score({1: "a dog", 2: "...", 4: "a hen", 5: "a pig"}, references, java=False)
    counts = {key: scores.statistics[key] for key in ("images", "missing", "unreferenced", "empty")}
    assert counts == {"images": 2, "missing": 1, "unreferenced": 2, "empty": 1}
    assert list(scores.per_image["CIDEr"]) == [1, 2]
    for note in ("is missing: 1 (3)", "no reference: 2 (4, 5)", "Empty captions", "2 images are too few"):
        assert note in scores.table()


@pytest.mark.parametrize(("caption", "reference"), [("a dog", "a dog"), ("", "a dog"), ("a dog", "...")])
def test_one_image_gets_a_note(caption, reference):
    scores = metrics.score({"a.jpg": caption}, {"a.jpg": [reference]}, java=False)
    assert scores.metrics["CIDEr"] == 0
    assert scores.metrics["ROUGE_L"] == (caption == reference)
    assert "always 0 on one image" in scores.notes[-1]


@pytest.mark.parametrize(
    ("references", "message"), [({2: ["a dog"]}, "the same ids"), ({1: "a dog"}, "list of references")]
)
def test_nothing_to_score(references, message):
    with pytest.raises(UserError, match=message):
        metrics.score({1: "a dog"}, references, java=False)


def test_statistics():
    captions = {1: "A dog runs.", 2: "a man with a", 3: "a cat", 4: ""}
    references = {image: ["a thing"] for image in captions}
    scores = metrics.score(captions, references, java=False, training_captions=["a DOG runs !", "a cat sits"])
    expected = {"length": 9 / 4, "distinct_words": 6, "bad_endings": 1 / 4, "copied": 1 / 4}
    assert expected.items() <= scores.statistics.items()
    assert "copied" not in metrics.score(captions, references, java=False).statistics
