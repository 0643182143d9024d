"""From captions with photos or features to a data folder."""

import concurrent.futures
import dataclasses
import hashlib
import itertools
import json
import os
import sys
from collections.abc import Sequence
from typing import Annotated

import tqdm

from tfrecords_tools import annotations, encoders, photos, writer
from tfrecords_tools.annotations import CaptionedImage
from tfrecords_tools.dataset import DataFolder
from tfrecords_tools.errors import UserError


@dataclasses.dataclass(frozen=True)
class Preparation:
    """The settings of `prepare`."""

    out_dir: Annotated[str, "The data folder to write, or to resume."]
    images: Annotated[str | None, "The folder of photos."] = None
    encoder: Annotated[str, f"One of {', '.join(encoders.NAMES)}, or a .keras file."] = "resnet50"
    grid: Annotated[int | None, "Pool the encoder's grid to this many regions a side."] = None
    shard_size: Annotated[int, "Images in a shard."] = 256
    batch_size: Annotated[int, "Photos encoded at once."] = 8


def prepare(source: annotations.Source, settings: Preparation) -> DataFolder | None:
    """Writes a data folder, or resumes it."""
    read = annotations.read(source)
    spec = encoders.EncoderSpec.of(settings.encoder, settings.grid)
    encoder = encoders.load(spec)
    folder = settings.out_dir
    shards = _deal(read.images, settings.shard_size)
    writer.begin(folder, {"annotations": _digest(read.images), "encoder": spec.name, "grid": spec.grid})
    spec.save(folder)

    def admit(image: CaptionedImage) -> bytes | None:
        try:
            return photos.admit(read.photo(image, settings.images))
        except UserError as error:
            tqdm.tqdm.write(f"Skipped {image.name}: {error}", sys.stderr)
            return None

    with concurrent.futures.ThreadPoolExecutor(1) as pool:
        for shard, images in tqdm.tqdm(shards.items()):
            if writer.is_whole(folder, shard):
                continue
            records = writer.ShardWriter(folder, shard)
            good = ((i, d) for i, d in zip(images, pool.map(admit, images), strict=True) if d)
            while batch := list(itertools.islice(good, settings.batch_size)):
                regions, boxes = encoder([data for _, data in batch])
                for (image, _), *arrays in zip(batch, regions.numpy(), boxes.numpy(), strict=True):
                    records.add(image, *(array[None] for array in arrays))
            records.close()
    facts = {
        "encoder": spec.name,
        "preprocessing": encoder.preprocessing,
        "views": 1,
        "images_dir": settings.images and os.path.abspath(settings.images),
    }
    writer.finish(folder, list(shards), read.images, facts)
    return DataFolder.open(folder)


def _deal(images: Sequence[CaptionedImage], size: int) -> dict[writer.Shard, list[CaptionedImage]]:
    """Deals images into shards by a hash of their names, so that no order in the annotations survives."""
    shuffled = sorted(images, key=lambda image: hashlib.sha256(image.name.encode()).digest())
    shards = {}
    for split in ("train", "val", "test"):
        members = [image for image in shuffled if image.split == split]
        for number, start in enumerate(range(0, len(members), size)):
            shards[split, number] = members[start : start + size]
    return shards


def _digest(images: Sequence[CaptionedImage]) -> str:
    rows = sorted(json.dumps([image.name, image.id, image.split, image.captions]) for image in images)
    return hashlib.sha256("".join(rows).encode()).hexdigest()[:16]
