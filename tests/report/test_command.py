"""`vrcda report` on awkward data: imported features, moved photos, markup, a full gallery and mistakes."""

import dataclasses
import json
import shutil

import numpy as np
import pytest
from PIL import Image

from tests.report.folders import imported, untrained
from tests.serving.test_start_up import without_tensorflow
from tfrecords_tools.annotations import CaptionedImage
from vrcda_tf.report import gallery, labels
from vrcda_tf.report.reported_run import ReportedRun
from vrcda_tf.runs import photo_keys, shipped
from vrcda_tf.runs.run import Run

MARKUP = [
    "<script>window.ran=1</script>",
    "<img/src=x/onerror=window.ran=1>",
    "<!--<script>",
    "\"'&lt;{{7*7}}",
]


@pytest.fixture
def report(vrcda, tmp_path):
    """Writes `r.html`, and returns what the command told on standard error."""

    def write(*flags, status=0):
        printed = vrcda(
            "report", f"--out={tmp_path}/r.html", "--nojava", "--beam_size=1", *flags, status=status
        )
        assert printed.out == ("" if status else f"{tmp_path}/r.html\n")
        assert len([*tmp_path.glob("r.html*")]) == (status == 0)
        return printed.err

    return write


def test_imported_features_need_no_photos_and_markup_stays_text(report, visit, tmp_path):
    name = "\"><img src=x onerror='window.ran=1'>.jpg"
    data = imported(tmp_path, [name], MARKUP)
    run = untrained(tmp_path / "<b>run", data, MARKUP, "vrcda_onlstm")
    told = report(f"--run_dir={run.path}", "--min_words=4", "--block_repeats")
    page = visit(tmp_path / "r.html")
    assert "imported features" in told and "--images" in told
    assert page.locator("#warning").inner_text() in told
    assert page.locator("main > header b").inner_text() == "<b>run"
    assert page.locator(".references li").all_inner_texts() == MARKUP
    page.get_by_role("button", name=name).click()
    assert page.locator("#title").inner_text() == name
    words = page.locator(".vrcda-tile b").all_inner_texts()
    assert len(words) >= 4 and set(words) <= set(MARKUP)
    assert page.locator(".caption").inner_text().replace(" ", "") == "".join(words)
    assert (page.evaluate("window.ran"), page.locator("img").count()) == (None, 0)


def test_moved_photos_are_told_of_and_can_be_found_again(report, visit, tiny_data, tmp_path):
    data = shutil.copytree(tiny_data.path, tmp_path / "data")
    manifest = json.loads((data / "manifest.json").read_text()) | {"images_dir": f"{tmp_path}/gone"}
    (data / "manifest.json").write_text(json.dumps(manifest))
    run = untrained(tmp_path / "run", dataclasses.replace(tiny_data, path=f"{tmp_path}/old"), ["a", "circle"])
    assert "Give --data_dir" in report(f"--run_dir={run.path}", status=1)

    flags = [f"--run_dir={run.path}", f"--data_dir={data}", "--split=val"]
    assert "is not a folder" in report(*flags, f"--images={tmp_path}/gone", status=1)
    assert "holds none of the photos" in report(*flags, f"--images={data}", status=1)
    assert f"The photos are not in {tmp_path}/gone" in report(*flags)

    photos = shutil.copytree(tiny_data.images_dir, tmp_path / "photos")
    lost, damaged, *whole = (image.name for image in tiny_data.images("val"))
    (photos / lost).unlink()
    (photos / damaged).write_bytes(b"no photo")
    told = report(*flags, f"--images={photos}")
    assert f"cannot be shown: 1 ({lost})" in told and f"was captioned: 1 ({damaged})" in told
    page = visit(tmp_path / "r.html")
    assert page.locator("#warning").inner_text() in told
    assert str(tmp_path.parent) not in page.content()
    assert sorted(page.locator(".card:has(img) .name").all_inner_texts()) == sorted(whole)


