"""What an export records of its runs, in either format."""

import datetime
import os
from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from tfrecords_tools.encoders.encoder import Encoder
from tfrecords_tools.records.data_folder import SPLITS
from vrcda_tf.decoding.options import Decoding
from vrcda_tf.evaluation import stored
from vrcda_tf.inference.export_folder import Export
from vrcda_tf.runs import photo_keys
from vrcda_tf.runs.run import Run
from vrcda_tf.runs.settings import Checkpoint

_VALIDATION = ("CIDEr", "exact_match", "validation_loss", "folders")  # Keys of a row of the history.


def describe(
    path: str, runs: Sequence[Run], options: Decoding, checkpoint: Checkpoint, encoder: Encoder | None
) -> Export:
    """The settings of a version at `path`, with each run's training settings, history and scores."""
    spec = runs[0].encoder
    tuned = {"tuned_blocks": runs[0].tuned_blocks} if runs[0].tuned_blocks else {}
    return Export(
        path,
        tuple(run.config for run in runs),
        options,
        runs[0].vocabulary,
        max(run.regions for run in runs),
        runs[0].channels,
        {"name": spec.name, "grid": spec.grid, **tuned, **encoder.preprocessing}
        if spec and encoder
        else None,
        {
            "written": datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds"),
            "tensorflow": tf.__version__,
            "checkpoint": checkpoint,
            "runs": [_describe_run(run) for run in runs],
        },
    )


def _history(run: Run) -> list[dict[str, Any]]:
    """Its epochs, without validation scores if it, or a run before it, trained on validation photos."""
    data = run.unchanged_local_data()
    if not (data and "val" in data.splits and photo_keys.trained_on(run, data, "val")):
        return run.history()
    return [{key: value for key, value in row.items() if key not in _VALIDATION} for row in run.history()]


def _describe_run(run: Run) -> dict[str, Any]:
    """It holds no path, since an export is handed on."""
    return {
        "name": os.path.basename(os.path.normpath(run.path)),
        "data_fingerprint": run.fingerprint,
        "training": run.training.without_paths(),
        "history": _history(run),
        "earlier_epochs": run.earlier_epochs,
        "evaluations": {split: record for split in SPLITS if (record := stored.for_export(run, split))},
    }
