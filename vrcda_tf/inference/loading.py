"""Finds the model that a user means, and loads it: a run, an ensemble of runs, or an export.

TensorFlow is imported only once the arguments are checked, and never for a LiteRT export.
"""

import dataclasses
import os
from collections.abc import Mapping, Sequence
from typing import Any

from tfrecords_tools.encoders import EncoderPrecision
from tfrecords_tools.io import files, paths
from tfrecords_tools.io.errors import require
from tfrecords_tools.io.settings import converted, split_kwargs
from tfrecords_tools.io.storage import short_digest
from vrcda_tf.decoding.options import Decoding
from vrcda_tf.inference import export_folder
from vrcda_tf.inference.export_folder import Export
from vrcda_tf.inference.servable import Servable
from vrcda_tf.runs import shipped
from vrcda_tf.runs.settings import Checkpoint

Location = paths.Path | Sequence[paths.Path] | None

_RUN_MANIFEST = "run.json"


def locate(location: Location, flag: str = "--model_dir") -> list[str]:
    """The folders meant. None means the shipped model, and an empty name is a mistake."""
    if location is None:
        return [shipped.FOLDER]
    parts = [part if os.path.exists(part) else paths.expand(part.strip()) for part in paths.split(location)]
    require(any(parts), f"{flag} is empty. Give a folder, or leave it out for the shipped model.")
    return [shipped.resolve(part) for part in parts if part]


def load(
    location: Location,
    options: Mapping[str, Any],
    checkpoint: Checkpoint = "best",
    encoder_precision: EncoderPrecision | None = None,
    names: str | None = None,
) -> Servable:
    """The signatures of a model. `vrcda_tf.load` describes the arguments."""
    split_kwargs(options, Decoding)
    checkpoint = converted("checkpoint", checkpoint, Checkpoint)
    precision = converted("encoder_precision", encoder_precision, EncoderPrecision | None)
    folders = locate(location)
    if len(folders) > 1 or files.exists(os.path.join(folders[0], _RUN_MANIFEST)):
        decoding = Decoding(**options)
        from vrcda_tf.inference import graphs

        return _with_settings(
            graphs.from_runs(folders, decoding, checkpoint, precision or "float32", names), decoding, names
        )

    export = Export.open(_newest(folders[0]))
    require(checkpoint == "best", "An export holds one set of weights. --checkpoint is for run folders.")
    if export.format == "litert":
        from vrcda_tf.inference import litert

        require(
            names is None,
            f"{export.path} is a LiteRT export, whose names are fixed. Give --names to `vrcda export`.",
        )
        _require_as_exported(export, {**options, "encoder_precision": precision or export.encoder_precision})
        return _with_settings(litert.load(export), export.decoding, names)

    decoding = _changed(export.decoding, options)
    from vrcda_tf.inference import graphs

    return _with_settings(
        graphs.from_saved_model(export, decoding, precision or "float32", names), decoding, names
    )


def _with_settings(servable: Servable, decoding: Decoding, names: str | None) -> Servable:
    digest = names and short_digest(files.read_bytes(paths.expand(names)))
    return dataclasses.replace(servable, settings={**dataclasses.asdict(decoding), "names": digest})


def _changed(stored: Decoding, options: Mapping[str, Any]) -> Decoding:
    """A beam size asks for that beam search, so stored options that rule it out are dropped."""
    if (beams := options.get("beam_size", 0)) > 0:
        fitted = {
            "n_best": min(stored.n_best, beams),
            "groups": 1 if beams % stored.groups else stored.groups,
        }
        options = {"sample": False, "temperature": None, "top_k": 0, "top_p": 1.0, **fitted, **options}
    elif not stored.samples:
        options = {"temperature": None, **options}
    return dataclasses.replace(stored, **options)


def _require_as_exported(export: Export, given: Mapping[str, Any]) -> None:
    stored = dataclasses.asdict(export.decoding) | {"encoder_precision": export.encoder_precision}
    other = " ".join(f"--{name}={value}" for name, value in given.items() if value != stored[name])
    require(
        not other,
        f"{export.path} is a LiteRT export, whose decoding options and precision are fixed at export. "
        f"Leave out {other}, or give that to `vrcda export --format=litert`.",
    )


def _newest(path: str) -> str:
    require(files.exists(path), f"{path} does not exist. Give a run folder or an export.")
    if Export.exists(path):
        return path
    versions = export_folder.versions(path)
    require(
        versions,
        f"{path} is neither a run folder nor a finished export. "
        "Give the --run_dir of `vrcda train`, or the --export_dir of `vrcda export`.",
    )
    return versions[max(versions)]
