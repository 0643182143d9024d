"""Scores a model on the validation pictures, and fits the shipped model's confidence to them."""

import dataclasses
import pathlib
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from experiments.shipped import making, measures, verdicts
from experiments.shipped.datasets import Datasets, Rows
from tfrecords_tools.records import pipeline
from vrcda_tf.decoding.options import Decoding
from vrcda_tf.inference.predictor import Predictor
from vrcda_tf.runs.run import Run

_PICTURES = {"everyday": 501, "things": 398, "coco44k": 500, "drawn": 60}
_COCO_STYLE_VERDICTS, _FOLDS = 100, 5


class Found(NamedTuple):
    row: dict[str, Any]
    caption: str
    features: np.ndarray  # The inputs of `confidence`.


def validate(datasets: Datasets, work_dir: pathlib.Path, run_dir: str) -> None:
    for name, found in _captioned(datasets, work_dir, Run.open(run_dir)):
        rows, captions, _ = zip(*found, strict=True)
        (work_dir / f"{name}.txt").write_text("".join(f"{x.row['file_name']}\t{x.caption}\n" for x in found))
        if name == "listed":
            own = _own_names(datasets)
            written = [(row, text) for row, c, _ in found for text in own if measures.holds(c, text)]
            seen = [any(measures.holds(c, text) for c in row["captions"]) for row, text in written]
            print(
                f"{name}: {len(written)} listed names are written, and references have {np.mean(seen):.0%}."
            )
        print(f"{name}: {measures.summary(datasets, rows, captions)}", flush=True)


def calibrate(datasets: Datasets, work_dir: pathlib.Path) -> None:
    """Fits the chance that a caption is not judged wrong, with and without a list, and in both styles."""
    run = Run.open("shipped")
    sets = dict(_captioned(datasets, work_dir, run))
    plain = {found.row["file_name"]: found.caption for found in sets["everyday"]}
    sets["listed"] = [found for found in sets["listed"] if found.caption != plain[found.row["file_name"]]]
    del sets["coco_style"][_COCO_STYLE_VERDICTS:]
    examples = [found for own in sets.values() for found in own]
    pairs = [(found.row["file_name"], found.caption) for found in examples]
    judged = verdicts.judged(pairs, datasets.folder, work_dir / "validation-sheets")
    inputs = np.array([found.features for found in examples], np.float64)
    right = np.array([judged[pair] != "wrong" for pair in pairs])

    folds = np.unique([picture for picture, _ in pairs], return_inverse=True)[1] % _FOLDS
    held_out = np.zeros(len(right))
    for fold in (folds == number for number in range(_FOLDS)):
        *weights, bias = measures.logistic_regression(inputs[~fold], right[~fold])
        held_out[fold] = 1 / (1 + np.exp(-inputs[fold] @ weights - bias))
    names = np.repeat([*sets], [*map(len, sets.values())])
    for name, own in {**{name: names == name for name in sets}, "all": names != ""}.items():
        print(f"{name}, cross-validated: {measures.calibration(held_out[own], right[own])}")
    fitted = np.round(measures.logistic_regression(inputs, right), 4).tolist()
    dataclasses.replace(run, calibration=tuple(fitted)).save()


def _captioned(datasets: Datasets, work_dir: pathlib.Path, run: Run) -> Iterator[tuple[str, list[Found]]]:
    """Each set's captions by default, then coco44k's in COCO's style, and `everyday`'s with a list."""

    def caption(predictor: Predictor, name: str) -> list[Found]:
        rows: Rows = datasets.rows(name, "val")[: _PICTURES[name]]
        data = making.prepare(datasets, rows, work_dir / f"{name}-validation")
        by_name, captions, features = {row["file_name"]: row for row in rows}, [], []
        for batch in pipeline.in_order(data, "val", 128):
            texts, inputs = predictor.confidence_features(batch.regions, batch.mask)
            captions += [text.decode() for text in texts.numpy()]
            features += [*inputs.numpy()]
        return [*map(Found, (by_name[image.name] for image in data.images("val")), captions, features)]

    predictor = Predictor.of([run], Decoding())
    yield from ((name, caption(predictor, name)) for name in _PICTURES)
    yield "coco_style", caption(Predictor.of([run], Decoding(style="coco")), "coco44k")
    (listing := work_dir / "own-names.txt").write_text("\n".join(_own_names(datasets)))
    yield "listed", caption(Predictor.of([run], Decoding(), names=str(listing)), "everyday")


def _own_names(datasets: Datasets) -> list[str]:
    """A user's list: the subjects of every second picture. The others tempt the model to misuse it."""
    return sorted({row["subjects"][0].lower() for row in datasets.rows("everyday", "val")[::2]})
