"""`vrcda caption` into files: --out, --sidecars, --annotations, --features, and resuming."""

import csv
import dataclasses
import json
import os
import shutil

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tfrecords_tools import annotations
from vrcda_tf.inference import loading
from vrcda_tf.inference.bulk import outputs
from vrcda_tf.inference.bulk.sources import Image
from vrcda_tf.inference.caption import Ranked

pytestmark = pytest.mark.usefixtures("loaded")


@pytest.fixture
def folder(photos, tmp_path, monkeypatch):
    """Eight photos in ./photos, named 0.png to 7.png."""
    monkeypatch.chdir(tmp_path)
    os.mkdir("photos")
    for number, photo in enumerate(photos):
        shutil.copy(photo, f"photos/{number}.png")
    return tmp_path / "photos"


@pytest.fixture
def image_info(folder):
    """A COCO file with no captions. Each id is another photo's name."""
    images = [{"id": 7 - number, "file_name": f"{number}.png"} for number in range(8)]
    (folder.parent / "info.json").write_text(json.dumps({"info": {}, "images": images, "categories": []}))
    return "--annotations=info.json"


def read(path):
    with open(path, encoding="utf-8-sig", newline="") as file:
        if str(path).endswith(".csv"):
            return list(csv.DictReader(file))
        return json.load(file) if str(path).endswith(".json") else [json.loads(line) for line in file]


def watch(monkeypatch, servable, stop_after=None, shift=0.0):
    """The sizes of the batches that the model is given. It is interrupted after so many of them."""
    batches = []

    def through(function):
        def call(**inputs):
            if len(batches) == stop_after:
                raise KeyboardInterrupt
            batches.append(len(*inputs.values()))
            found = function(**inputs)
            return found | {"log_prob": found["log_prob"] + shift}

        return call

    functions = {name: through(function) for name, function in servable.functions.items()}
    monkeypatch.setattr(loading, "load", lambda *_: dataclasses.replace(servable, functions=functions))
    return batches


@pytest.mark.parametrize("out", ["a.csv", "a.jsonl", "new/a.json"])
def test_each_format_holds_the_captions_and_their_log_probs(out, vrcda, folder, model, photos, expected):
    (folder / "bad.jpg").write_text("junk")
    printed = vrcda("caption", f"--out={out}", "photos", status=1)
    rows = read(out)
    assert not printed.out and "bad.jpg" in printed.err and "8 of 9 images" in printed.err
    assert [row["image_id" if out.endswith(".json") else "image"] for row in rows] == [
        f"photos/{number}.png" for number in range(8)
    ]
    assert [row["caption"] for row in rows] == expected
    wanted = [caption.log_prob for caption in model.describe(photos)]
    assert [float(row["log_prob"]) for row in rows] == pytest.approx(wanted, abs=1e-3)
    assert not os.path.exists(f"{out}.partial")


@given(st.text("=+-@ \t\ra,\"\n'é", min_size=1, max_size=5))
def test_no_cell_is_a_formula(tmp_path_factory, text):
    path = str(tmp_path_factory.getbasetemp() / "cells.csv")
    outputs.write(path, {Image(text, text): Ranked([(text, -1.5), ("second", -2.0)])})
    row, second = read(path)
    assert (row.pop("log_prob"), second["caption"]) == ("-1.5", "second")
    assert os.path.normpath(row["image"]) == text and text in (row["caption"], row["caption"][1:])
    assert not [cell for cell in row.values() if cell.lstrip(" ").startswith(tuple("=+-@\t\r"))]


