"""`evaluate` and `compare` on run folders. A stand-in writes the captions, so that no model is traced."""

import errno
import json
import os
import pathlib
import shutil
import subprocess
import sys
import typing
import zipfile

import pytest
import tensorflow as tf

from tests.evaluation import scenes
from tfrecords_tools.io import files, storage
from tfrecords_tools.text.vocabulary import Vocabulary
from vrcda_tf.decoding.options import Decoding
from vrcda_tf.evaluation import evaluate, metrics, results, stored
from vrcda_tf.exporting import manifest
from vrcda_tf.models.config import ModelConfig
from vrcda_tf.runs import photo_keys, weights
from vrcda_tf.runs.run import Run
from vrcda_tf.runs.settings import Training

REFERENCES = scenes.references(30)
CAPTIONS = scenes.captions(30, 0.2)


def write_data(path, test=range(20), held_out="test", first_id=0):
    return scenes.write_data_folder(path, REFERENCES, lambda i: held_out if i in test else "train", first_id)


def write_weights(run, value):
    weights.write(run.best_path("xe"), {"kernel": tf.Variable(value)})


def write_run(path, data, tokenizer="ptb"):
    vocabulary = Vocabulary.build([["a", "dog"]], 1, tokenizer)
    run = Run(path, ModelConfig(), Training(), vocabulary, None, 1, 1, data.path, data.fingerprint)
    write_weights(run, 1.0)
    storage.write_json(run.file("history.json"), [{"phase": "xe", "epoch": 1, "CIDEr": 0.5}])
    photo_keys.write(run.file(photo_keys.FILE), photo_keys.of_split(data, "train"))
    run.save()
    return run


def cider(words=None, images=range(20), **options):
    captions = {i: " ".join(CAPTIONS[i].split()[:words]) for i in images}
    scores = metrics.score(captions, {i: REFERENCES[i] for i in images}, java=False, **options)
    return pytest.approx(scores.metrics["CIDEr"])


@pytest.fixture(autouse=True)
def captioned(tmp_path, monkeypatch):
    """Makes two equal runs, `a` and `b`, on `data`. Gives the list of the runs that have captioned."""
    monkeypatch.chdir(tmp_path)
    scenes.install_java(tmp_path, monkeypatch, f"touch {tmp_path}/java-started")
    data, calls = write_data("data"), []
    for name in "ab":
        write_run(name, data)

    def write_captions(runs, data, split, settings):
        calls.append(runs[0].path)
        return {
            image.id: [" ".join(CAPTIONS[int(image.name[1:-4])].split()[: settings.decoding.max_words])]
            for image in data.images(split)
        }

    monkeypatch.setattr(evaluate, "write_captions", write_captions)
    yield calls
    assert not (tmp_path / "java-started").exists()


@pytest.fixture
def ask(vrcda):
    return lambda *arguments: json.loads(vrcda(*arguments, "--nojava", "--json").out)


def test_compare_decodes_all_runs_as_its_flags_say_and_stores_nothing(vrcda, ask, captioned):
    assert ask("evaluate", "--run_dir=a", "--max_words=3")["CIDEr"] == cider(3)
    found = ask("compare", "a", "b")
    assert found["systems"]["a"]["CIDEr"] == found["systems"]["b"]["CIDEr"] == cider()
    assert found["differences"][0]["CIDEr"]["p"] == 1 and found["settings"]["decoding"]["max_words"] is None
    assert ask("compare", "a", "b", "--max_words=4")["systems"]["b"]["CIDEr"] == cider(4)
    assert "decoded with --checkpoint=best --beam_size=3." in vrcda("compare", "a", "b", "--nojava").out
    assert stored.for_export(Run.open("a"), "test")["scores"]["CIDEr"] == cider(3)
    assert not os.path.exists("b/results")


def test_stored_scores_and_comparisons_name_every_decoding_option(vrcda, ask):
    """A text option, whichever it is, must tell two sets of scores apart."""
    texts = [name for name, kind in typing.get_type_hints(Decoding).items() if kind in (str, str | None)]
    assert "prefix" in texts
    for name in texts:
        ask("evaluate", "--run_dir=a", f"--{name}=other")
        assert stored.for_export(Run.open("a"), "test")["decoding"] == vars(Decoding(**{name: "other"}))
        assert f"--{name}=other." in vrcda("compare", "a", "b", f"--{name}=other", "--nojava").out


@pytest.mark.parametrize(
    "change",
    [
        lambda: write_weights(Run.open("a"), 2.0),
        lambda: storage.write_bytes("a/results/test-scores.json", b"{"),
    ],
    ids=["weights", "damage"],
)
def test_stale_scores_are_not_given_to_an_export(ask, change):
    ask("evaluate", "--run_dir=a")
    change()
    assert stored.for_export(Run.open("a"), "test") is None


