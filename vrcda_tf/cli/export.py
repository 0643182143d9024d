"""Writes a SavedModel for TF Serving, or a LiteRT model, as the next numbered version in a folder.

  vrcda export --run_dir=runs/first --export_dir=export --beam_size=3
  vrcda export --run_dir=runs/first --export_dir=lite --format=litert

Several runs that share a vocabulary, separated by commas, are an ensemble.
"""

from absl import flags as absl_flags

from tfrecords_tools.io import paths, terminal
from vrcda_tf import api, options
from vrcda_tf.decoding.options import Decoding
from vrcda_tf.exporting import deployment
from vrcda_tf.exporting.settings import ExportSettings


def define(flags: absl_flags.FlagValues) -> None:
    absl_flags.DEFINE_string(
        "run_dir", None, "A run folder, or several for an ensemble. By default, the shipped model.", flags
    )
    options.define(flags, ExportSettings, Decoding)


def run(flags: absl_flags.FlagValues, arguments: list[str]) -> None:
    written = api.export(flags.run_dir, **options.given(flags, ExportSettings, Decoding))
    takes = "photos" if written.encoder else f"features of width {written.channels}"
    instructions = deployment.instructions(paths.expand(flags.export_dir), written)
    print(terminal.printable(f"Wrote {written.path}, which captions {takes}.\n{instructions}", keep="\n"))