def test_runs_on_different_data_meet_on_the_photos_that_they_share(report, visit, tmp_path):
    paths = {}
    for label, names in {"x": ["a", "b", "c"], "y": ["d", "c", "b"], "z": ["e"]}.items():
        data = imported(tmp_path / label, [f"{name}.jpg" for name in names], ["a dog"])
        paths[label] = untrained(tmp_path / label / "run", data, ["a", "dog"]).path
    assert "No id in B has a reference" in report(f"--run_dir={paths['x']},{paths['z']}", status=1)
    report(f"--run_dir={paths['x']},{paths['y']}")
    page = visit(tmp_path / "r.html")
    assert page.locator("main > header b").all_inner_texts() == ["x/run", "y/run"]
    assert sorted(page.locator(".name").all_inner_texts()) == ["b.jpg", "c.jpg"]
    remarks = page.locator("#remarks").inner_text()
    assert "B: Images left out because their caption is missing: 1" in remarks and "1 (d.jpg)" in remarks
    assert page.locator(".other-data").count() == 0  # Both were trained on the same photo and caption.


def test_another_photo_under_the_same_name_is_not_shown(report, visit, tiny_data, tmp_path):
    run = untrained(tmp_path / "run", tiny_data, ["a", "circle"])
    photos = shutil.copytree(tiny_data.images_dir, tmp_path / "photos")
    swapped, *same = (image.name for image in tiny_data.images("test"))
    shutil.copy(photos / same[0], photos / swapped)
    told = report(f"--run_dir={run.path}", f"--images={photos}")
    page = visit(tmp_path / "r.html")
    assert f"not the one that was captioned: 1 ({swapped})" in page.locator("#warning").inner_text()
    assert page.locator("#warning").inner_text() in told
    assert sorted(page.locator(".card:has(img) .name").all_inner_texts()) == sorted(same)


def test_a_report_holds_no_local_path_and_replaces_only_a_report(vrcda, report, visit, tmp_path):
    home, runs = tmp_path / "alice smith", []
    for folder, names in {
        home / "a": ["1.jpg", "2.jpg"],
        tmp_path / "b/c": ["1.jpg", "2.jpg", "3.jpg"],
    }.items():
        data = imported(folder, [f"{home}/photos/{name}" for name in names], ["a dog"])
        runs.append(untrained(folder / "run", data, ["a", "dog"]))
    photo_keys.write(
        runs[1].file(photo_keys.FILE), photo_keys.of_split(data, "test")
    )  # For the note on that.
    home.joinpath("photos").mkdir()
    Image.new("RGB", (8, 8)).save(home / "photos/1.jpg")
    flags = [f"--run_dir={runs[0].path},{runs[1].path}", f"--images={home}/photos"]
    report(*flags)
    page, content = visit(tmp_path / "r.html"), (tmp_path / "r.html").read_text()
    assert "alice" not in content and tmp_path.name not in content
    assert sorted(page.locator(".name").all_inner_texts()) == ["1.jpg", "2.jpg"]
    assert "run was trained on photos of the test split of data: 3 (" in page.locator("#remarks").inner_text()
    assert "cannot be shown: 1 (2.jpg)" in page.locator("#warning").inner_text()

    report(flags[0])
    assert "cannot be shown" not in (tmp_path / "r.html").read_text()
    (home / "index.html").write_text("mine")
    assert "did not write it" in vrcda("report", *flags, f"--out={home}/index.html", status=1).err
    assert (home / "index.html").read_text() == "mine"


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (["cats/1.jpg", "1.jpg"], []),
        (["/home/alice/1.jpg", "/home/bob/1.jpg", "/home/alice/2.jpg"], ["1.jpg", "1.jpg", "2.jpg"]),
        (["/home/alice/cats/1.jpg", "/home/alice/dogs/1.jpg"], ["cats/1.jpg", "dogs/1.jpg"]),
        ([r"C:\Users\Alice\1.jpg", r"\\nas\alice\2.jpg", "~/alice/3.jpg"], ["1.jpg", "2.jpg", "3.jpg"]),
        (
            ["../../alice/1.jpg", "file:///alice/2.jpg", "https://a.example/3.jpg?key=a/b"],
            ["1.jpg", "2.jpg", "3.jpg"],
        ),
    ],
)
def test_photos_are_labelled_without_their_paths(names, expected):
    assert [*labels.of_photos(names).values()] == expected