def test_scores_on_training_photos_are_not_given_to_an_export(ask):
    run = write_run("c", write_data("held", held_out="val"))
    for split in "train", "val":
        ask("evaluate", "--run_dir=c", f"--split={split}")
    [described] = manifest.describe("", [run], Decoding(), "best", None).record["runs"]
    assert [*described["evaluations"]] == ["val"] and described["history"][0]["CIDEr"] == 0.5
    assert not any(text in json.dumps(described) for texts in REFERENCES.values() for text in texts)

    # As after --init_from of a run that trained on these photos.
    photo_keys.write(run.file(photo_keys.FILE), photo_keys.of_split(run.open_data(), "val"))
    ask("evaluate", "--run_dir=c", "--split=val")
    [described] = manifest.describe("", [run], Decoding(), "best", None).record["runs"]
    assert (described["evaluations"], described["history"]) == ({}, [{"phase": "xe", "epoch": 1}])


def test_results_replace_only_what_evaluate_wrote(vrcda, ask, captioned, tmp_path):
    (tmp_path / "captions.csv").write_text("p0.jpg,mine")
    assert "did not write it" in vrcda("evaluate", "--run_dir=a", "--results=captions.csv", status=1).err
    assert (tmp_path / "captions.csv").read_text() == "p0.jpg,mine" and captioned == []
    ask("evaluate", "--run_dir=a", "--results=r.json", "--max_words=1")
    ask("evaluate", "--run_dir=a", "--results=r.json")
    assert results.read("r.json") == {i: CAPTIONS[i] for i in range(20)}


@pytest.mark.parametrize("name", ["notes.txt", "test.json", "test-scores.json", "val.json"])
@pytest.mark.parametrize("is_evaluated_first", [False, True])
def test_a_users_file_among_a_runs_results_stays(ask, tmp_path, name, is_evaluated_first):
    if is_evaluated_first:
        ask("evaluate", "--run_dir=a", "--max_words=1")
    storage.write_bytes(f"a/results/{name}", mine := b'[{"image_id": 0, "caption": "mine"}]')
    ask("evaluate", "--run_dir=a")
    stored.remove(Run.open("a"))
    assert (tmp_path / "a/results" / name).read_bytes() == mine
    if name != "test-scores.json":  # Without the record, nothing says whose the captions are.
        assert os.listdir("a/results") == [name]


@pytest.mark.parametrize("version", ["0.1", "0.2", "0.3"])
def test_results_that_a_released_version_kept_are_known_as_ours(version):
    with zipfile.ZipFile(pathlib.Path(__file__).parents[1] / f"released/{version}.zip") as archive:
        for name in "results/test.json", "results/test-scores.json":
            storage.write_bytes(f"a/{name}", archive.read(f"finished/{name}"))
    stored.remove(Run.open("a"))
    assert os.listdir("a/results") == []


def test_compare_gives_the_names_to_every_run(vrcda, tmp_path, monkeypatch):
    given, write_captions = [], evaluate.write_captions
    monkeypatch.setattr(
        evaluate, "write_captions", lambda *a: given.append(a[-1].names) or write_captions(*a)
    )
    (tmp_path / "birds.txt").write_text("robin")
    assert "--names=birds.txt" in vrcda("compare", "a", "b", "--names=birds.txt", "--nojava").out
    assert given == ["birds.txt"] * 2


def test_runs_whose_data_has_moved_are_compared_there_or_by_their_results(vrcda, ask):
    ask("evaluate", "--run_dir=a", "--max_words=3")
    os.rename("data", "moved")
    assert "Give --data_dir" in vrcda("compare", "a", "b", status=1).err
    assert ask("compare", "a", "b", "--data_dir=moved")["systems"]["a"]["CIDEr"] == cider()
    systems = ask("compare", "a/results/test.json", "b", "--references=moved")["systems"]
    assert [found["CIDEr"] for found in systems.values()] == [cider(3), cider()]


@pytest.mark.parametrize(("learnt", "scored_by"), [("plain", "ptb"), ("characters", "characters")])
def test_compare_runs_whose_data_folders_number_photos_differently(ask, learnt, scored_by):
    write_run("a", write_data("data"), learnt)
    write_run("b", write_data("other", first_id=7), learnt)
    for found in ask("compare", "a", "b")["systems"].values():
        assert (found["tokenizer"], found["CIDEr"]) == (scored_by, cider(tokenizer=scored_by))


def test_each_run_copies_from_its_own_training_captions(ask):
    memorized = REFERENCES | {20 + i: [CAPTIONS[i]] for i in range(10)}
    write_run("b", scenes.write_data_folder("other", memorized, lambda i: "test" if i < 20 else "train"))
    systems = ask("compare", "a", "b")["systems"]
    assert (systems["a"]["copied"], systems["b"]["copied"]) == (0, 0.5)


