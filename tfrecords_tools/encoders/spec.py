"""Which encoder made a set of features: all that is needed to build it again."""

import dataclasses
import os
import re
from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

from tfrecords_tools.io import files, paths, storage
from tfrecords_tools.io.errors import UserError, require


class BuiltIn(NamedTuple):
    image_size: int  # By default.
    stride: int  # The pixels of one side of a grid's cell. Any other image size is a multiple of it.


BUILT_IN = {
    "resnet18": BuiltIn(224, 32),
    "resnet50": BuiltIn(224, 32),
    "dinov2_small": BuiltIn(224, 14),
    "siglip_base": BuiltIn(224, 16),
    "siglip2_base": BuiltIn(224, 16),
    "detr": BuiltIn(480, 32),
}
NAMES = tuple(BUILT_IN)
HUB_SCHEME = "hf://"
MIN_IMAGE_SIZE, MAX_IMAGE_SIZE = 28, 1344
EncoderPrecision = Literal["float32", "bfloat16", "int8"]
Tuned = Mapping[str, Any] | None  # Fine-tuned arrays, by their keys in `blocks.of`.
MAX_REGIONS = 1600
SPEC_FILE = "encoder.json"
MODEL_FILE = "encoder.keras"
_IMAGE_SIZE = re.compile(r":([0-9]{1,9})px$")


@dataclasses.dataclass(frozen=True)
class EncoderSpec:
    """Two specs are equal if a model trained on one runs on the other. So precision is no part of a spec."""

    # One of NAMES, "hf://OWNER/NAME@COMMIT", or "keras-" and the digest of a user's model. An image size
    # other than the network's own follows it, as in "siglip_base:384px", so the name says all that is run.
    name: str = "resnet50"
    grid: int | None = None  # The side that the grid of regions is pooled to.
    file: str | None = dataclasses.field(default=None, compare=False)  # Where a user's model lies.

    @classmethod
    def of(cls, encoder: paths.Path, grid: int | None = None, image_size: int | None = None) -> "EncoderSpec":
        """The spec that a user means.

        Args:
            encoder: One of `NAMES`, "hf://OWNER/NAME" with an optional "@REVISION", the path of a `.keras`
                file, or the `name` of another spec. A model on Hugging Face is pinned to its present commit.
            grid: The side to pool the grid of regions to.
            image_size: The side that photos are resized to. By default, the network's own.
        """
        require(grid is None or grid > 0, f"--grid must be 1 or more, not {grid}.")
        given = cls(paths.expand(encoder))
        network, file = given.network, None
        image_size = given.image_size if image_size is None else image_size
        require(
            image_size is None or MIN_IMAGE_SIZE <= image_size <= MAX_IMAGE_SIZE,
            f"--image_size must be from {MIN_IMAGE_SIZE} to {MAX_IMAGE_SIZE:,}, not {image_size}.",
        )
        if network in BUILT_IN:
            default, stride = BUILT_IN[network]
            require(
                (image_size or 0) % stride == 0, f"--image_size must be a multiple of {stride} for {network}."
            )
            image_size = None if image_size == default else image_size
        elif network.startswith(HUB_SCHEME):
            network = _pinned(network)
        else:
            require(
                network.endswith(".keras"),
                f"No encoder is named {network!r}. Give --encoder one of {', '.join(NAMES)}, "
                f"{HUB_SCHEME}OWNER/NAME, or a .keras file.",
            )
            network, file = f"keras-{storage.short_digest(read_model(network))}", network
        return cls(f"{network}:{image_size}px" if image_size else network, grid, file)

    @property
    def network(self) -> str:
        """The name without the image size."""
        return _IMAGE_SIZE.sub("", self.name)

    @property
    def image_size(self) -> int | None:
        """The side that photos are resized to, or None for the network's own."""
        found = _IMAGE_SIZE.search(self.name)
        return int(found[1]) if found else None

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


def read_model(path: str) -> bytes:
    require(files.is_file(path), f"The encoder {path} does not exist.")
    with files.open_bytes(path) as file:
        return file.read()


def _pinned(handle: str) -> str:
    from tfrecords_tools.encoders import hub  # Here, since Hugging Face's client is slow to import.

    found = re.fullmatch(rf"{HUB_SCHEME}(\w[\w.-]*/\w[\w.-]*)(?:@(\w[\w./-]*))?/?", handle, re.ASCII)
    if not found:
        raise UserError(f"Write a model on Hugging Face as {HUB_SCHEME}OWNER/NAME, not {handle}.")
    return f"{HUB_SCHEME}{found[1]}@{hub.commit(found[1], found[2] or 'main')}"