def test_the_names_reach_the_model(report, tmp_path):
    run = untrained(tmp_path / "run", imported(tmp_path, ["a.jpg"], ["a dog"]), ["dog"])
    (tmp_path / "birds.txt").write_text("robin")
    assert "--names needs a model" in report(
        f"--run_dir={run.path}", f"--names={tmp_path}/birds.txt", status=1
    )


def test_least_sure_puts_doubtful_captions_first_beside_a_run_without_confidence(
    report, visit, tmp_path, monkeypatch
):
    confidences = {"a.jpg": 0.9, "b.jpg": 0.2, "c.jpg": 0.6, "d.jpg": 0.1}

    def explanations(self):
        return {
            name: {"caption": "a dog", "words": ["a", "dog"], "probabilities": [1 - chance] * 2}
            | ({"confidence": chance} if self.letter == "A" else {})
            for name, chance in confidences.items()
        }

    monkeypatch.setattr(ReportedRun, "explanations", explanations)
    run = untrained(tmp_path / "run", imported(tmp_path, [*confidences], ["a dog"]), ["dog"])
    report(f"--run_dir={run.path},{run.path}")
    page = visit(tmp_path / "r.html")
    page.get_by_label("Least sure").check()
    assert page.locator(".name").all_inner_texts() == ["d.jpg", "b.jpg", "c.jpg", "a.jpg"]


def test_each_runs_copies_are_counted_against_its_own_training_captions(report, visit, tmp_path):
    paths = []
    for word, trained_on in ("dog", "a cow"), ("cat", "cat cat"):  # Each run can only repeat its one word.
        data = imported(tmp_path / word, ["a.jpg", "b.jpg"], ["a dog"], training=[trained_on])
        paths.append(untrained(tmp_path / word / "run", data, [word]).path)
    report(f"--run_dir={paths[0]},{paths[1]}", "--min_words=2", "--max_words=2")
    page = visit(tmp_path / "r.html")
    assert page.get_by_role("row", name="Copied from training").locator("td span").all_inner_texts() == [
        "0.0%",
        "100.0%",
    ]
    assert page.locator(".other-data b").all_inner_texts() == ["cat/run"]


def test_models_that_give_attention_alone(report, visit, tmp_path):
    data = imported(tmp_path, ["a.jpg"], ["a dog"])
    runs = [
        untrained(tmp_path / name, data, ["a", "dog"], name) for name in ("soft_attention", "transformer")
    ]
    report(f"--run_dir={runs[0].path},{runs[1].path}", "--min_words=3", "--max_words=3")
    page = visit(tmp_path / "r.html")
    page.locator(".name").click()
    assert [drawing.locator(".vrcda-tile canvas").count() for drawing in page.locator(".drawing").all()] == [
        3,
        3,
    ]


def test_the_shipped_model_takes_the_other_runs_data(report, visit, tmp_path):
    model = Run.open(shipped.FOLDER)
    data = imported(tmp_path, ["a.jpg", "b.jpg"], ["a dog"], channels=model.channels, encoder=model.encoder)
    mine = untrained(tmp_path / "mine", data, ["a", "dog"])
    report(f"--run_dir=shipped,{mine.path}")
    page = visit(tmp_path / "r.html")
    assert page.title() == "shipped and mine · vrcda report"
    assert shipped.FOLDER not in (tmp_path / "r.html").read_text()
    [label] = page.locator(".other-data").all_inner_texts()
    assert "curves of shipped are of another data set" in label
    copied = page.get_by_role("row", name="Copied from training").locator("td span").all_inner_texts()
    assert copied[0] == "–" and copied[1].endswith("%")


