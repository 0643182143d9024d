"""The figures of docs/model-card.md."""

import json
import random
import time
from collections.abc import Sequence

import numpy as np

import vrcda_tf
from experiments.shipped import blanks, measures
from experiments.shipped.datasets import Datasets
from tfrecords_tools import encoders
from tfrecords_tools.annotations import CaptionedImage
from tfrecords_tools.io import files
from tfrecords_tools.records import pipeline
from vrcda_tf.cli import main
from vrcda_tf.decoding.options import Decoding
from vrcda_tf.inference import graphs
from vrcda_tf.inference.predictor import Predictor
from vrcda_tf.inference.servable import DOUBTFUL
from vrcda_tf.runs import shipped
from vrcda_tf.runs.run import Run

Captions = Sequence[tuple[str, float]]  # Each with its confidence.


def validate(datasets: Datasets) -> None:
    """Scores the validation photos, on which the constants of `vrcda_tf.naming` are chosen."""
    predictor = Predictor.of([Run.open(shipped.FOLDER)], Decoding())
    for name in ("things", "coco44k"):
        data, captions = datasets.validation_data(name), list[tuple[str, float]]()
        for batch in pipeline.in_order(data, "val", 64):
            found = predictor.captions(batch.regions, batch.mask)
            texts = map(bytes.decode, found["captions"].numpy()[:, 0])
            captions += zip(texts, found["confidence"].numpy(), strict=True)
        _print_scores(datasets, name, data.images("val"), captions)
    pictures = blanks.pictures_of_nothing()
    for name, caption in zip(pictures, vrcda_tf.load().describe([*pictures.values()]), strict=True):
        print(f"{name}: {caption.text} ({caption.confidence:.2f})")


def test(datasets: Datasets) -> None:
    """Captions the test photos with `vrcda caption`, and scores them."""
    for name in ("things", "coco", "coco44k", "flickr8k"):
        photos = datasets.photos(name, None if name == "coco" else "test")
        if not (out := datasets.work_dir / f"{name}-test.jsonl").exists():
            main.run("caption", [*photos, f"--out={out}"])
        rows = {row["image"]: row for row in map(json.loads, out.read_text().splitlines())}
        captions = [(rows[path]["caption"], rows[path]["confidence"]) for path in photos]
        _print_scores(datasets, name, [*photos.values()], captions)
        if name == "things":  # A word match says nothing of the sentence, so these are to be read.
            print(
                *(
                    f"{row['image']}: {row['caption']}"
                    for row in random.Random(0).sample([*rows.values()], 60)
                ),
                sep="\n",
            )
    print(f"The names take {_time_ratio([*datasets.photos('things', 'val')][:16]):.2f} × the time without.")


def _print_scores(
    datasets: Datasets, name: str, images: Sequence[CaptionedImage], captions: Captions
) -> None:
    texts, confidences = zip(*captions, strict=True)
    right = np.array([datasets.is_right(name, *pair) for pair in zip(texts, images, strict=True)])
    doubtful = np.array(confidences) < DOUBTFUL
    print(
        f"{name}: {right.mean():.1%} of {len(right):,} are right, at a mean confidence of "
        f"{np.mean(confidences):.2f} and an AUROC of {measures.auroc(confidences, [*right]):.3f}. "
        f"{doubtful.mean():.1%} are doubtful. Of those {right[doubtful].mean():.1%} are right, and of the "
        f"others {right[~doubtful].mean():.1%}.",
        flush=True,
    )
    if name != "things":
        print(
            vrcda_tf.score(dict(enumerate(texts)), {n: i.captions for n, i in enumerate(images)}), flush=True
        )


def _time_ratio(paths: Sequence[str]) -> float:
    """The time from photo to caption, with the lexicon over without, each at its best of three turns."""
    run, photos = Run.open(shipped.FOLDER), [*map(files.read_bytes, paths)]
    assert run.encoder
    encoder, models = encoders.load(run.encoder), []
    for predictor in (
        Predictor.of([run], Decoding()),
        Predictor([run.load_model()], run.vocabulary, Decoding()),
    ):
        models.append(vrcda_tf.Model.of(graphs.with_encoder(predictor, encoder)))
    seconds = np.zeros((3, 2))
    for turn, number in np.ndindex(3, 2):
        start = time.perf_counter()
        models[number].caption(photos)
        seconds[turn, number] = time.perf_counter() - start
    return float(np.divide(*seconds.min(0)))
