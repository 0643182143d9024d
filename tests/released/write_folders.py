"""Writes `0.3.zip`: folders as that version stored them, and the captions that it gave with them.

Run it from a checkout of c62446c: `PYTHONPATH=. python .../write_folders.py OUT.zip`. That commit's own copy
of this file writes `0.1.zip` from ec825ed, and `0.2.zip` from 860e7d7.
"""

import json
import os
import pathlib
import shutil
import signal
import sys
import tempfile
from unittest import mock

import keras
import numpy as np

import vrcda_tf
from tests import tiny
from tfrecords_tools.encoders import siglip_head
from tfrecords_tools.encoders.siglip import HEADS, WIDTH
from tfrecords_tools.records import pipeline
from tfrecords_tools.records.data_folder import DataFolder
from vrcda_tf import scenes
from vrcda_tf.cli.main import main
from vrcda_tf.naming.lexicon import Lexicon, Name
from vrcda_tf.runs.checkpoints import Checkpoints

MODELS = {"vrcda_onlstm": ["--xe_epochs=12"], "vrcda": ["--xe_epochs=2", "--checkpoint_steps=3"]}
LITERT = ["--format=litert", "--encoder_precision=float32"]


def vrcda(*arguments):
    assert main([*arguments]) == 0


def train(model, run_dir):
    flags = [*tiny.FLAGS, "--width=16", f"--model={model}", "--scst_epochs=1", *MODELS[model]]
    vrcda("train", "--data_dir=data", f"--run_dir={run_dir}", *flags)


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


def captions_of(folder, photos, **options):
    captions = vrcda_tf.load(folder, **options).describe(photos)
    return dict(zip(photos, captions, strict=True))


def mean_pooling_head(centre):
    """A stand-in for SigLIP's head, in its shapes. It gives a photo's mean region, less `centre`."""
    shapes = {"keys": (HEADS, WIDTH), "mlp.fc1.weight": (1, WIDTH), "mlp.fc1.bias": 1}
    shapes |= {"mlp.fc2.weight": (WIDTH, 1), "mlp.fc2.bias": WIDTH, "attention.out_proj.bias": WIDTH}
    shapes |= {"layernorm.weight": WIDTH, "layernorm.bias": WIDTH}
    head = {name: np.zeros(shape) for name, shape in shapes.items()} | {
        "values": np.eye(WIDTH).reshape(HEADS, -1, WIDTH),
        "value_bias": -centre.reshape(HEADS, -1),
        "attention.out_proj.weight": np.eye(WIDTH),
        "scale": [100],
        "bias": [-95],
    }
    return {name: np.asarray(value, np.float32) for name, value in head.items()}


def write_with_lexicon(photos):
    """A run with a lexicon, as the shipped model's folder was, and its exports. Returns their captions."""
    encoder = keras.models.load_model("tiny.keras")
    repeat = keras.layers.Dense(WIDTH, use_bias=False)
    wide = keras.Sequential([keras.Input((24, 24, 3)), *encoder.layers, repeat])
    repeat.set_weights([np.tile(np.eye(12), WIDTH // 12)])
    wide.save("wide.keras")
    vrcda("prepare", "--annotations=photos/captions.csv", "--encoder=wide.keras", "--out_dir=wide")
    flags = [*tiny.FLAGS, "--width=16", "--model=updown", "--xe_epochs=12", "--scst_epochs=0"]
    vrcda("train", "--data_dir=wide", "--run_dir=named", *flags, "--learning_rate=0.005")
    without_names = vrcda_tf.load("named").caption(photos)

    [batch] = pipeline.in_order(DataFolder.open("wide"), "test", 64)
    means = batch.regions.numpy().astype(np.float32).mean(1)
    shown = (means - means.mean(0))[:2]  # So the two new names fit the first two photos.
    vectors = np.concatenate([np.random.default_rng(0).normal(size=(4, WIDTH)), shown])
    names = [Name.of(shape) for shape in scenes.SHAPES]
    names += [Name.of("red", kind="person"), Name.of("armadillo"), Name.of("can opener")]
    # A name needs a noun of the vocabulary whose plural is there too, and the scenes' captions have none.
    names[:3] = [name._replace(plural="own") for name in names[:3]]
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    Lexicon(names, vectors, calibration=(1.0, 0.5, 1.0, 1.0, 0.3, 0.0)).save("named/lexicon.npz")

    with mock.patch.object(siglip_head, "weights", return_value=mean_pooling_head(means.mean(0))):
        vrcda("export", "--run_dir=named", "--export_dir=named-export")
        vrcda("export", "--run_dir=named", "--export_dir=named-litert", *LITERT)
    found = {p: [c.text, c.log_prob, c.confidence] for p, c in captions_of("named-export", photos).items()}
    assert {"armadillo", "opener"} <= {word for text, *_ in found.values() for word in text.split()}, found
    shutil.rmtree("wide")
    os.remove("wide.keras")
    return {"named": found, "without_names": without_names}


if __name__ == "__main__":
    out, folder = os.path.abspath(sys.argv[1]), pathlib.Path(tempfile.mkdtemp())
    os.chdir(folder)
    data = tiny.make_data(folder)
    kept = [f"photos/{image.name}" for image in data.images("test")]
    expected = write_with_lexicon(kept)

    train("vrcda_onlstm", "finished")
    stop_in_mid_epoch("vrcda", "unfinished")
    shutil.copytree("unfinished", "resumed")
    train("vrcda", "resumed")
    vrcda("evaluate", "--run_dir=finished", "--nojava")
    vrcda("export", "--run_dir=finished", "--export_dir=export")
    vrcda("export", "--run_dir=finished", "--export_dir=litert", *LITERT)
    for name, options in {"beam_3": {}, "greedy": {"beam_size": 1}}.items():
        captions = captions_of("finished", kept, **options)
        expected[name] = {p: [c.text, c.log_prob, c.beta.tolist()] for p, c in captions.items()}
    pathlib.Path("expected.json").write_text(json.dumps(expected))

    pathlib.Path("kept.csv").write_text("\n".join(["image,caption", *(f"{path},a shape" for path in kept)]))
    views = ["--annotations=kept.csv", "--images=.", "--encoder=tiny.keras", "--grid=2", "--views=3"]
    vrcda("prepare", *views, "--mirror", "--out_dir=mirrored")

    for pattern in "photos/*", "*/logs/*", "resumed/checkpoints/*", "named/checkpoints/*":
        for path in folder.glob(pattern):
            if str(path.relative_to(folder)) not in kept:
                path.unlink()
    shutil.make_archive(out.removesuffix(".zip"), "zip", folder)
