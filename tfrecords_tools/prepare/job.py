"""One run of `prepare`."""

import json
import os
from collections.abc import Sequence

from tfrecords_tools import annotations
from tfrecords_tools.annotations import CaptionedImage
from tfrecords_tools.io import paths, storage
from tfrecords_tools.io.digests import short_digest
from tfrecords_tools.io.errors import UserError, require
from tfrecords_tools.io.terminal import log
from tfrecords_tools.prepare.settings import Preparation
from tfrecords_tools.records.data_folder import FORMAT_VERSION, PLAN, DataFolder


def prepare(source: annotations.Source, settings: Preparation) -> DataFolder | None:
    """Writes a data folder, resumes it, or brings it up to date with its photos.

    Args:
        source: Where the captions are, and how to read them.
        settings: Where the photos or features are, the encoder, and the folder to write.

    Returns:
        The data folder, or None if other jobs still have shards to write.
    """
    read = _annotations(source, settings)
    for note in read.notes:
        log.info(note)
    require(read.images, "The annotations hold no image for training, validation or testing.")

    # Imported only now, so that a mistake in the settings or the captions does not wait for TensorFlow.
    from tfrecords_tools.prepare import from_features, from_photos
    from tfrecords_tools.records import writer

    plan = {"annotations": _digest(read.images), "shard_size": settings.shard_size}
    folder = writer.FolderWriter(paths.expand(settings.out_dir))
    shards, facts = (from_features if settings.features else from_photos).write(folder, plan, read, settings)
    if missing := sum(not folder.is_whole(shard) for shard in shards):
        log.info(
            f"Job {settings.job or 0} is done. {missing} of {len(shards)} shards are left to the other jobs, "
            f"and the last of them finishes {folder.path}."
        )
        return None
    folder.finish(shards, read.images, facts, settings.shard_size)
    return DataFolder.open(folder.path)


def _annotations(source: annotations.Source, settings: Preparation) -> annotations.Annotations:
    """A folder keeps the splits that it was begun with, even if they part the copies of a photo."""
    read = annotations.read(source, settings.images)
    try:
        plan = storage.read_manifest(os.path.join(paths.expand(settings.out_dir), PLAN), FORMAT_VERSION)
    except (UserError, OSError):  # It is new, or the writer says what is wrong with it.
        return read
    if plan.get("annotations") == _digest(read.images):
        return read
    return annotations.read(source, settings.images, keep_copies_together=False)


def _digest(images: Sequence[CaptionedImage]) -> str:
    rows = sorted(json.dumps([image.name, image.id, image.split, image.captions]) for image in images)
    return short_digest("".join(rows).encode())
