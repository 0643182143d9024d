"""Finds the model that a user means, and loads it: a run, an ensemble of runs, or an export."""

import dataclasses
import difflib
import os
import typing
from collections.abc import Mapping, Sequence
from typing import Any

import tensorflow as tf
from google.protobuf.message import DecodeError

from tfrecords_tools import encoders
from tfrecords_tools.io.errors import UserError, require
from vrcda_tf.decoding.options import Decoding
from vrcda_tf.inference import export_folder, signatures
from vrcda_tf.inference.export_folder import Export
from vrcda_tf.inference.predictor import Predictor
from vrcda_tf.inference.servable import Servable
from vrcda_tf.models.captioner import Captioner
from vrcda_tf.runs import shipped, weights
from vrcda_tf.runs.run import Checkpoint, Path, Run

Location = Path | Sequence[Path] | None


def locate(location: Location, flag: str = "--model_dir") -> list[str]:
    """The folders meant. None means the shipped model, and an empty name is a mistake."""
    if location is None:
        return [shipped.FOLDER]
    require(location, f"{flag} is empty. Give a folder, or leave it out for the shipped model.")
    if isinstance(location, str) and not tf.io.gfile.exists(os.path.expanduser(location)):
        location = [part.strip() for part in location.split(",") if part.strip()] or [location]
    parts = [location] if isinstance(location, str | os.PathLike) else location
    return [shipped.resolve(os.path.expanduser(part)) for part in parts]


def load(location: Location, options: Mapping[str, Any], checkpoint: Checkpoint = "best") -> Servable:
    """`options` are fields of `Decoding`. They take the place of the defaults, or of an export's own."""
    _require_known(options, checkpoint)
    paths = locate(location)
    if len(paths) > 1 or Run.exists(paths[0]):
        return _from_runs(Run.open_all(paths), Decoding(**options), checkpoint)
    export = Export.open(_newest(paths[0]))
    require(checkpoint == "best", "An export holds one set of weights. --checkpoint is for run folders.")
    return _from_export(export, _changed(export.decoding, options))


def _changed(stored: Decoding, options: Mapping[str, Any]) -> Decoding:
    """Whoever names a beam size gets that beam search, so the stored options give way to it."""
    if (beams := options.get("beam_size", 0)) > 0:
        fitted = {
            "n_best": min(stored.n_best, beams),
            "groups": 1 if beams % stored.groups else stored.groups,
        }
        options = {"sample": False, "temperature": 1.0, "top_k": 0, "top_p": 1.0, **fitted, **options}
    return dataclasses.replace(stored, **options)


def _require_known(options: Mapping[str, Any], checkpoint: str) -> None:
    known = [field.name for field in dataclasses.fields(Decoding)]
    for name in options.keys() - known:
        likeliest = difflib.get_close_matches(name, known, n=1) or known
        raise UserError(f"No decoding option is named {name!r}. Try {', '.join(likeliest)}.")
    choices = typing.get_args(Checkpoint)
    require(checkpoint in choices, f"No checkpoint is named {checkpoint!r}. Try {', '.join(choices)}.")


def _newest(path: str) -> str:
    require(tf.io.gfile.exists(path), f"{path} does not exist. Give a run folder or an export.")
    if Export.exists(path):
        return path
    versions = export_folder.versions(path)
    require(
        versions,
        f"{path} is neither a run folder nor a finished export. "
        "Give the --run_dir of `vrcda train`, or the --export_dir of `vrcda export`.",
    )
    return versions[max(versions)]


def _from_runs(runs: Sequence[Run], options: Decoding, checkpoint: Checkpoint) -> Servable:
    run, predictor = runs[0], Predictor.of(runs, options, checkpoint)
    functions = signatures.build(predictor, encoders.load(run.encoder) if run.encoder else None)
    return Servable(functions, bool(run.encoder), run.regions, run.channels, options.n_best, predictor)


def _from_export(export: Export, options: Decoding) -> Servable:
    try:
        module = tf.saved_model.load(export.path)
    except (OSError, ValueError, IndexError, RuntimeError, DecodeError, tf.errors.OpError) as error:
        cause = str(error).strip().partition("\n")[0][:200]
        raise UserError(f"{export.path} is damaged ({cause}). Export the run again.") from error
    functions = module.signatures
    if options != export.decoding:  # The stored search is fixed, so a new one is built on the same weights.
        models = [Captioner(config, len(export.vocabulary), export.channels) for config in export.models]
        for model, stored in zip(models, module.captioners, strict=True):
            weights.assign(weights.named(model), stored)
        predictor = Predictor(models, export.vocabulary, options)
        functions = signatures.build(predictor, module.encode if export.encoder else None)
    return Servable(functions, bool(export.encoder), export.regions, export.channels, options.n_best, module)
