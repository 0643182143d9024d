"""Writes a SavedModel for TF Serving, as the next numbered version in a folder.

  vrcda export --run_dir=runs/first --export_dir=export --beam_size=3

Several runs that share a vocabulary, separated by commas, are an ensemble.
"""

import dataclasses
import os
from typing import Annotated

from absl import flags as absl_flags

from vrcda_tf.cli import options
from vrcda_tf.decoding.options import Decoding
from vrcda_tf.exporting import deployment
from vrcda_tf.exporting.saved_model import export
from vrcda_tf.inference import loading
from vrcda_tf.runs.run import Checkpoint, Run


@dataclasses.dataclass(frozen=True)
class Request:
    export_dir: Annotated[str, "A new folder, or one that holds earlier versions."]
    run_dir: Annotated[
        str | None, "A run folder, or several for an ensemble. By default, the shipped model."
    ] = None
    checkpoint: Annotated[Checkpoint, "The best weights of all, those of one phase, or the latest."] = "best"


def define(flags: absl_flags.FlagValues) -> None:
    options.define(flags, Request, Decoding)


def run(flags: absl_flags.FlagValues, arguments: list[str]) -> None:
    request = options.read(flags, Request)
    runs = Run.open_all(loading.locate(request.run_dir, "--run_dir"))
    export_dir = os.path.expanduser(request.export_dir)
    written = export(runs, export_dir, options.read(flags, Decoding), request.checkpoint)
    takes = "photos" if written.encoder else f"features of width {written.channels}"
    print(f"Wrote {written.path}, which captions {takes}.\n{deployment.instructions(export_dir, written)}")
