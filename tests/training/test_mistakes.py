"""Each mistake gets its cause and its remedy, and changes nothing."""

import json
import shutil

import filelock
import pytest

from tests.training.runs import BOTH_PHASES, command, contents, recaptioned
from tfrecords_tools.records.data_folder import DataFolder


@pytest.mark.parametrize(
    ("flag", "message"),
    [
        ("--model=bert", "Choose from updown"),
        ("--recipe=best", "finetune, flickr8k"),
        ("--optimizer=lion", "adam|sgd"),
        ("--width=wide", "--width=wide"),
        ("--width=0", "--width must be from 1"),
        ("--learning_rate=nan", "--learning_rate must be from 0"),
        ("--widht=8", "Did you mean: width"),
        ("--flagfile=no.flags", "no.flags"),
        ("--xe_epochs=0", "SCST needs cross-entropy training"),
        ("--captions_per_image=1", "Raise --scst_samples"),
        ("--tokenizer=ptb --min_count=9999", "Lower --min_count"),
        ("--accumulate=3", "--batch_size=8 must be a multiple"),
        ("--scst_min_captions=9", "No training image has --scst_min_captions=9"),
        ("--reward=spice", "No reward is named 'spice'"),
        ("--word_vectors=nowhere.txt", "nowhere.txt does not exist"),
        ("--data_weights=1,2", "2 numbers for 1 folder."),
        ("--data_weights=half", "must be a valid number"),
        ("--data_weights=nan", "must be from 0"),
        ("--data_weights=0", "nothing to train on"),
        ("--strategy=tpu", "needs --tpu"),
        ("--strategy=multi_worker", "TF_CONFIG"),
        ("--data_dir=nowhere", "nowhere does not exist"),
        ("--init_from=nowhere", "nowhere does not exist"),
    ],
)
def test_a_wrong_flag_makes_no_run(vrcda, tiny_data, tmp_path, flag, message):
    assert message in vrcda(*command(tiny_data, tmp_path / "run", *flag.split()), status=1).err
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("flag", "message"),
    [
        ("--model=onlstm", "trained with --model=updown, not onlstm"),
        ("--width=32", "trained with --width=24, not 32"),
        ("--seed=1", "trained with --seed=0, not 1"),
        ("--all_captions", "trained with --all_captions=False"),
        ("--data_weights=2", "trained with --data_weights=1"),
        ("--scst_batch_size=4", "trained with --scst_batch_size=8, not 4"),
        ("--xe_epochs=5", "has gone on to SCST"),
    ],
)
def test_a_run_does_not_resume_with_other_settings(vrcda, tiny_data, finished, flag, message):
    before = contents(finished)
    assert message in vrcda(*command(tiny_data, finished, flag), status=1).err
    assert contents(finished) == before


def test_a_run_resumes_on_its_own_data_wherever_that_lies(vrcda, tiny_data, finished, tmp_path):
    other = recaptioned(tiny_data, tmp_path, lambda image: (image.captions[:1], image.split))
    assert "was trained on other data" in vrcda(*command(other, finished), status=1).err
    moved = shutil.copytree(tiny_data.path, tmp_path / "moved")
    assert "The best of" in vrcda("train", f"--data_dir={moved}", f"--run_dir={finished}").out


def test_an_unfinished_or_damaged_data_folder_is_named(vrcda, tiny_data, tmp_path):
    folder = shutil.copytree(tiny_data.path, tmp_path / "data")
    arguments = command(DataFolder.open(folder), tmp_path / "run", *BOTH_PHASES)
    (folder / "train-00001.tfrecord").write_bytes(b"junk" * 100)
    assert "train-00001.tfrecord is missing or damaged" in vrcda(*arguments, status=1).err
    (folder / "manifest.json").unlink()
    assert "is unfinished" in vrcda(*arguments, status=1).err


def test_a_folder_that_holds_something_else_is_left_alone(vrcda, tiny_data, tmp_path):
    (tmp_path / "thesis.tex").write_text("mine")
    assert "holds other files (thesis.tex)" in vrcda(*command(tiny_data, tmp_path), status=1).err
    assert contents(tmp_path) == {tmp_path / "thesis.tex": b"mine"}


def test_a_second_trainer_is_refused(vrcda, tiny_data, finished):
    with filelock.FileLock(finished / "train.lock"):
        assert "Another trainer" in vrcda(*command(tiny_data, finished), status=1).err


def test_a_run_from_a_later_release_is_refused(vrcda, finished):
    manifest = finished / "run.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"format_version": 99}))
    assert "Upgrade vrcda" in vrcda("evaluate", f"--run_dir={finished}", status=1).err
