"""The settings of an export."""

import dataclasses
from typing import Annotated

from tfrecords_tools.encoders import EncoderPrecision
from tfrecords_tools.io import paths
from tfrecords_tools.io.errors import require
from tfrecords_tools.io.settings import check_types
from vrcda_tf.inference.export_folder import Format
from vrcda_tf.runs.settings import Checkpoint, NamesFile


@dataclasses.dataclass(frozen=True)
class ExportSettings:
    """Where `vrcda export` writes, in which format, and with which weights."""

    export_dir: Annotated[str, "A new folder, or one that holds earlier versions."]
    checkpoint: Annotated[Checkpoint, "The best weights of all, those of one phase, or the latest."] = "best"
    format: Annotated[
        Format, "A SavedModel for TF Serving, or one .tflite model that runs without TensorFlow."
    ] = "saved_model"
    encoder_precision: Annotated[
        EncoderPrecision | None, "A LiteRT model's weights are int8 by default. A SavedModel's are float32."
    ] = None
    names: NamesFile = None

    def __post_init__(self) -> None:
        check_types(self)
        object.__setattr__(self, "export_dir", paths.expand(self.export_dir))
        require(
            self.format == "litert" or self.precision == "float32",
            f"A SavedModel's encoder is float32, not {self.precision}. For int8, give --format=litert.",
        )
        require(
            self.precision != "bfloat16", "LiteRT has no bfloat16. Give --encoder_precision=int8 or float32."
        )

    @property
    def precision(self) -> EncoderPrecision:
        """`encoder_precision`, or else the format's default."""
        return self.encoder_precision or ("int8" if self.format == "litert" else "float32")
