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
from vrcda_tf.runs.settings import Checkpoint

MAX_BYTES = 30 * 10**6
# The data folders, in the order of the recipe's --styles. Each has its number of pictures for each one of
# `everyday`'s, if those are limited, and its --data_weights.
TRAINING_SETS = {"everyday": (1, 1), "coco_retold": (2 / 7, 1), "drawn": (2 / 35, 1), "coco44k": (2 / 7, 1.2)}
VALIDATION_PICTURES = {"everyday": 501, "coco44k": 250}


def make(datasets: Datasets, work_dir: pathlib.Path, pictures: int | None) -> None:
    """Trains on so many of `everyday`'s pictures, or on all, and ships the run."""
    names = subjects.names(
        row for name in TRAINING_SETS for row in datasets.rows(name, "train") if "subjects" in row
    )
    if names != Lexicon.read(shipped.FOLDER).names:
        Lexicon.of(names).save(shipped.FOLDER)
    folders = []
    for name, (share, _) in TRAINING_SETS.items():
        rows = datasets.training_rows(name, pictures and round(share * pictures))
        rows += datasets.rows(name, "val")[: VALIDATION_PICTURES.get(name, 0)]
        folders.append(prepare(datasets, rows, work_dir / name))
    passes = [weight for _, weight in TRAINING_SETS.values()]
    run = vrcda_tf.train(folders, work_dir / "run", recipe="shipped", data_weights=passes)
    ship(run, pathlib.Path(shipped.FOLDER), "scst")  # Cross-entropy's weights score higher, and err far more.


def prepare(datasets: Datasets, rows: Rows, out_dir: pathlib.Path) -> DataFolder:
    """A data folder of these pictures, in int8. One that is finished is taken as it is."""
    if not (out_dir / "manifest.json").exists():
        listing, columns = out_dir.with_suffix(".jsonl"), ("file_name", "split", "captions")
        listing.write_text("".join(json.dumps({key: row[key] for key in columns}) + "\n" for row in rows))
        settings: dict[str, Any] = {"encoder_precision": "int8", "val_fraction": 0, "test_fraction": 0}
        vrcda_tf.prepare(listing, out_dir, images=datasets.folder, **settings)
    return DataFolder.open(out_dir)


def ship(run: Run, folder: pathlib.Path, checkpoint: Checkpoint = "best") -> None:
    """Writes the best weights of a run, or of one phase, in float16 and with no tie to its data."""
    history = [row for row in run.history() if checkpoint in ("best", row["phase"])]
    earlier = {
        phase: n - sum(row["phase"] == phase for row in history) for phase, n in run.all_epochs().items()
    }
    best = best_epoch(history)
    assert best, "The run has not finished an epoch."
    halves = {name: x.astype(np.float16) for name, x in run.read_weights(checkpoint).items()}
    for old in folder.glob("best-*.npz"):
        old.unlink()
    training = dataclasses.replace(run.training, init_from=None)
    copy = dataclasses.replace(
        run, path=str(folder), training=training, data_dir="", fingerprint="", earlier_epochs=earlier
    )
    weights.write(copy.best_path(best["phase"]), halves)
    storage.write_json(copy.file(HISTORY), history)
    if run.config.copy_names:
        Lexicon.read(run.path).save(copy.path)
    with contextlib.suppress(FileNotFoundError):
        shutil.copy(run.file(photo_keys.FILE), folder)
    copy.save()
    size = sum(path.stat().st_size for path in folder.iterdir())
    require(size <= MAX_BYTES, f"The model takes {size:,} bytes, and the limit is {MAX_BYTES:,}.")
