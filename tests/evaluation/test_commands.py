"""`vrcda score` and `vrcda compare`."""

import csv
import json

import pytest

from tests.evaluation import scenes
from tfrecords_tools.io import storage
from vrcda_tf.evaluation import bootstrap, metrics

REFERENCES = scenes.references(120)
TEST = {i: REFERENCES[i] for i in range(100)}
GOOD, POOR = scenes.captions(100, 0.1), scenes.captions(100, 0.7)


def split_of(image):
    return "test" if image in TEST else "train"


def scored(captions, **options):
    return metrics.score(captions, TEST, java=False, **options)


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    scenes.write_results("good.json", GOOD)
    scenes.write_results("poor.json", {f"photos/p{i}.jpg": text for i, text in reversed(POOR.items())})
    images = [
        {"filename": f"p{i}.jpg", "imgid": i, "split": split_of(i), "sentences": [{"raw": t} for t in texts]}
        for i, texts in REFERENCES.items()
    ]
    storage.write_json("karpathy.json", {"images": images})
    with open("captions.csv", "w", newline="") as file:
        csv.writer(file).writerows([("image", "caption"), *((f"p{i}.jpg", t) for i in TEST for t in TEST[i])])
    scenes.write_data_folder("data", REFERENCES, split_of)


@pytest.mark.parametrize("references", ["karpathy.json", "captions.csv", "data"])
def test_score_is_the_same_from_any_references(vrcda, references):
    found = json.loads(
        vrcda("score", "--results=poor.json", f"--references={references}", "--nojava", "--json").out
    )
    assert {name: found[name] for name in scored(POOR).metrics} == pytest.approx(scored(POOR).metrics)
    assert (found["images"], found["missing"], found["notes"]) == (100, 0, [])
    assert ("copied" in found) == (references != "captions.csv")


def test_score_counts_what_is_missing_and_what_is_copied(vrcda):
    scenes.write_results("some.json", {0: REFERENCES[110][0], 1: REFERENCES[1][0], "p999.jpg": "a dog"})
    command = ["score", "--results=some.json", "--references=karpathy.json", "--nojava"]
    shown = " ".join(vrcda(*command).out.split())
    for part in ("is missing: 98 (2, 3, 4, ...)", "no reference: 1 (p999.jpg)", "Copied from training 50.0%"):
        assert part in shown
    scenes.write_results("some.json", {i: TEST[i][0] for i in range(4)})
    assert json.loads(vrcda(*command, "--training_captions=captions.csv", "--json").out)["copied"] == 1


def test_chinese_files_from_windows(vrcda, tmp_path):
    captions = {"a.jpg": "一只棕色的狗在草地上奔跑", "b.jpg": "两个小男孩在海边的沙滩上玩球"}
    entries = [{"image_id": name, "caption": caption} for name, caption in captions.items()]
    (tmp_path / "r.json").write_text(json.dumps(entries, ensure_ascii=False), "gbk")
    (tmp_path / "zh.csv").write_text("".join(f"{name},{c}。\n" for name, c in captions.items()), "gbk")
    (tmp_path / "train.csv").write_text(f"c.jpg,{captions['a.jpg']}\nd.jpg,猫\n", "gbk")
    flags = ["--references=zh.csv", "--training_captions=train.csv", "--encoding=gbk", "--json"]
    printed = vrcda("score", "--results=r.json", "--results_encoding=gbk", *flags)
    found = json.loads(printed.out)
    assert (found["tokenizer"], found["length"], found["copied"]) == ("characters", 13, 0.5)
    assert (found["Bleu_4"], found["CIDEr"]) == pytest.approx((1, 10))
    assert "--results_encoding" in vrcda("score", "--results=r.json", *flags, status=1).err


@pytest.mark.parametrize("signs", ["🐶 ⚽ 🌳 🐱 🛋️ 💤 🚗 🌧️ 🌃", "♔ ♕ ♖ ♗ ♘ ♙ ♚ ♛ ♜"])
def test_references_without_letters_are_scored_by_their_signs(vrcda, tmp_path, signs):
    texts = [" ".join(signs.split()[i : i + 3]) for i in (0, 3, 6)]
    (tmp_path / "signs.csv").write_text(
        "image,caption\n" + "".join(f"{i}.jpg,{t}\n" for i, t in enumerate(texts))
    )
    command = ["score", "--results=r.json", "--references=signs.csv", "--nojava", "--json"]
    for shift, expected in (0, 1), (1, 0):
        scenes.write_results("r.json", {f"{i}.jpg": texts[i - shift] for i in range(3)})
        found = json.loads(vrcda(*command).out)
        assert (found["ROUGE_L"], found["Bleu_1"], found["empty"]) == pytest.approx((expected, expected, 0))
    assert "Give --tokenizer=spaces" in vrcda(*command, "--tokenizer=ptb", status=1).err


