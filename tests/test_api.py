"""The commands as functions, and the tutorial that uses them."""

import inspect
import json
import os
import pathlib
import re
import subprocess
import sys

import numpy as np
import pytest

import vrcda_tf
from tests.tiny import shapes_in
from vrcda_tf import UserError

FUNCTIONS = ("prepare", "train", "evaluate", "score", "compare", "export", "load")


def test_each_step_takes_what_the_step_before_returned(vrcda, tiny_data, tmp_path):
    photos = pathlib.Path(tiny_data.images_dir)
    data = vrcda_tf.prepare(
        photos / "captions.csv", tmp_path / "data", like=tiny_data, shard_size=np.int64(24)
    )
    assert data.fingerprint == tiny_data.fingerprint

    rows = []
    small = {"model": "updown", "width": 16, "scst_epochs": 0, "xla": False}
    run = vrcda_tf.train(data, tmp_path / "run", recipe="scenes", xe_epochs=2, on_epoch=rows.append, **small)
    assert rows == run.history() and [row["epoch"] for row in rows] == [1, 2]
    assert (run.config.width, run.config.max_words) == (16, 10)  # A keyword's, and the recipe's.
    assert vrcda_tf.train(data_dir=data, run_dir=run).history() == rows

    out = tmp_path / "results.json"
    scores = vrcda_tf.evaluate(run, beam_size=2, java=False, results=out)
    assert vrcda_tf.score(out, references=data, java=False) == scores
    printed = vrcda("score", f"--results={out}", f"--references={data.path}", "--nojava").out
    assert printed == f"{scores}\n"
    compared = vrcda_tf.compare({"run": run, "file": out}, beam_size=2, java=False)
    assert compared.scores["run"] == compared.scores["file"] == scores
    assert compared.settings.decoding.beam_size == 2

    export = vrcda_tf.export(run, export_dir=tmp_path / "export", beam_size=2)
    written = vrcda_tf.load(export).caption([photos / image.name for image in data.images("test")])
    assert written == [entry["caption"] for entry in json.loads(out.read_text())]


def test_score_takes_dictionaries():
    references = {"a.jpg": ["A dog runs on grass.", "A dog."], np.int64(7): "Two cats sleep on sofas."}
    captions = {pathlib.Path("photos/a.jpg"): "a dog runs on grass", 7: "two cats sleep on sofas"}
    scores = vrcda_tf.score(captions, references, java=False)
    assert scores.metrics["Bleu_4"] == pytest.approx(1)
    assert list(scores.per_image["CIDEr"]) == ["a.jpg", 7]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda data: vrcda_tf.prepare("a.csv", "out"), r"a\.csv does not exist"),
        (lambda data: vrcda_tf.prepare("a.csv", "out", encodr="detr"), "Try encoder"),
        (lambda data: vrcda_tf.prepare(3, "out"), "annotations must be a valid string"),
        (lambda data: vrcda_tf.train(data, "out", optimizer="adamw"), "'adam' or 'sgd'"),
        (lambda data: vrcda_tf.train(data, "out", xe_epochs="five"), "a valid integer"),
        (lambda data: vrcda_tf.train(data, "out", plugin="absent.py"), r"absent\.py does not exist"),
        (lambda data: vrcda_tf.evaluate("shipped", split="dev", results="out"), "'val' or 'test'"),
        (lambda data: vrcda_tf.evaluate(data), "not a run folder"),
        (lambda data: vrcda_tf.score(["a dog"], data), "results must be a valid string"),
        (lambda data: vrcda_tf.score({1: 2}, data), "a valid string, not 2"),
        (lambda data: vrcda_tf.compare(["shipped"]), "two or more"),
        (lambda data: vrcda_tf.compare("a.json", "b.json", names=["a", "b"]), "give --labels"),
        (lambda data: vrcda_tf.export("shipped"), "export_dir"),
        (lambda data: vrcda_tf.export("shipped", "out", format="onnx"), "litert"),
        (lambda data: vrcda_tf.export("shipped", "out", beams=5), "Try beam_size"),
        (lambda data: vrcda_tf.load(""), "is empty"),
    ],
)
def test_a_mistake_is_named_before_anything_is_written(call, message, tiny_data, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(UserError, match=message):
        call(tiny_data)
    assert os.listdir() == []


@pytest.mark.parametrize("name", FUNCTIONS)
def test_each_docstring_describes_each_argument(name):
    function = getattr(vrcda_tf, name)
    assert [a for a in inspect.signature(function).parameters if f"{a}: " not in function.__doc__] == []


def test_the_package_offers_its_functions_without_importing_tensorflow():
    script = f"""
import sys, vrcda_tf
assert all(name in dir(vrcda_tf) and callable(getattr(vrcda_tf, name)) for name in {(*FUNCTIONS, "register")})
assert "tensorflow" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.slow
def test_the_tutorial_runs_and_its_model_learns(tmp_path, monkeypatch):
    page = (pathlib.Path(__file__).parents[1] / "docs/python.md").read_text().partition("## Tutorial")[2]
    monkeypatch.chdir(tmp_path)
    names = {}
    for cell in re.findall(r"```python\n(.*?)```", page, re.DOTALL):
        exec(cell, names)
    unseen = names["data"].images("test")
    written = names["model"].caption([f"photos/{image.name}" for image in unseen])
    pairs = zip(written, unseen, strict=True)
    right = sum(shapes_in(text)[:1] == shapes_in(image.captions[0])[:1] for text, image in pairs)
    assert right > len(unseen) / 2  # Chance names the large shape and its colour once in fifteen.
