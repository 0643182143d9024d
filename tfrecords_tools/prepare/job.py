"""One run of `prepare`."""

import dataclasses
import json
from collections.abc import Sequence

from tfrecords_tools import annotations
from tfrecords_tools.annotations import CaptionedImage, splits
from tfrecords_tools.io import paths
from tfrecords_tools.io.errors import require
from tfrecords_tools.io.storage import short_digest
from tfrecords_tools.io.terminal import log
from tfrecords_tools.prepare.settings import Preparation
from tfrecords_tools.records.data_folder import DataFolder, read_plan


def prepare(source: annotations.Source, settings: Preparation) -> DataFolder | None:
    """Writes a data folder, resumes it, or brings it up to date with its photos.

    Args:
        source: Where the captions are, and how to read them.
        settings: Where the photos or features are, the encoder, and the folder to write.

    Returns:
        The data folder, or None if other jobs still have shards to write.
    """
    path = paths.expand(settings.out_dir)
    begun = read_plan(path)
    rules = {key: begun.get(key, default) for key, default in dataclasses.asdict(splits.DrawRules()).items()}
    read = annotations.read(source, settings.images, splits.DrawRules(**rules))
    require(read.images, "The annotations hold no image for training, validation or testing.")
    if warning := splits.validation_warning(read.images):
        log.info(warning)

    # Imported only now, so that a mistake in the settings or the captions does not wait for TensorFlow.
    from tfrecords_tools.prepare import from_features, from_photos
    from tfrecords_tools.records import writer

    plan = {"annotations": _digest(read.images), "shard_size": settings.shard_size, **rules}
    folder = writer.FolderWriter(path)
    shards, facts = (from_features if settings.features else from_photos).write(folder, plan, read, settings)
    if missing := sum(not folder.is_whole(shard) for shard in shards):
        log.info(
            f"Job {settings.job or 0} is done. {missing} of {len(shards)} shards are left to the other jobs, "
            f"and the last of them finishes {folder.path}."
        )
        return None
    folder.finish(shards, read.images, facts, settings.shard_size)
    return DataFolder.open(folder.path)


def _digest(images: Sequence[CaptionedImage]) -> str:
    rows = sorted(json.dumps([image.name, image.id, image.split, image.captions]) for image in images)
    return short_digest("".join(rows).encode())