@pytest.mark.parametrize(("has_record", "message"), [(True, "2 (p20.jpg, p21.jpg)"), (False, "may now hold")])
def test_data_that_was_prepared_again_with_other_splits_is_refused(
    vrcda, ask, captioned, has_record, message
):
    write_data("data", test=range(2, 22))
    if not has_record:
        os.remove(f"a/{photo_keys.FILE}")
    for command in (["evaluate", "--run_dir=a"], ["compare", "a", "b"]):
        refusal = vrcda(*command, status=1).err
        assert "data was prepared again" in refusal and message in refusal
    assert captioned == []
    assert message in ask("evaluate", "--run_dir=a", "--data_dir=data")["notes"][0]
    assert not os.path.exists("a/results")


def test_data_that_was_prepared_again_with_the_same_splits_is_scored(ask):
    write_data("data", first_id=7)
    found = ask("evaluate", "--run_dir=a")
    assert found["CIDEr"] == cider() and not any("train" in note for note in found["notes"])


def test_training_photos_in_another_folder_get_a_note(ask):
    write_data("other", test=range(2, 22))
    assert "a was trained on photos" in ask("evaluate", "--run_dir=a", "--data_dir=other")["notes"][0]
    assert (
        "b was trained on photos" in ask("compare", "a", "b", "--data_dir=other")["systems"]["b"]["notes"][0]
    )


def test_a_read_only_run_still_gets_its_scores(vrcda, monkeypatch):
    def refuse(path):  # File modes would not stop root.
        raise OSError(errno.EROFS, "Read-only file system", path)

    monkeypatch.setattr(files, "make_folder", refuse)
    printed = vrcda("evaluate", "--run_dir=a", "--nojava", "--json")
    assert json.loads(printed.out)["CIDEr"] == cider()
    assert "not kept in a: Read-only file system" in printed.err
    assert "CIDEr" in vrcda("compare", "a", "b", "--nojava").out


def test_evaluate_expands_a_tilde_and_keeps_commas(ask, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    shutil.copytree("a", "lr=0.1,w=32")
    ask("evaluate", "--run_dir=~/lr=0.1,w=32", "--results=~/out/r.json")
    assert results.read(tmp_path / "out/r.json") == {i: CAPTIONS[i] for i in range(20)}
    assert not os.path.exists("~")


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("evaluate --run_dir=c", "has no test split. Give --split=val."),
        ("evaluate --run_dir=a --results=data", "is a folder"),
        ("evaluate --run_dir=a --results=data/plan.json/r.json", "plan.json"),
        ("evaluate --run_dir=a --training_captions=none.csv", "none.csv does not exist"),
        ("compare a c", "Give --split=val."),
        ("compare a shipped", "--encoder=siglip_base"),
        ("compare a none.json", "none.json does not exist"),
        ("compare a b --references=none.csv", "none.csv does not exist"),
        ("compare a d", "d captions none of the images"),
        ("compare a b --beam_size=0", "--beam_size"),
    ],
)
def test_mistakes_show_before_anything_is_captioned(vrcda, captioned, command, message):
    write_run("c", write_data("no-test", held_out="val"))
    write_run("d", write_data("other", test=range(20, 30)))
    assert message in vrcda(*command.split(), status=1).err
    assert captioned == []


def test_help_mistakes_and_results_files_do_not_wait_for_tensorflow():
    script = """
import sys
from vrcda_tf.cli.main import main
assert [main([name, "--help"]) for name in ("score", "evaluate", "compare")] == [0, 0, 0]
assert main(["compare", "a", "shipped"]) == main(["evaluate", "--run_dir=a", "--split=val"]) == 1
assert main(["score", "--results=r.json", "--references=data", "--nojava"]) == 0
assert main(["compare", "r.json", "r.json", "--labels=a,b", "--references=data", "--nojava"]) == 0
assert "tensorflow" not in sys.modules
"""
    scenes.write_results("r.json", {i: CAPTIONS[i] for i in range(20)})
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_scores_of_weights_that_training_has_replaced_are_stale(vrcda, monkeypatch):
    write_captions = evaluate.write_captions

    def overtaken(runs, *arguments):
        write_weights(runs[0], 2.0)
        return write_captions(runs, *arguments)

    with monkeypatch.context() as patch:
        patch.setattr(evaluate, "write_captions", overtaken)
        vrcda("evaluate", "--run_dir=a", "--nojava")
    assert os.path.exists("a/results/test.json") and stored.for_export(Run.open("a"), "test") is None


def test_compare_refuses_other_photos_under_the_same_names(vrcda):
    others = {image: [f"picture {image}"] for image in REFERENCES}
    write_run("c", scenes.write_data_folder("other", others, lambda i: "test" if i < 20 else "train", 0))
    assert "different photos under the same names" in vrcda("compare", "a", "c", "--nojava", status=1).err
