"""`vrcda report` on awkward data: imported features, moved photos, markup, a full gallery and mistakes."""

import dataclasses
import json
import shutil

import numpy as np
import pytest
from PIL import Image

from tests import tiny
from tfrecords_tools.annotations import CaptionedImage, Source
from tfrecords_tools.prepare import Preparation, prepare
from tfrecords_tools.text.vocabulary import Vocabulary
from vrcda_tf.report import gallery
from vrcda_tf.runs import weights
from vrcda_tf.runs.run import Run
from vrcda_tf.runs.settings import Training

MARKUP = [
    "<script>window.ran=1</script>",
    "<img/src=x/onerror=window.ran=1>",
    "<!--<script>",
    "\"'&lt;{{7*7}}",
]


def imported(folder, names, captions, side=2):
    """A data folder of random grids of features, with every image in the test split but one."""
    (folder / "features").mkdir(parents=True)
    random, rows = np.random.default_rng(0), []
    for name, split in [("train.jpg", "train"), *((name, "test") for name in names)]:
        np.save(folder / "features" / f"{name}.npy", random.normal(size=(side, side, 5)).astype(np.float32))
        rows.append(json.dumps({"image": name, "split": split, "captions": captions}))
    (folder / "captions.jsonl").write_text("\n".join(rows))
    settings = Preparation(str(folder / "data"), features=str(folder / "features"))
    return prepare(Source((str(folder / "captions.jsonl"),), val_fraction=0), settings)


def untrained(folder, data, words, name="updown", **config):
    """A run with random weights, as if after one epoch without validation."""
    vocabulary = Vocabulary.build([words])
    model = tiny.make_model(name, len(vocabulary), data.channels, **config)
    facts = (data.encoder, data.regions, data.channels, data.path, data.fingerprint)
    run = Run(str(folder), model.config, Training(), vocabulary, *facts)
    run.save()
    row = {"phase": "xe", "epoch": 1, "loss": 2.0, "CIDEr": None}
    weights.write(run.best_path("xe"), weights.named(model), row)
    (folder / "history.json").write_text(json.dumps([row]))
    return run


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
    assert "cannot be shown: 2" in told and lost in told and damaged in told
    page = visit(tmp_path / "r.html")
    assert page.locator("#warning").inner_text() in told
    assert sorted(page.locator(".card:has(img) .name").all_inner_texts()) == sorted(whole)


def test_runs_on_different_data_meet_on_the_photos_that_they_share(report, visit, tmp_path):
    paths = {}
    for label, names in {"x": ["a", "b", "c"], "y": ["d", "c", "b"], "z": ["e"]}.items():
        data = imported(tmp_path / label, [f"{name}.jpg" for name in names], ["a dog"])
        paths[label] = untrained(tmp_path / label / "run", data, ["a", "dog"]).path
    assert "no photo of the same name" in report(f"--run_dir={paths['x']},{paths['z']}", status=1)
    report(f"--run_dir={paths['x']},{paths['y']}")
    page = visit(tmp_path / "r.html")
    assert page.locator("main > header b").all_inner_texts() == ["x/run", "y/run"]
    assert sorted(page.locator(".name").all_inner_texts()) == ["b.jpg", "c.jpg"]
    assert "missing: 1 (a.jpg)" in page.locator("#remarks").inner_text()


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