def test_paths_may_have_a_tilde_commas_and_brackets_and_old_results_are_not_used(
    vrcda, visit, tmp_path, monkeypatch
):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    data = imported(tmp_path / "a,b", ["a.jpg", "b.jpg"], ["a dog"])
    run = untrained(tmp_path / "lr=0.1,w=32 [v1]", data, ["dog"])
    Image.new("RGB", (8, 8)).save(tmp_path / "a,b" / "a.jpg")
    vrcda("evaluate", f"--run_dir={run.path}", "--nojava", "--max_words=1", "--beam_size=1")
    flags = ["--run_dir=~/lr=0.1,w=32 [v1]", "--data_dir=~/a,b/data", "--images=~/a,b", "--out=~/x,y/r.html"]
    vrcda("report", *flags, "--nojava", "--min_words=3", "--max_words=3", "--beam_size=1")
    page = visit(tmp_path / "x,y" / "r.html")
    assert page.locator("main > header b").all_inner_texts() == ["lr=0.1,w=32 [v1]"]
    assert page.locator(".caption").all_inner_texts() == ["dog dog dog"] * 2
    assert page.locator(".card img").count() == 1 and not (tmp_path / "~").exists()


def test_a_data_folder_that_was_prepared_again_is_noticed(report, tmp_path):
    run = untrained(tmp_path / "run", imported(tmp_path / "set", ["a.jpg"], ["a dog"]), ["dog"])
    shutil.rmtree(tmp_path / "set")
    imported(tmp_path / "set", ["b.jpg"], ["a dog"])
    assert "prepared again" in report(f"--run_dir={run.path}", status=1)


def test_mistaken_flags_are_refused_before_tensorflow_loads():
    without_tensorflow((1, "report", "--run_dir=a", "--out=b.txt"), (1, "serve", "--port=0", "--model_dir=a"))


@pytest.mark.slow
def test_200_noisy_photos_with_two_long_captions_each_stay_under_10_mb(report, visit, tmp_path):
    names = [f"{number}.jpg" for number in range(205)]
    data = imported(tmp_path, names, ["a dog runs over the wet grass with a stick in its mouth"] * 5, side=16)
    run = untrained(tmp_path / "run", data, ["a", "dog", "runs"], "vrcda_onlstm", max_words=20)
    random = np.random.default_rng(0)
    for name in names:
        noise = random.integers(0, 256, (random.integers(20, 120), 120, 3), np.uint8)
        Image.fromarray(noise).resize((500, 375)).save(tmp_path / name)
    report(f"--run_dir={run.path},{run.path}", f"--images={tmp_path}", "--min_words=20")
    assert (tmp_path / "r.html").stat().st_size < 10**7
    assert visit(tmp_path / "r.html").locator(".card img").count() == 200


@pytest.mark.parametrize(("count", "expected"), [(1, [8]), (2, [8, 0]), (5, [8, 6, 4, 2, 0]), (20, range(9))])
def test_the_gallery_spans_the_best_and_the_worst(count, expected):
    image = CaptionedImage("a.jpg", 0, "test", ())
    cards = [gallery.Card(image, [], [cider]) for cider in (3, 8, 0, 5, 1, 7, 2, 6, 4)]
    assert [card.ciders[0] for card in gallery.choose(cards, count)] == sorted(expected, reverse=True)


@pytest.mark.parametrize(
    ("flag", "message"),
    [
        ("--run_dir=nowhere", "nowhere does not exist"),
        ("--run_dir=a,b,c", "one run folder, or two"),
        ("--data_dir=a,b", "one for each run"),
        ("--out=run.json", "ends in .html"),
        ("--photos=0", "--photos must be from 1"),
    ],
)
def test_mistakes_get_a_remedy(report, flag, message):
    assert message in report("--run_dir=run", flag, status=1)
