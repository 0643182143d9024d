"""Data folders, runs and a report that are made in a moment, from random features and weights."""

import json
import os

import numpy as np
from PIL import Image

from tests import tiny
from tfrecords_tools.annotations import Source
from tfrecords_tools.prepare import Preparation, prepare
from tfrecords_tools.records.data_folder import DataFolder
from tfrecords_tools.text.vocabulary import Vocabulary
from vrcda_tf.decoding.options import Decoding
from vrcda_tf.evaluation.scoring import Scoring
from vrcda_tf.report import page
from vrcda_tf.report.request import Request
from vrcda_tf.runs import weights
from vrcda_tf.runs.run import Run
from vrcda_tf.runs.settings import Training

REFERENCES = {
    "a.jpg": "A Man in  a hat, and the man’s kite",
    "b.jpg": "a woman that runs",
    "c.jpg": "Котёнок at a cafe\u0301 in İstanbul",
    "d.jpg": "一只狗在草地上看ＴＶ节目 มีหมาวิ่ง लड़का",
    "snowman.jpg": "snow",
}


def imported(folder, names, captions, side=2, training=None, channels=5, encoder=None):
    """A data folder of random grids of features, with one training image and the named ones as test images.

    `captions` are each image's, or a dict by name. With `encoder`, the features are said to be its own.
    """
    (folder / "features").mkdir(parents=True)
    random, rows = np.random.default_rng(0), []
    for name, split in [("train.jpg", "train"), *((name, "test") for name in names)]:
        np.save(
            folder / "features" / f"{os.path.basename(name)}.npy",
            random.normal(size=(side, side, channels)).astype(np.float32),
        )
        own = captions[name] if isinstance(captions, dict) else captions
        own = training if training and split == "train" else own
        rows.append(json.dumps({"image": name, "split": split, "captions": own}))
    (folder / "captions.jsonl").write_text("\n".join(rows))
    settings = Preparation(str(folder / "data"), features=str(folder / "features"))
    data = prepare(Source((str(folder / "captions.jsonl"),), val_fraction=0), settings)
    if encoder:
        encoder.save(data.path)
        manifest = folder / "data" / "manifest.json"
        manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"encoder": encoder.name}))
    return DataFolder.open(data.path)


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


def gallery_report(folder):
    """A report of 40 portrait photos with captions of 12 words. All but `REFERENCES` are about a dog."""
    references = {f"{number}.jpg": [f"a dog {'runs ' * (number % 7)}".strip()] for number in range(35)}
    references |= {name: [text] for name, text in REFERENCES.items()}
    data = imported(folder, [*references], references | {"train.jpg": ["a dog"]}, side=3)
    run = untrained(folder / "run", data, ["runs", "over", "grass", "brown"], "vrcda_onlstm", max_words=12)
    for name in references:
        Image.radial_gradient("L").resize((300, 400)).save(folder / name)
    request = Request((run.path,), str(folder / "r.html"), images=str(folder))
    page.write(request, Decoding(beam_size=1, min_words=12), Scoring(java=False))
    return folder / "r.html"
