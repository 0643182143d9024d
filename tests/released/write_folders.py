"""Writes `0.1.zip` or `0.2.zip`: folders as that version stored them, and what it made of them.

Run it from a checkout of ec825ed (0.1) or 860e7d7 (0.2): `PYTHONPATH=. python .../write_folders.py OUT.zip`.
"""

import json
import os
import pathlib
import shutil
import signal
import sys
import tempfile
from unittest import mock

from vrcda_tf.checkpoints import Checkpoints

import vrcda_tf
from tests import tiny
from vrcda_tf.cli.main import main

MODELS = {"vrcda_onlstm": ["--xe_epochs=12"], "vrcda": ["--xe_epochs=2", "--checkpoint_steps=3"]}


def train(model, run_dir):
    flags = [*tiny.FLAGS, "--width=16", f"--model={model}", "--scst_epochs=1", *MODELS[model]]
    assert main(["train", "--data_dir=data", f"--run_dir={run_dir}", *flags]) == 0


def stop_in_mid_epoch(model, run_dir):
    save = Checkpoints.save

    def save_and_stop(self, step, *arguments):
        save(self, step, *arguments)
        if step == 9:
            os.kill(os.getpid(), signal.SIGTERM)

    with mock.patch.object(Checkpoints, "save", save_and_stop):
        try:
            train(model, run_dir)
        except SystemExit:
            return
    raise AssertionError("The run was not stopped.")


if __name__ == "__main__":
    out, folder = os.path.abspath(sys.argv[1]), pathlib.Path(tempfile.mkdtemp())
    os.chdir(folder)
    data = tiny.make_data(folder)
    train("vrcda_onlstm", "finished")
    stop_in_mid_epoch("vrcda", "unfinished")
    shutil.copytree("unfinished", "resumed")
    train("vrcda", "resumed")
    assert main(["evaluate", "--run_dir=finished", "--nojava"]) == 0
    assert main(["export", "--run_dir=finished", "--export_dir=export"]) == 0

    kept = [f"photos/{image.name}" for image in data.images("test")]
    expected = {}
    for name, options in {"beam_3": {}, "greedy": {"beam_size": 1}}.items():
        captions = vrcda_tf.load("finished", **options).describe(kept)
        expected[name] = {
            p: [c.text, c.log_prob, c.beta.tolist()] for p, c in zip(kept, captions, strict=True)
        }
    if "0.2" in out:
        litert = ["--export_dir=litert", "--format=litert", "--encoder_precision=float32"]
        assert main(["export", "--run_dir=finished", *litert]) == 0
        rows = [f"{path},a shape" for path in kept]
        pathlib.Path("kept.csv").write_text("\n".join(["image,caption", *rows]))
        views = ["--annotations=kept.csv", "--images=.", "--encoder=tiny.keras", "--grid=2", "--views=3"]
        assert main(["prepare", *views, "--out_dir=mirrored"]) == 0
    pathlib.Path("expected.json").write_text(json.dumps(expected))
    for path in [*folder.glob("photos/*"), *folder.glob("*/logs/*"), *folder.glob("resumed/checkpoints/*")]:
        if str(path.relative_to(folder)) not in kept:
            path.unlink()
    shutil.make_archive(out.removesuffix(".zip"), "zip", folder)
