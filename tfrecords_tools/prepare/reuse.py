"""Decides which shards of an earlier `prepare` can be kept, by comparing their photos with today's."""

from collections.abc import Mapping, Sequence

from tfrecords_tools.annotations import CaptionedImage
from tfrecords_tools.io.errors import require
from tfrecords_tools.io.terminal import log
from tfrecords_tools.prepare.photo_reader import PhotoReader, map_ahead
from tfrecords_tools.records import upgrade
from tfrecords_tools.records.writer import FolderWriter, Shard, ShardMetadata


def current_shards(
    folder: FolderWriter, shards: Mapping[Shard, Sequence[CaptionedImage]], reader: PhotoReader
) -> set[Shard]:
    """The shards that are whole, whose photos are unchanged, and whose skipped photos are still unreadable.

    Raises:
        UserError: If every photo has changed, which means that this is another set of photos.
    """
    receipts = {
        shard: receipt
        for shard, images in shards.items()
        # The same photos fall into other shards once they are packed otherwise, as in new Parquet files.
        if (receipt := folder.receipt(shard)) and set(receipt.names) <= {image.name for image in images}
    }
    changed = _with_changed_photos(folder, shards, receipts, reader)
    current = set()
    for shard, receipt in receipts.items():
        if shard in changed or not folder.is_whole(shard):
            continue
        stored = set(receipt.names)
        problems = [reader.problem(image) for image in shards[shard] if image.name not in stored]
        if all(problems):
            current.add(shard)
            for problem in problems:
                log.info(problem)
    upgrade.warn_of_unchecked_photos([receipts[shard] for shard in current])
    return current


def _with_changed_photos(
    folder: FolderWriter,
    shards: Mapping[Shard, Sequence[CaptionedImage]],
    receipts: Mapping[Shard, ShardMetadata],
    reader: PhotoReader,
) -> set[Shard]:
    """The shards with a photo whose file has other bytes now. A photo that is gone keeps its features."""
    recorded = []
    for shard, receipt in receipts.items():
        by_name = {image.name: image for image in shards[shard]}
        pairs = zip(receipt.names, receipt.photos, strict=False)
        recorded += [(shard, by_name[name], digest) for name, digest in pairs]
    if not recorded:
        return set()
    log.info(f"Checking that the {len(recorded):,} photos encoded so far are unchanged.")
    digests = map_ahead(reader.digest, (image for _, image, _ in recorded), ahead=64)
    found = [(*row, now) for row, now in zip(recorded, digests, strict=True) if now]
    changed = [(shard, image.name) for shard, image, before, now in found if now != before]
    require(
        len(changed) < max(len(found), 2),
        f"{folder.path} was prepared from other photos: all {len(changed):,} have changed. "
        "Use the same ones, or give --out_dir a new folder.",
    )
    for _, name in changed:
        log.info(f"{name} has changed, so its shard is encoded again.")
    return {shard for shard, _ in changed}