def test_compare_gives_each_score_and_each_difference(vrcda):
    arguments = [
        "poor.json",
        "good.json",
        "good.json",
        "--labels=poor,good,same",
        "--references=karpathy.json",
    ]
    found = json.loads(vrcda("compare", *arguments, "--nojava", "--json").out)
    good, poor = scored(GOOD), scored(POOR)
    for name, value in good.metrics.items():
        interval = found["systems"]["good"]["intervals"][name]
        assert interval["low"] < interval["value"] == pytest.approx(value)
        assert interval["high"] > value
    gaps = {(gap["system"], gap["baseline"]): gap for gap in found["differences"]}
    assert list(gaps) == [("good", "poor"), ("same", "poor"), ("same", "good")]
    expected = bootstrap.paired(*(list(s.per_image["CIDEr"].values()) for s in (good, poor)))
    assert gaps["good", "poor"]["CIDEr"] == pytest.approx(vars(expected))
    assert expected.low > 0
    assert gaps["same", "good"]["Bleu_4"] == {"value": 0, "low": 0, "high": 0, "p": 1}


@pytest.mark.parametrize(
    ("style", "name"), [("text", "a_b"), ("markdown", r"| a\_b"), ("latex", r"a\_b $-$ c")]
)
def test_compare_uses_the_images_in_common_and_says_so(vrcda, style, name):
    scenes.write_results("most.json", {i: GOOD[i] for i in range(99)})
    arguments = ["poor.json", "most.json", "--labels=c,a_b", "--references=data", f"--format={style}"]
    shown = vrcda("compare", *arguments, "--nojava").out
    assert name in shown
    assert "b: Images left out because their caption is missing: 1 (99)" in shown
    assert f"{100 * scored({i: POOR[i] for i in range(99)}).metrics['CIDEr']:.1f} " in shown


def test_compare_averages_the_seeds_of_a_system(vrcda):
    arguments = ["poor.json", "poor.json,good.json", "--labels=one,two", "--references=data", "--nojava"]
    found = json.loads(vrcda("compare", *arguments, "--json").out)
    poor, good = (scored(captions).metrics for captions in (POOR, GOOD))
    two, [gap] = found["systems"]["two"], found["differences"]
    assert {name: two[name] for name in good} == pytest.approx({n: (poor[n] + good[n]) / 2 for n in good})
    assert [seed["CIDEr"] for seed in two["seeds"]] == pytest.approx([poor["CIDEr"], good["CIDEr"]])
    # A quarter of the resamples draw the poor seed twice, so the gain is no sure thing.
    assert gap["CIDEr"]["low"] == 0 and gap["CIDEr"]["p"] == pytest.approx(0.5, abs=0.1)
    each = f"{100 * poor['CIDEr']:.1f}, {100 * good['CIDEr']:.1f}"
    assert f"two: The mean of 2 seeds, whose CIDEr is {each}." in vrcda("compare", *arguments).out


def test_flags_name_the_columns_of_results(vrcda, tmp_path):
    with open("two.csv", "w", newline="") as file:
        csv.writer(file).writerows(
            [("image", "ours", "theirs"), *((f"p{i}", GOOD[i], POOR[i]) for i in TEST)]
        )
    command = ["score", "--results=two.csv", "--references=data", "--nojava", "--json"]
    assert "Give --results_caption_column" in vrcda(*command, status=1).err
    found = json.loads(vrcda(*command, "--results_caption_column=theirs").out)
    assert found["CIDEr"] == pytest.approx(scored(POOR).metrics["CIDEr"])


def test_paths_may_hold_a_tilde_a_comma_or_brackets(vrcda, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    scenes.write_results("~/lr=0.1,w=32 [v1]/r.json", GOOD)
    scenes.write_data_folder("lr=0.1,w=32 [v1]/data", REFERENCES, split_of)
    flags = ["--references=~/lr=0.1,w=32 [v1]/data", "--nojava", "--json"]
    found = json.loads(vrcda("score", "--results=~/lr=0.1,w=32 [v1]/r.json", *flags).out)
    compared = json.loads(
        vrcda("compare", "~/lr=0.1,w=32 [v1]/r.json", "poor.json", "--labels=a,b", *flags).out
    )
    assert found["CIDEr"] == compared["systems"]["a"]["CIDEr"] == pytest.approx(scored(GOOD).metrics["CIDEr"])
    assert not (tmp_path / "~").exists()


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("score --results=good.json", "--references"),
        ("score --results=good.json --references=", "--references"),
        ("score --results=none.json --references=data", "none.json does not exist"),
        ("score --results=data --references=data", "is a folder"),
        ("score --results=karpathy.json --references=good.json", "holds references"),
        ("score --results=good.json --references=captions.csv", "No id in good.json has a reference"),
        ("compare good.json,good.json poor.json --references=data", "one seed twice"),
        ("compare good.json data", "not a run folder"),
        ("compare good.json --references=data", "two or more"),
        ("compare good.json poor.json", "--references"),
        ("compare good.json good.json --references=data", "same label"),
        ("compare good.json poor.json --references=data --labels=a", "2 labels"),
        ("compare good.json poor.json --references=data --names=a,b", "give --labels=first,second"),
        ("compare good.json poor.json --references=data --names=captions.csv", "no system is a run"),
        ("compare good.json poor.json --references=data --resamples=0", "--resamples"),
    ],
)
def test_mistakes(vrcda, command, message):
    assert message in vrcda(*command.split(), status=1).err
