"""Recognises a photo in another data folder, without reading the photo or its features.

Each photo has a few 64-bit keys, and two photos that share one are taken to be the same. The keys stand for
its path, for its file's name with each of its captions, and for a long number in that name, such as a COCO
or Flickr id. A name alone is not enough, since many data sets have a `0001.jpg`.
"""

import hashlib
import io
import os
import re
from collections.abc import Iterator, Sequence

import numpy as np

from tfrecords_tools.annotations import CaptionedImage
from tfrecords_tools.io import files, storage
from tfrecords_tools.io.errors import UserError
from tfrecords_tools.records.data_folder import DataFolder
from vrcda_tf.runs import provenance
from vrcda_tf.runs.run import Run

FILE = "training-photos.npy"  # In a run folder.

_LONG_NUMBER = re.compile(r"[1-9]\d{5}")


def of(data: DataFolder, images: Sequence[CaptionedImage]) -> np.ndarray:
    """The keys of some of a folder's images, sorted."""
    return np.unique(np.fromiter((key for image in images for key in _keys(data, image)), np.uint64))


def matches(keys: np.ndarray, data: DataFolder, split: str) -> list[str]:
    """The names of a split's photos that have one of the keys."""
    known = set(keys.tolist())
    return [image.name for image in data.images(split) if not known.isdisjoint(_keys(data, image))]


def of_run(run: Run) -> np.ndarray | None:
    """The keys of the photos that a run, or one that it was fine-tuned from, has trained on, if known."""
    if files.exists(run.file(FILE)):
        return read(run.file(FILE))
    data = provenance.unchanged_local_data(run)
    return of(data, data.images("train")) if data else None


def trained_on(run: Run, data: DataFolder, split: str) -> list[str] | None:
    """The names of a split's photos that are among `of_run`'s, or None if those are not known."""
    keys = of_run(run)
    return None if keys is None else matches(keys, data, split)


def write(path: str, keys: np.ndarray) -> None:
    content = io.BytesIO()
    np.save(content, keys, allow_pickle=False)
    storage.write_bytes(path, content.getvalue())


def read(path: str) -> np.ndarray:
    content = files.read_bytes(path)
    try:
        return np.load(io.BytesIO(content), allow_pickle=False)
    except (ValueError, EOFError):
        raise UserError(f"{path} is damaged. Restore it from a copy, or delete it.") from None


def _keys(data: DataFolder, image: CaptionedImage) -> Iterator[int]:
    stem = os.path.splitext(os.path.basename(image.name))[0].casefold()
    facts = [f"{stem}\0{' '.join(caption.casefold().split())}" for caption in image.captions]
    if data.images_dir:
        facts.append(os.path.normpath(os.path.join(data.images_dir, image.name)))
    if _LONG_NUMBER.search(stem):
        facts.append(stem)
    for fact in facts:
        yield int.from_bytes(hashlib.blake2b(fact.encode(errors="replace"), digest_size=8).digest())
