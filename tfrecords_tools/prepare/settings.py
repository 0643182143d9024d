"""The settings of `prepare`."""

import dataclasses
from typing import Annotated

from tfrecords_tools.encoders import NAMES, EncoderPrecision, EncoderSpec
from tfrecords_tools.io.errors import require
from tfrecords_tools.io.settings import Size, between, check_types

DEFAULT_ENCODER = EncoderSpec("siglip_base", grid=7)
_FOR_PHOTOS = ("images", "encoder", "grid", "image_size", "views", "encoder_precision", "store_pixels")
MISSING_SPLIT_REMEDY = "To go on without such a split, give --allow_missing_splits."


@dataclasses.dataclass(frozen=True)
class Preparation:
    """The settings of `prepare`. Each field is the flag of the same name, and its annotation is the help."""

    out_dir: Annotated[str, "The data folder to write, or to resume."]
    images: Annotated[str | None, "The folder of photos, unless they lie beside the captions."] = None
    encoder: Annotated[
        str | None,
        f"One of {', '.join(NAMES)}, hf://OWNER/NAME, or a .keras file. By default the shipped model's, "
        f"{DEFAULT_ENCODER.name} at --grid={DEFAULT_ENCODER.grid}, or that of a folder that is resumed.",
    ] = None
    grid: Annotated[int | None, "Pool the encoder's grid to this many regions a side."] = None
    views: Annotated[
        int, between(1, 32), "Views stored of each training photo: the plain one, and augmented ones."
    ] = 1
    mirror: Annotated[bool | None, "Mirror half of the augmented views. A new folder does not."] = None
    features: Annotated[
        str | None, "Precomputed features in place of photos: TSV, HDF5, or a folder of .npz or .npy."
    ] = None
    shard_size: Annotated[Size, "Images in a shard."] = 256
    batch_size: Annotated[Size | None, "Pictures encoded at once: 8 on a CPU and 64 on a GPU."] = None
    jobs: Annotated[Size, "How many jobs share the shards."] = 1
    job: Annotated[int | None, "Which of the --jobs this is, counted from 0."] = None
    encoder_precision: Annotated[
        EncoderPrecision,
        "The encoder's arithmetic. int8 is faster on a CPU, and less exact.",
    ] = "float32"
    allow_missing_splits: Annotated[bool, "Go on even if a whole split has no photos or features."] = False
    image_size: Annotated[int | None, "The side that photos are resized to, if not the encoder's own."] = None
    store_pixels: Annotated[bool, "Also store each resized photo, for `vrcda train --tune_encoder`."] = False

    def __post_init__(self) -> None:
        check_types(self)
        require(self.out_dir, "Give --out_dir a new or empty folder.")
        require(
            self.job in range(self.jobs) or (self.job, self.jobs) == (None, 1),
            f"With --jobs={self.jobs}, give each job its own --job from 0 to {self.jobs - 1}.",
        )
        if self.features is not None:
            require(self.features, "Give --features a file, a folder or a pattern.")
            for name in _FOR_PHOTOS:
                require(
                    getattr(self, name) == getattr(Preparation, name),
                    f"--{name} is for photos, and --features takes their place. Leave out one of the two.",
                )

    def owns(self, position: int) -> bool:
        """Whether this job writes the shard at a position among all the shards."""
        return position % self.jobs == (self.job or 0)
