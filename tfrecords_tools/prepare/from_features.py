"""Precomputed features to shards, which fill in the order of the feature files."""

import collections
import contextlib
import itertools
from typing import Any

from tfrecords_tools import features
from tfrecords_tools.annotations import Annotations
from tfrecords_tools.io import paths
from tfrecords_tools.io.errors import UserError, require
from tfrecords_tools.io.terminal import image_bar
from tfrecords_tools.prepare.settings import MISSING_SPLIT_REMEDY, Preparation
from tfrecords_tools.records.writer import FolderWriter, Shard, ShardWriter


def write(
    folder: FolderWriter, plan: dict[str, Any], read: Annotations, settings: Preparation
) -> tuple[list[Shard], dict[str, Any]]:
    """Writes this job's missing shards. Returns all jobs' shards, and facts for the manifest.

    Where an image belongs shows only as the files are read, so every run reads them from the start.
    """
    plan = {**plan, "encoder": None}
    folder.check(plan)
    stream = features.stream(paths.expand(str(settings.features)), read.images)
    if (first := next(stream, None)) is None:
        raise UserError(f"{settings.features} has features for none of the captioned images.")
    folder.begin(plan)
    other = (
        f"{folder.path} was prepared from other features. Use the same ones, or give --out_dir a new folder."
    )

    def close(records: ShardWriter) -> None:
        require(folder.receipt(records.shard) in (None, records.receipt), other)
        records.commit()

    shards: list[Shard] = []
    counts: collections.Counter[str] = collections.Counter()
    filling: dict[str, ShardWriter] = {}
    with contextlib.ExitStack() as cleanup, image_bar(len(read.images)) as bar:
        for image, regions, boxes in itertools.chain([first], stream):
            split = str(image.split)
            if split not in filling:
                shard = split, counts[split] // settings.shard_size
                wanted = settings.owns(len(shards)) and not folder.is_whole(shard)
                filling[split] = cleanup.enter_context(ShardWriter(folder, shard, dry=not wanted))
                shards.append(shard)
            filling[split].add(image, regions[None], boxes[None])
            counts[split] += 1
            if counts[split] % settings.shard_size == 0:
                close(filling.pop(split))
            bar.update()
        for records in filling.values():
            close(records)
    require(not folder.has_others_than(shards), other)
    missing = sorted({str(image.split) for image in read.images} - counts.keys())
    require(
        not missing or settings.allow_missing_splits,
        f"{settings.features} has features for none of the {' or '.join(missing)} images. "
        f"Give --features the files of every split. {MISSING_SPLIT_REMEDY}",
    )
    return shards, {"encoder": None, "views": 1, "images_dir": None}
