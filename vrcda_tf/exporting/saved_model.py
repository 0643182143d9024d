"""Adds a version to an export folder."""

import dataclasses
import datetime
import os
import tempfile
from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from tfrecords_tools import encoders
from tfrecords_tools.io import storage
from tfrecords_tools.io.errors import require
from tfrecords_tools.records.data_folder import SPLITS
from vrcda_tf.decoding.options import Decoding
from vrcda_tf.exporting import deployment
from vrcda_tf.inference import export_folder, signatures
from vrcda_tf.inference.export_folder import Export
from vrcda_tf.inference.predictor import Predictor
from vrcda_tf.runs import weights
from vrcda_tf.runs.run import Checkpoint, Run


def export(
    runs: Sequence[Run], export_dir: str, options: Decoding = Decoding(), checkpoint: Checkpoint = "best"
) -> Export:
    """Writes the next numbered version, which appears whole or not at all. Several runs are an ensemble."""
    _require_ours(export_dir)
    predictor = Predictor.of(runs, options, checkpoint)
    spec = runs[0].encoder
    encoder = encoders.load(spec) if spec else None
    tf.io.gfile.makedirs(export_dir)
    deployment.write_configs(export_dir)

    local = "://" not in export_dir
    with tempfile.TemporaryDirectory(storage.UNFINISHED, ".", export_dir if local else None) as scratch:
        staged = Export(
            os.path.join(scratch, "version"),
            tuple(run.config for run in runs),
            options,
            predictor.vocabulary,
            max(run.regions for run in runs),
            predictor.channels,
            {"name": spec.name, "grid": spec.grid, **encoder.preprocessing} if spec and encoder else None,
            _record(runs, checkpoint),
        )
        _save_graph(staged.path, predictor, encoder)
        staged.save()
        deployment.write_warm_up(os.path.join(staged.path, export_folder.WARM_UP), staged)
        return dataclasses.replace(staged, path=(_rename if local else _upload)(staged.path, export_dir))


def _require_ours(export_dir: str) -> None:
    require(export_dir, "--export_dir is empty. Give a new folder, or one that holds earlier exports.")
    require(
        not Export.exists(export_dir), f"{export_dir} is one version. Give --export_dir the folder above it."
    )
    if not export_folder.versions(export_dir) and not set(deployment.CONFIGS) <= set(
        export_folder.names(export_dir)
    ):
        storage.require_empty(export_dir, "--export_dir")


def _save_graph(path: str, predictor: Predictor, encoder: encoders.Encoder | None) -> None:
    """A plain module that tracks the variables stores each once. `loading` reads its attributes back."""
    module = tf.Module()
    module.captioners = [weights.named(model) for model in predictor.models]
    if encoder:
        module.encoder = encoder.variables
        module.encode = tf.function(encoder.__call__, [signatures.IMAGE_BYTES], autograph=False)
    functions = signatures.build(predictor, module.encode if encoder else None)
    tf.saved_model.save(
        module, path, functions, tf.saved_model.SaveOptions(experimental_custom_gradients=False)
    )


def _record(runs: Sequence[Run], checkpoint: Checkpoint) -> dict[str, Any]:
    def describe(run: Run) -> dict[str, Any]:
        scored = {split: run.scores_path(split) for split in SPLITS}
        return {
            "run_dir": run.path,
            "data_fingerprint": run.fingerprint,
            "training": dataclasses.asdict(run.training),
            "history": run.history(),
            "evaluations": {
                s: storage.read_json(path) for s, path in scored.items() if tf.io.gfile.exists(path)
            },
        }

    return {
        "written": datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds"),
        "tensorflow": tf.__version__,
        "checkpoint": checkpoint,
        "runs": [describe(run) for run in runs],
    }


def _next_version(export_dir: str) -> str:
    last = max((int(name) for name in export_folder.names(export_dir) if name.isdecimal()), default=0)
    return os.path.join(export_dir, str(last + 1))


def _rename(staged: str, export_dir: str) -> str:
    while True:
        path = _next_version(export_dir)
        try:
            tf.io.gfile.rename(staged, path)
        except tf.errors.OpError:
            if not tf.io.gfile.exists(path):  # If it does, another export has just taken the number.
                raise
        else:
            return path


def _upload(staged: str, export_dir: str) -> str:
    """An object store cannot rename a folder at once, so the files that a loader needs first arrive last."""
    path = _next_version(export_dir)
    for name in sorted(
        export_folder.files(staged),
        key=lambda name: (name == export_folder.MANIFEST, name == export_folder.GRAPH),
    ):
        tf.io.gfile.makedirs(os.path.dirname(os.path.join(path, name)))
        tf.io.gfile.copy(os.path.join(staged, name), os.path.join(path, name))
    return path
