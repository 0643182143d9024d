"""Photos to shards. What a shard holds follows from the annotations alone, so any job can write any shard."""

import collections
import concurrent.futures
import hashlib
import itertools
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple, TypeVar

import numpy as np
import tensorflow as tf

from tfrecords_tools import encoders
from tfrecords_tools.annotations import Annotations, CaptionedImage
from tfrecords_tools.encoders.views import Augmenter
from tfrecords_tools.io import photos
from tfrecords_tools.io.errors import UserError, require
from tfrecords_tools.prepare import progress
from tfrecords_tools.prepare.settings import Preparation
from tfrecords_tools.records.data_folder import SPLITS
from tfrecords_tools.records.writer import FolderWriter, Shard, ShardWriter

_MAX_THREADS = 8  # Each may hold a photo at its full size.
_UNREADABLE = (UserError, OSError, tf.errors.PermissionDeniedError, tf.errors.InvalidArgumentError)

Result = TypeVar("Result")
Fetch = Callable[[CaptionedImage], bytes]


class _Photo(NamedTuple):
    image: CaptionedImage
    digest: str  # Of the file.
    views: np.ndarray  # RGB [views, height, width, 3]


def write(
    folder: FolderWriter, plan: dict[str, Any], read: Annotations, settings: Preparation
) -> tuple[list[Shard], dict[str, Any]]:
    """Writes this job's missing shards. Returns all jobs' shards, and facts for the manifest."""

    def fetch(image: CaptionedImage) -> bytes:
        return read.photo(image, settings.images)

    where = read.folder(settings.images).folder
    spec = encoders.EncoderSpec.of(settings.encoder, settings.grid)
    plan = {**plan, "encoder": spec.name, "grid": spec.grid, "views": settings.views}
    plan["mirror"] = settings.mirror or settings.views == 1
    folder.check(plan)
    _require_a_photo(read.images, fetch)
    encoder = encoders.load(spec)
    folder.begin(plan)  # Only now, so that a mistake above leaves the folder free.
    spec.save(folder.path)

    shards = _deal(read.images, settings.shard_size)
    own = {shard: images for n, (shard, images) in enumerate(shards.items()) if settings.owns(n)}
    left = {shard: images for shard, images in own.items() if not _is_done(folder, shard, images, fetch)}
    if len(left) < len(own):
        progress.say(f"{len(own) - len(left)} of {len(own)} shards are already whole.")
    if left:
        total, to_do = (sum(map(len, part.values())) for part in (own, left))
        with progress.bar(total, total - to_do) as bar:
            _encode(folder, left, encoder, fetch, settings, bar.update)
    facts = {"encoder": spec.name, "preprocessing": encoder.preprocessing, "views": settings.views}
    return list(shards), {**facts, "images_dir": where if "://" in where else os.path.abspath(where)}


def _deal(images: Sequence[CaptionedImage], size: int) -> dict[Shard, list[CaptionedImage]]:
    """Deals images into shards by a hash of their names, so that no order in the annotations survives."""
    shuffled = sorted(images, key=lambda image: hashlib.sha256(image.name.encode()).digest())
    shards = {}
    for split in SPLITS:
        members = [image for image in shuffled if image.split == split]
        for number, start in enumerate(range(0, len(members), size)):
            shards[split, number] = members[start : start + size]
    return shards


def _encode(
    folder: FolderWriter,
    shards: dict[Shard, list[CaptionedImage]],
    encoder: encoders.Encoder,
    fetch: Fetch,
    settings: Preparation,
    advance: Callable[[int], object],
) -> None:
    """Threads read and decode the next photos while the encoder works. No batch spans two shards."""
    batch_size = settings.batch_size or (64 if tf.config.list_logical_devices("GPU") else 8)
    augment = Augmenter(encoder.size, settings.views - 1, settings.mirror) if settings.views > 1 else None

    def load(image: CaptionedImage) -> _Photo | str:
        try:
            content = fetch(image)
            admitted = photos.admit(content)
            with tf.device("CPU"):
                views = encoder.decode([admitted]).numpy()
                if augment and image.split == "train":
                    views = np.concatenate([views, augment(admitted, image.name)])
        except _UNREADABLE as error:
            return _skipped(image, error)
        return _Photo(image, _digest(content), views)

    def readable(results: Iterable[_Photo | str]) -> Iterator[_Photo]:
        for result in results:
            if isinstance(result, str):
                progress.say(result)
                advance(1)
            else:
                yield result

    ahead = 2 * max(_MAX_THREADS, batch_size // settings.views)
    loaded = _map_ahead(load, itertools.chain(*shards.values()), ahead)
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
                    records.add(photo.image, own_regions, own_boxes, photo.digest)
                advance(len(batch))
            records.commit()


def _map_ahead(
    function: Callable[[CaptionedImage], Result], images: Iterable[CaptionedImage], ahead: int
) -> Iterator[Result]:
    """`map` on threads, with at most `ahead` results waiting."""
    with concurrent.futures.ThreadPoolExecutor(min(_MAX_THREADS, os.cpu_count() or 1)) as pool:
        futures = (pool.submit(function, image) for image in images)
        started = collections.deque(itertools.islice(futures, ahead))
        while started:
            yield started.popleft().result()
            started.extend(itertools.islice(futures, 1))


def _is_done(folder: FolderWriter, shard: Shard, images: list[CaptionedImage], fetch: Fetch) -> bool:
    """Whether a shard is whole, and the photos that it left out are still unreadable."""
    if not (receipt := folder.receipt(shard)):
        return False
    by_name = {image.name: image for image in images}
    if receipt.first_photo and not _problem(first := by_name[receipt.names[0]], fetch):
        require(
            _digest(fetch(first)) == receipt.first_photo,
            f"{folder.path} was prepared from other photos: {first.name} has changed. "
            "Use the same ones, or give --out_dir a new folder.",
        )
    problems = [_problem(by_name[name], fetch) for name in sorted(by_name.keys() - receipt.names)]
    if not (all(problems) and folder.is_whole(shard)):
        return False
    for problem in problems:
        progress.say(problem)
    return True


def _require_a_photo(images: Sequence[CaptionedImage], fetch: Fetch) -> None:
    if all(_problem(image, fetch) for image in images):
        raise UserError(
            f"None of the {len(images):,} photos can be read. {_problem(images[0], fetch)}\n"
            "Give --images the folder of the photos, or --features their precomputed features."
        )


def _problem(image: CaptionedImage, fetch: Fetch) -> str:
    """Why a photo is skipped, or nothing."""
    try:
        photos.admit(fetch(image))
    except _UNREADABLE as error:
        return _skipped(image, error)
    return ""


def _skipped(image: CaptionedImage, error: Exception) -> str:
    return f"Skipped {image.name}: {getattr(error, 'message', error)}".partition("\n")[0]


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]
