"""Photos to shards. What a shard holds follows from the annotations alone, so any job can write any shard."""

import dataclasses
import hashlib
import itertools
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from tfrecords_tools import devices, encoders
from tfrecords_tools.annotations import Annotations, CaptionedImage
from tfrecords_tools.encoders.converted import LiteRTEncoder
from tfrecords_tools.encoders.encoder import Encoder
from tfrecords_tools.encoders.spec import SPEC_FILE
from tfrecords_tools.encoders.views import Augmenter
from tfrecords_tools.io import files, paths, process
from tfrecords_tools.io.errors import UserError, require
from tfrecords_tools.io.storage import short_digest
from tfrecords_tools.io.terminal import image_bar, log
from tfrecords_tools.prepare import photo_reader, reuse
from tfrecords_tools.prepare.photo_reader import PhotoReader
from tfrecords_tools.prepare.settings import DEFAULT_ENCODER, MISSING_SPLIT_REMEDY, Preparation
from tfrecords_tools.records import schema
from tfrecords_tools.records.data_folder import SPLITS, read_plan
from tfrecords_tools.records.writer import FolderWriter, Shard, ShardWriter

_MANY_PHOTOS = 5_000  # From here on, int8 is worth suggesting.


class _Photo(NamedTuple):
    image: CaptionedImage
    digest: str  # Of the file.
    views: np.ndarray  # RGB [views, height, width, 3]
    png: bytes | None  # The first view, if it is to be stored.


def write(
    folder: FolderWriter, plan: dict[str, Any], annotations: Annotations, settings: Preparation
) -> tuple[list[Shard], dict[str, Any]]:
    """Writes this job's missing and outdated shards. Returns all jobs' shards, and facts for the manifest."""
    reader = PhotoReader(annotations, settings.images)
    images_dir = paths.absolute(annotations.folder(settings.images).folder)
    spec = _encoder(settings, folder)
    begun = read_plan(folder.path)
    wants_mirror = begun.get("mirror", False) if settings.mirror is None else settings.mirror
    mirror = settings.views > 1 and wants_mirror
    settings = dataclasses.replace(settings, encoder=spec.file or spec.network, mirror=mirror)
    facts = {"encoder": spec.name, "encoder_precision": settings.encoder_precision, "views": settings.views}
    plan = {**plan, **facts, "grid": spec.grid, "mirror": mirror, "store_pixels": settings.store_pixels}
    folder.check(plan)
    _require_photos(reader, settings.allow_missing_splits)
    on_gpu = _set_up_devices(spec, settings)
    encoder = encoders.load(spec, settings.encoder_precision)
    folder.begin(plan)  # Only now, so that a mistake above leaves the folder free.
    spec.save(folder.path)

    position = (lambda _: ()) if begun.get("shards_by_name") else annotations.position
    shards = _assign_shards(annotations.images, settings.shard_size, position)
    own = {shard: images for n, (shard, images) in enumerate(shards.items()) if settings.owns(n)}
    current = reuse.current_shards(folder, own, reader)
    if current:
        log.info(f"{len(current)} of {len(own)} shards are already whole.")
    if left := {shard: images for shard, images in own.items() if shard not in current}:
        total, to_do = (sum(map(len, part.values())) for part in (own, left))
        if to_do >= _MANY_PHOTOS and not (begun or on_gpu):
            _suggest_int8(settings)
        with image_bar(total, initial=total - to_do) as bar:
            batch_size = settings.batch_size or (64 if on_gpu else 8)
            _encode(folder, left, encoder, reader, settings, batch_size, bar.update)
    stored = {"pixel_size": encoder.size} if settings.store_pixels else {}
    return list(shards), {**facts, **stored, "preprocessing": encoder.preprocessing, "images_dir": images_dir}


def _encoder(settings: Preparation, folder: FolderWriter) -> encoders.EncoderSpec:
    """The encoder that is named, or else the folder's own, or else the default."""
    if settings.encoder is not None:
        return encoders.EncoderSpec.of(settings.encoder, settings.grid, settings.image_size)
    is_begun = files.exists(os.path.join(folder.path, SPEC_FILE))
    usual = encoders.EncoderSpec.read(folder.path) if is_begun else DEFAULT_ENCODER
    grid = usual.grid if settings.grid is None else settings.grid
    size = usual.image_size if settings.image_size is None else settings.image_size
    return encoders.EncoderSpec.of(usual.file or usual.network, grid, size)


