"""Tiny training commands, in this process or another, and what they leave."""

import csv
import os
import subprocess
import sys
import time

import numpy as np

from tests import tiny
from tfrecords_tools.annotations import Source
from tfrecords_tools.prepare import Preparation, prepare
from vrcda_tf.runs.run import Run

BOTH_PHASES = ("--model=updown", "--xe_epochs=2", "--scst_epochs=1", "--checkpoint_steps=3")
# The same sums whichever way a batch is split, and an update that does not blow up their rounding.
STILL = (
    *("--model=updown", "--xe_epochs=1", "--scst_epochs=0", "--optimizer=sgd", "--clip_norm=1"),
    *("--dropout=0", "--output_dropout=0", "--learning_rate=0.3"),
)


def command(data, folder, *flags):
    return ["train", f"--data_dir={data.path}", f"--run_dir={folder}", *tiny.FLAGS, *flags]


def recaptioned(data, folder, change):
    """A data folder of the same photos. `change(image)` gives each one's captions and split, or None."""
    changed = [(image.name, change(image)) for split in data.splits for image in data.images(split)]
    rows = [(name, caption, new[1]) for name, new in changed if new for caption in new[0]]
    folder.mkdir(exist_ok=True)
    with (folder / "captions.csv").open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([("image", "caption", "split"), *rows])
    source = Source((str(folder / "captions.csv"),), val_fraction=0, test_fraction=0)
    return prepare(
        source, Preparation(out_dir=folder / "data", images=data.images_dir, encoder=data.encoder.file)
    )


def start(arguments, module="vrcda_tf", **environment):
    return subprocess.Popen(
        [sys.executable, "-m", module, *arguments],
        env=os.environ | environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )


def finish(process, status=0):
    try:
        printed = process.communicate(timeout=600)[0]
    finally:
        process.kill()
    assert process.returncode == status, printed
    return printed


def wait_until(condition, process):
    while not condition():
        assert process.poll() is None, process.communicate()[0]
        time.sleep(0.0005)


def saved_step(folder):
    return max((int(path.stem) for path in folder.glob("checkpoints/*.npz")), default=0)


def assert_same(folder, expected, tolerance=0.0):
    """The same last weights and optimizer state, best weights, and scores."""
    run = Run.open(folder)
    for checkpoint in ("latest", "best"):
        found, wanted = run.read_weights(checkpoint), expected.read_weights(checkpoint)
        assert found.keys() == wanted.keys()
        for name in wanted:
            np.testing.assert_allclose(found[name], wanted[name], rtol=0, atol=tolerance, err_msg=name)
    for row, other in zip(run.history(), expected.history(), strict=True):
        for name in row.keys() - {"seconds", "phase", "folders"}:
            np.testing.assert_allclose(row[name], other[name], rtol=0, atol=tolerance, err_msg=name)


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}