def test_sidecars_overwrite_nothing_and_read_back(vrcda, folder, photos, expected, versions, monkeypatch):
    (folder / "0.txt").write_text("mine")
    shutil.copy(photos[2], folder / "1.jpg")
    batches = watch(monkeypatch, versions.current.servable)
    assert "Wrote 8 text files" in vrcda("caption", "--sidecars", "photos").err
    assert "9 of 9 photos have a caption" in vrcda("caption", "--sidecars", "photos").err
    assert batches == [8] and (folder / "7.txt").read_text() == expected[7] + "\n"
    vrcda("caption", "--sidecars", "--out=all.csv", "photos")
    found = {image.name: image.captions for image in annotations.read(annotations.Source(("photos",))).images}
    wanted = {f"{n}.png": (caption,) for n, caption in enumerate(expected)}
    assert found == wanted | {"0.png": ("mine",), "1.jpg": (expected[2],)} and len(read("all.csv")) == 9


def test_a_stopped_job_resumes(vrcda, folder, photos, expected, versions, monkeypatch):
    command, servable = ["caption", "--out=a.csv", "--batch_size=3", "photos"], versions.current.servable
    watch(monkeypatch, servable, stop_after=3)  # The first call identifies the model.
    vrcda(*command, status=130)
    assert not os.path.exists("a.csv")
    with open("a.csv.partial", "a") as file:
        file.write('{"key": "half a li')

    watch(monkeypatch, servable, shift=0.5)
    assert "another model or other options" in vrcda(*command, status=1).err
    batches = watch(monkeypatch, servable)
    assert "another model or other options" in vrcda(*command, "--min_words=2", status=1).err

    shutil.copy(photos[7], folder / "0.png")
    batches.clear()
    assert "5 of 8 images are done" in vrcda(*command).err
    assert batches == [1, 3] and [row["caption"] for row in read("a.csv")] == [expected[7], *expected[1:]]


def test_a_long_job_shows_progress(vrcda, folder):
    assert "104/104" in vrcda("caption", *["photos"] * 13).err


def test_results_carry_the_ids_of_a_file_with_no_captions(vrcda, folder, image_info, expected):
    (folder / "0.png").rename(folder / "other.png")
    printed = vrcda("caption", image_info, "--out=results.json", "--images=photos")
    found = {row["image_id"]: row["caption"] for row in read("results.json")}
    assert found == {7 - number: expected[number] for number in range(1, 8)}
    assert "passed over: 1 (photos/other.png)" in printed.err and "no caption: 1 (0.png)" in printed.err


def test_imported_features_get_their_ids_too(vrcda, folder, image_info, records, model, url):
    os.mkdir("features")
    regions = [features[: 9 - number] for number, features in enumerate(records[0].numpy()[:7])]
    for number, features in enumerate(regions):
        np.save(f"features/{number}.png.npy", features)
    wanted = {7 - number: model.caption_features(features) for number, features in enumerate(regions)}
    for flags in [], [f"--server={url}"]:
        printed = vrcda("caption", image_info, "--features=features", "--out=results.json", *flags)
        assert {row["image_id"]: row["caption"] for row in read("results.json")} == wanted
        assert "no features" in printed.err and "7.png" in printed.err


def test_mistakes_are_named_before_a_model_is_loaded(vrcda, folder, image_info, photos, monkeypatch):
    monkeypatch.setattr(loading, "load", None)
    (folder.parent / "mine.csv").write_text("image,caption\n")
    shutil.copytree("photos", "copies")
    for arguments, cause in {
        ("--out=a.xlsx", "photos"): "ends in .csv, .jsonl, .json",
        ("--out=", "photos"): "ends in .csv",
        ("--out=mine.csv", "photos"): "did not write it",
        ("--out=info.json", image_info, "photos"): "did not write it",
        ("--features=photos",): "needs --annotations",
        ("--features=x", image_info, "--sidecars"): "--features has none",
        ("--features=x", image_info, "photos"): "not both",
        (image_info, "photos", "copies"): "are both 0.png",
        (image_info, "mine.csv"): "lists none of these photos",
        ("typo.jpg",): "typo.jpg: The file does not exist",
    }.items():
        assert cause in vrcda("caption", *arguments, status=1).err
    assert (folder.parent / "mine.csv").read_text() == "image,caption\n"
