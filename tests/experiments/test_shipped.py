import json
import subprocess

import numpy as np
import pytest
from PIL import Image

from experiments import everyday
from experiments.everyday.__main__ import lay_out
from experiments.shipped import measures, subjects, verdicts


def test_pictures_are_laid_out_from_a_clone_and_a_missing_one_is_counted(tmp_path):
    subprocess.run(["git", "init", "-q", tmp_path / "clone"], check=True)
    store = ["git", "-C", tmp_path / "clone", "hash-object", "-w", "--stdin"]
    blob = (
        subprocess.run(store, input=b"\xff\npixels\n", capture_output=True, check=True)
        .stdout.decode()
        .strip()
    )
    rows = [
        {"name": "a.jpg", "blob": blob, "repository": "here", "split": "train", "captions": ["A cat."]},
        {
            "name": "b.jpg",
            "blob": "0" * 40,
            "repository": "elsewhere",
            "split": "val",
            "captions": ["A dog."],
        },
    ]
    assert lay_out(tmp_path / "out", [tmp_path / "clone"], rows) == {"elsewhere": 1}
    assert (tmp_path / "out/images/a.jpg").read_bytes() == b"\xff\npixels\n"
    listed = json.loads((tmp_path / "out/metadata.jsonl").read_text())
    assert listed == {"file_name": "images/a.jpg", "split": "train", "captions": ["A cat."]}


def test_second_captions_are_of_training_pictures_and_name_nothing_unseen():
    pictures, second = everyday.read_list("pictures"), everyday.read_list("second-captions")
    held_out = {row["name"] for row in pictures if row["split"] != "train"}
    assert len(second) > 20_000 and held_out.isdisjoint(row["name"] for row in second)
    text = " ".join(row["caption"] for row in second)
    assert not [
        x for x in {row["label"] for row in pictures if row["split"] == "unseen"} if measures.holds(text, x)
    ]


def test_a_plural_subject_joins_its_singular():
    said = {"A dog sits.": "dog", "A dog runs.": "dog", "Dogs run.": "Dogs", "Scissors lie open.": "Scissors"}
    names = subjects.names(
        {"captions": [caption], "subjects": [subject]} for caption, subject in said.items()
    )
    assert [name[:2] for name in names] == [("dog", "dogs"), ("", "scissors")]


def test_verdicts_are_asked_for_once_and_kept(tmp_path, monkeypatch):
    monkeypatch.setattr(verdicts, "FILE", tmp_path / "verdicts.tsv")
    verdicts.FILE.write_text("picture\tcaption\tverdict\n")
    Image.new("RGB", (9, 9), "red").save(tmp_path / "red.png")
    truth, sheets = {("red.png", "Red."): "right", ("red.png", '"Blue".'): "wrong"}, tmp_path / "sheets"
    with pytest.raises(SystemExit, match="2 captions have no verdict"):
        verdicts.judged(truth, tmp_path, sheets)
    asked = json.loads((sheets / "pairs.json").read_text())
    (sheets / "000.txt").write_text("".join(f"{n} {truth[tuple(pair)]}\n" for n, pair in enumerate(asked)))
    assert (
        verdicts.judged(truth, tmp_path, sheets)
        == verdicts.judged(truth, tmp_path, tmp_path / "new")
        == truth
    )


def test_logistic_regression_recovers_known_odds():
    random = np.random.default_rng(0)
    inputs = random.normal(size=(20_000, 2))
    right = random.random(len(inputs)) < 1 / (1 + np.exp(-inputs @ [2, -1] - 0.5))
    np.testing.assert_allclose(measures.logistic_regression(inputs, right), [2, -1, 0.5], atol=0.08)
