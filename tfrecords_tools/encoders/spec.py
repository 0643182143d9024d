"""Which encoder made a set of features: all that is needed to build it again."""

import dataclasses
import hashlib
import os
import typing
from typing import Literal

from tfrecords_tools.io import files, paths, storage
from tfrecords_tools.io.errors import require

NAMES = ("resnet18", "resnet50", "dinov2_small", "siglip_base", "detr")
EncoderPrecision = Literal["float32", "bfloat16", "int8"]
PRECISIONS: tuple[EncoderPrecision, ...] = typing.get_args(EncoderPrecision)
MAX_REGIONS = 1600
SPEC_FILE = "encoder.json"
MODEL_FILE = "encoder.keras"


@dataclasses.dataclass(frozen=True)
class EncoderSpec:
    """Two specs are equal if a model trained on one runs on the other. So precision is no part of a spec."""

    name: str = "resnet50"  # One of NAMES, or "keras-" and the digest of a user's model.
    grid: int | None = None  # The side that the grid of regions is pooled to.
    file: str | None = dataclasses.field(default=None, compare=False)  # Where a user's model lies.

    @classmethod
    def of(cls, encoder: paths.Path, grid: int | None = None) -> "EncoderSpec":
        """The spec for one of NAMES, or for the path of a `.keras` file."""
        encoder = paths.expand(encoder)
        require(grid is None or grid > 0, f"--grid must be 1 or more, not {grid}.")
        if encoder in NAMES:
            return cls(encoder, grid)
        require(
            encoder.endswith(".keras"),
            f"No encoder is named {encoder!r}. Give --encoder one of {', '.join(NAMES)}, or a .keras file.",
        )
        return cls(f"keras-{hashlib.sha256(read_model(encoder)).hexdigest()[:16]}", grid, encoder)

    def save(self, folder: str) -> None:
        """Puts the spec in a folder, with a copy of the user's model if there is one."""
        if self.file:
            storage.write_bytes(os.path.join(folder, MODEL_FILE), read_model(self.file))
        stored = dataclasses.replace(self, file=self.file and MODEL_FILE)
        storage.write_json(os.path.join(folder, SPEC_FILE), dataclasses.asdict(stored))

    @classmethod
    def read(cls, folder: str) -> "EncoderSpec":
        """The spec that `save` put in a folder, wherever the folder has moved since."""
        spec = cls(**storage.read_json(os.path.join(folder, SPEC_FILE)))
        return dataclasses.replace(spec, file=spec.file and os.path.join(folder, MODEL_FILE))


def require_precision(precision: str) -> None:
    require(
        precision in PRECISIONS,
        f"--encoder_precision must be one of {', '.join(PRECISIONS)}, not {precision!r}.",
    )


def read_model(path: str) -> bytes:
    require(files.is_file(path), f"The encoder {path} does not exist.")
    with files.open_bytes(path) as file:
        return file.read()
