"""Adds to the shipped decoder its lexicon, its confidence, its full stops and its training photos."""

import dataclasses
import os
import pathlib
import re
from collections.abc import Iterator

import numpy as np

from experiments.shipped import lexicon, measures
from experiments.shipped.datasets import Datasets
from tfrecords_tools.encoders import siglip_head
from tfrecords_tools.io.storage import short_digest
from tfrecords_tools.records import pipeline
from tfrecords_tools.records.data_folder import DataFolder
from vrcda_tf.decoding.options import Decoding
from vrcda_tf.inference.predictor import Predictor
from vrcda_tf.naming.lexicon import FILE, Lexicon
from vrcda_tf.runs import photo_keys, shipped
from vrcda_tf.runs.run import Run

# The runs that the decoder's last one descends from. docs/model-card.md has their commands.
EARLIER_EPOCHS = {"xe": 6 + 1, "scst": 4 + 3}
TRAINING_SETS = ("coco44k", "flickr8k", "flickr30k")
# With how often each photo counts. Only `things` has labels that say whether a caption names the thing.
CALIBRATION_SETS = {"things": 3, "coco44k": 1}


def make(datasets: Datasets) -> None:
    run = Run.open(shipped.FOLDER)
    vocabulary = dataclasses.replace(run.vocabulary, sentences=True)
    run = dataclasses.replace(run, vocabulary=vocabulary, earlier_epochs=run.earlier_epochs or EARLIER_EPOCHS)
    captions = [text for image in datasets.photos("coco44k", "train").values() for text in image.captions]
    names = lexicon.build(captions, datasets.work_dir / "text-vectors.npz")
    names = lexicon.with_baselines(names, _logits(names, datasets.validation_data("coco44k")))
    dataclasses.replace(names, calibration=calibration(run, names, datasets)).save(run.file(FILE))
    photo_keys.write(run.file(photo_keys.FILE), np.unique(np.fromiter(_photo_keys(datasets), np.uint64)))
    run.save()


def calibration(run: Run, names: Lexicon, datasets: Datasets) -> list[float]:
    """Fits `Namer.confidence` to whether each validation photo's caption is right."""
    predictor = Predictor([run.load_model()], run.vocabulary, Decoding(), lexicon=names)
    inputs, right = [], []
    for name, weight in CALIBRATION_SETS.items():
        data = datasets.validation_data(name)
        for image, (caption, evidence) in zip(data.images("val"), _evidence(predictor, data), strict=True):
            inputs += [evidence] * weight
            right += [datasets.is_right(name, caption, image)] * weight
    return measures.logistic_regression(np.array(inputs), np.array(right))


def _logits(names: Lexicon, data: DataFolder) -> np.ndarray:
    head, batches = siglip_head.weights(), pipeline.in_order(data, "val", 64)
    return np.concatenate([siglip_head.logits(head, x.regions, x.mask, names.vectors) for x in batches])


def _evidence(predictor: Predictor, data: DataFolder) -> Iterator[tuple[str, np.ndarray]]:
    namer = predictor.namer
    assert namer
    for batch in pipeline.in_order(data, "val", 64):
        memories = [predictor.models[0].prepare(batch.regions, batch.mask)]
        ids, log_probs, choice = predictor.search_with_name(batch.regions, batch.mask, memories)
        captions = map(predictor.vocabulary.text, namer.spell(choice, ids).numpy()[:, 0])
        yield from zip(captions, namer.evidence(choice, ids[:, 0], log_probs[:, 0]).numpy(), strict=True)


def _photo_keys(datasets: Datasets) -> Iterator[int]:
    """The training photos were scaled down, so their names count too, as COCO 2014 and 2017 spell them."""
    for name in TRAINING_SETS:
        for path, image in datasets.photos(name, "train").items():
            number = re.sub(r"\D", "", os.path.basename(path).rpartition("_")[2]).zfill(12)
            spellings = [number, f"COCO_train2014_{number}", f"COCO_val2014_{number}"]
            for spelling in spellings if name == "coco44k" else [image.name]:
                renamed = dataclasses.replace(image, name=spelling)
                yield from photo_keys.of_image(renamed, short_digest(pathlib.Path(path).read_bytes()))