def _set_up_devices(spec: encoders.EncoderSpec, settings: Preparation) -> bool:
    """Says where the encoder will run. Returns whether that is a GPU."""
    devices.enable_memory_growth()
    in_litert = encoders.runs_in_litert(spec, settings.encoder_precision)
    where = devices.describe(max_gpus=0 if in_litert else 1)
    log.info(f"Encoding with {settings.encoder} in {settings.encoder_precision} on {where}.")
    has_gpu = bool(tf.config.get_visible_devices("GPU"))
    if in_litert and has_gpu:
        log.info("int8 runs on the CPU only. Leave out --encoder_precision to use the GPU.")
    if warning := devices.unused_gpu_warning():
        log.info(warning)
    return has_gpu and not in_litert


def _suggest_int8(settings: Preparation) -> None:
    if settings.encoder_precision == "float32" and process.cpu_has_int8():
        log.info(
            "This CPU has instructions for int8, so --encoder_precision=int8 with a new --out_dir should be "
            "faster. docs/prepare.md says how far it moves the features."
        )


def _require_photos(reader: PhotoReader, allow_missing_splits: bool) -> None:
    """Refuses a job in which no photo, or no photo of some split, can be read."""
    images = reader.annotations.images
    ordered = sorted(images, key=reader.annotations.position)
    splits = {split: members for split in SPLITS if (members := [i for i in ordered if i.split == split])}
    missing = [split for split, members in splits.items() if all(map(reader.problem, members))]
    if len(missing) == len(splits):
        raise UserError(
            f"None of the {len(images):,} photos can be read. {reader.problem(images[0])}\n"
            "Give --images the folder of the photos, or --features their precomputed features."
        )
    if missing and not allow_missing_splits:
        counts = " or ".join(f"{len(splits[split]):,} {split}" for split in missing)
        raise UserError(
            f"None of the {counts} photos can be read. {reader.problem(splits[missing[0]][0])}\n"
            f"Give --images a folder that holds the photos of every split. {MISSING_SPLIT_REMEDY}"
        )


def _assign_shards(
    images: Sequence[CaptionedImage], size: int, position: Callable[[CaptionedImage], tuple[int, ...]]
) -> dict[Shard, list[CaptionedImage]]:
    """Puts images into shards by a hash of their names, so that no order in the annotations survives.

    Photos that are only cheap to read together, as in a Parquet row group, stay together by their `position`.
    """
    shuffled = sorted(
        images, key=lambda image: (position(image), hashlib.sha256(image.name.encode()).digest())
    )
    shards = {}
    for split in SPLITS:
        members = [image for image in shuffled if image.split == split]
        for number, start in enumerate(range(0, len(members), size)):
            shards[split, number] = members[start : start + size]
    return shards


def _encode(
    folder: FolderWriter,
    shards: dict[Shard, list[CaptionedImage]],
    encoder: Encoder | LiteRTEncoder,
    reader: PhotoReader,
    settings: Preparation,
    batch_size: int,
    advance: Callable[[int], object],
) -> None:
    """Threads read and decode the next photos while the encoder works. No batch spans two shards."""
    extra_views = settings.views - 1
    augment = Augmenter(encoder.size, extra_views, bool(settings.mirror)) if extra_views else None

    def load(image: CaptionedImage) -> _Photo | str:
        try:
            content = reader.read(image)
            views = encoder.read(content)[None]
            if augment and image.split == "train":
                with tf.device("CPU"):
                    views = np.concatenate([views, augment(content, image.name)])
        except photo_reader.UNREADABLE as error:
            return photo_reader.skip_message(image, error)
        png = schema.encode_pixels(views[0]) if settings.store_pixels else None
        return _Photo(image, short_digest(content), views, png)

    def readable(results: Iterable[_Photo | str]) -> Iterator[_Photo]:
        for result in results:
            if isinstance(result, str):
                log.info(result)
                advance(1)
            else:
                yield result

    ahead = 2 * max(process.decoding_threads(), batch_size // settings.views)
    loaded = photo_reader.map_ahead(load, itertools.chain(*shards.values()), ahead)
    for shard, images in shards.items():
        waiting = readable(itertools.islice(loaded, len(images)))
        count = max(1, batch_size // settings.views) if shard[0] == "train" else batch_size
        with ShardWriter(folder, shard) as records:
            while batch := list(itertools.islice(waiting, count)):
                outputs = encoder.encode(np.concatenate([photo.views for photo in batch]))
                regions, boxes = (np.split(output.numpy(), len(batch)) for output in outputs)
                for photo, own_regions, own_boxes in zip(batch, regions, boxes, strict=True):
                    require(
                        not np.isnan(own_regions).any(),
                        f"{settings.encoder} returns NaN for {photo.image.name}. Check its weights.",
                    )
                    records.add(photo.image, own_regions, own_boxes, photo.digest, photo.png)
                advance(len(batch))
            records.commit()
