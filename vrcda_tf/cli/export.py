"""Writes a SavedModel for TF Serving, or a LiteRT model, as the next numbered version in a folder.

  vrcda export --run_dir=runs/first --export_dir=export --beam_size=3
  vrcda export --run_dir=runs/first --export_dir=lite --format=litert

Several runs that share a vocabulary, separated by commas, are an ensemble.
"""

import dataclasses
from typing import Annotated

from absl import flags as absl_flags

from tfrecords_tools.encoders import EncoderPrecision
from tfrecords_tools.io import paths, terminal
from vrcda_tf import api, options
from vrcda_tf.decoding.options import Decoding
from vrcda_tf.exporting import deployment
from vrcda_tf.inference.export_folder import Format
from vrcda_tf.runs.settings import Checkpoint, NamesFile


@dataclasses.dataclass(frozen=True)
class ExportFlags:
    export_dir: Annotated[str, "A new folder, or one that holds earlier versions."]
    run_dir: Annotated[
        str | None, "A run folder, or several for an ensemble. By default, the shipped model."
    ] = None
    checkpoint: Annotated[Checkpoint, "The best weights of all, those of one phase, or the latest."] = "best"
    format: Annotated[
        Format, "A SavedModel for TF Serving, or one .tflite model that runs without TensorFlow."
    ] = "saved_model"
    encoder_precision: Annotated[
        EncoderPrecision | None, "A LiteRT model's weights are int8 by default. A SavedModel's are float32."
    ] = None
    names: NamesFile = None


def define(flags: absl_flags.FlagValues) -> None:
    options.define(flags, ExportFlags, Decoding)


def run(flags: absl_flags.FlagValues, arguments: list[str]) -> None:
    request = options.read(flags, ExportFlags)
    written = api.export(**dataclasses.asdict(request), **options.given(flags, Decoding))
    takes = "photos" if written.encoder else f"features of width {written.channels}"
    instructions = deployment.instructions(paths.expand(request.export_dir), written)
    print(terminal.printable(f"Wrote {written.path}, which captions {takes}.\n{instructions}", keep="\n"))
