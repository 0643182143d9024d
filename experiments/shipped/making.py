"""Makes the shipped model: its lexicon, its data folders, its run, and the copy of that in the package."""

import contextlib
import dataclasses
import json
import pathlib
import shutil
from typing import Any

import numpy as np

import vrcda_tf
from experiments.shipped import subjects
from experiments.shipped.datasets import Datasets, Rows
from tfrecords_tools.io import storage
from tfrecords_tools.io.errors import require
from tfrecords_tools.records.data_folder import DataFolder
from vrcda_tf.naming.lexicon import Lexicon
from vrcda_tf.runs import photo_keys, shipped, weights
from vrcda_tf.runs.run import HISTORY, Run, best_epoch

MAX_BYTES = 30 * 10**6
# The data folders, in the order of the recipe's --styles, with their --data_weights.
TRAINING_SETS = {"everyday": 1, "coco_retold": 1, "drawn": 1, "coco44k": 1.25}
VALIDATED_SETS = ("everyday", "coco44k")


def make(datasets: Datasets, work_dir: pathlib.Path, precision: str) -> None:
    names = subjects.names(
        row for name in TRAINING_SETS for row in datasets.rows(name, "train") if "subjects" in row
    )
    if names != Lexicon.read(shipped.FOLDER).names:
        Lexicon.of(names).save(shipped.FOLDER)
    folders = []
    for name in TRAINING_SETS:
        rows = datasets.rows(name, "train") + (datasets.rows(name, "val") if name in VALIDATED_SETS else [])
        folders.append(prepare(datasets, rows, work_dir / name))
    common: dict[str, Any] = {"recipe": "shipped", "data_weights": [*TRAINING_SETS.values()]}
    xe = vrcda_tf.train(folders, work_dir / "xe", **common, precision=precision, scst_epochs=0)
    # The gate joins for SCST, in which the model meets its own repeats.
    common |= {"init_from": xe, "xe_epochs": 0, "repeat_gate": True}
    run = vrcda_tf.train(folders, work_dir / "scst", **common, precision=precision)
    ship(run, pathlib.Path(shipped.FOLDER))


def prepare(datasets: Datasets, rows: Rows, out_dir: pathlib.Path) -> DataFolder:
    """A data folder of these pictures, in int8. One that is finished is taken as it is."""
    if not (out_dir / "manifest.json").exists():
        listing, columns = out_dir.with_suffix(".jsonl"), ("file_name", "split", "captions")
        listing.write_text("".join(json.dumps({key: row[key] for key in columns}) + "\n" for row in rows))
        settings: dict[str, Any] = {"encoder_precision": "int8", "val_fraction": 0, "test_fraction": 0}
        vrcda_tf.prepare(listing, out_dir, images=datasets.folder, **settings)
    return DataFolder.open(out_dir)


def ship(run: Run, folder: pathlib.Path) -> None:
    """Writes the best weights of a run in float16, and with no tie to its data."""
    best = best_epoch(history := run.history())
    assert best, "The run has not finished an epoch."
    halves = {name: x.astype(np.float16) for name, x in run.read_weights().items()}
    for old in folder.glob("best-*.npz"):
        old.unlink()
    training = dataclasses.replace(run.training, init_from=None)
    copy = dataclasses.replace(run, path=str(folder), training=training, data_dir="", fingerprint="")
    weights.write(copy.best_path(best["phase"]), halves)
    storage.write_json(copy.file(HISTORY), history)
    if run.config.copy_names:
        Lexicon.read(run.path).save(copy.path)
    with contextlib.suppress(FileNotFoundError):
        shutil.copy(run.file(photo_keys.FILE), folder)
    copy.save()
    size = sum(path.stat().st_size for path in folder.iterdir())
    require(size <= MAX_BYTES, f"The model takes {size:,} bytes, and the limit is {MAX_BYTES:,}.")
