"""The demo from end to end, and every model on its scenes."""

import json
import os
import subprocess
import sys

import pytest

from tests.tiny import shapes_in
from tfrecords_tools.records.data_folder import DataFolder
from vrcda_tf.models.config import MODELS
from vrcda_tf.runs.run import Run


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    """The demo's folder and what it printed, on a machine without Java."""
    folder = tmp_path_factory.mktemp("demo")
    command = [sys.executable, "-m", "vrcda_tf", "demo", f"--out_dir={folder}"]
    done = subprocess.run(command, env=os.environ | {"PATH": ""}, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    print(done.stderr, done.stdout)
    return folder, done.stdout


@pytest.mark.slow
def test_the_demo_shows_unseen_captions_and_says_what_it_left_out(demo):
    folder, printed = demo
    assert "METEOR is left out" in printed
    rows = printed.partition("\nUnseen")[2].splitlines()[1:11]
    assert [row.split()[0] for row in rows] == [
        i.name for i in DataFolder.open(folder / "data").images("test")[:10]
    ]
    assert sum(shapes_in(row[:62]) == shapes_in(row[62:]) for row in rows) >= 8


@pytest.mark.slow
@pytest.mark.parametrize("model", MODELS)
def test_every_model_names_the_shapes_and_colours_of_unseen_scenes(vrcda, demo, model, tmp_path):
    data, run = DataFolder.open(demo[0] / "data"), demo[0] / "run"
    if model != Run.open(run).config.model:
        run, flags = tmp_path / "run", ("--recipe=scenes", f"--model={model}", "--scst_epochs=0")
        vrcda("train", f"--data_dir={data.path}", f"--run_dir={run}", *flags)
    vrcda("evaluate", f"--run_dir={run}", "--nojava", f"--results={tmp_path / 'results.json'}")
    pairs = zip(json.loads((tmp_path / "results.json").read_text()), data.images("test"), strict=True)
    right = [shapes_in(row["caption"]) == shapes_in(image.captions[0]) for row, image in pairs]
    print(f"{model}: {sum(right)} of {len(right)}")
    assert sum(right) >= 0.9 * len(right)


def test_the_demo_leaves_a_folder_of_other_things_alone(vrcda, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    assert "--out_dir" in vrcda("demo", f"--out_dir={tmp_path}", status=1).err
    assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]
