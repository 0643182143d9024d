"""Writes a SavedModel for TF Serving, or a LiteRT model, as the next numbered version in a folder.

  vrcda export --run_dir=runs/first --export_dir=export --beam_size=3
  vrcda export --run_dir=runs/first --export_dir=lite --format=litert

Several runs that share a vocabulary, separated by commas, are an ensemble.
"""

import dataclasses
from typing import Annotated

from absl import flags as absl_flags

from tfrecords_tools.io import paths, terminal
from vrcda_tf import api, options
from vrcda_tf.decoding.options import Decoding
from vrcda_tf.exporting import deployment
from vrcda_tf.exporting.settings import ExportSettings


@dataclasses.dataclass(frozen=True)
class RunFlag:
    run_dir: Annotated[
        str | None, "A run folder, or several for an ensemble. By default, the shipped model."
    ] = None


_SETTINGS = (RunFlag, ExportSettings, Decoding)


def define(flags: absl_flags.FlagValues) -> None:
    options.define(flags, *_SETTINGS)


def run(flags: absl_flags.FlagValues, arguments: list[str]) -> None:
    written = api.export(**options.given(flags, *_SETTINGS))
    takes = "photos" if written.encoder else f"features of width {written.channels}"
    instructions = deployment.instructions(paths.expand(flags.export_dir), written)
    print(terminal.printable(f"Wrote {written.path}, which captions {takes}.\n{instructions}", keep="\n"))
