"""Recognises a run's training photos in another data folder.

Two photos that share a 64-bit key are the same. One key is the digest of the photo's bytes. Imported features
have none, so the others stand for the file's name together with each of its captions.
"""

import hashlib
import io
import os
from collections.abc import Iterator

import numpy as np

from tfrecords_tools.annotations import CaptionedImage
from tfrecords_tools.io import files, storage
from tfrecords_tools.io.errors import UserError, require
from tfrecords_tools.io.matching import Matcher
from tfrecords_tools.io.names import some
from tfrecords_tools.records.data_folder import DataFolder
from vrcda_tf.runs.run import Run

FILE = "training-photos.npy"  # In a run folder.


def of_image(image: CaptionedImage, digest: str | None) -> Iterator[int]:
    if digest:
        yield int(digest, 16)
    stem = os.path.splitext(os.path.basename(image.name))[0].casefold()
    for caption in image.captions:
        text = f"{stem}\0{' '.join(caption.casefold().split())}"
        yield int.from_bytes(hashlib.blake2b(text.encode(errors="replace"), digest_size=8).digest())


def of_split(data: DataFolder, split: str) -> np.ndarray:
    """The keys of a split's photos, sorted."""
    digests = data.photo_digests(split)
    keys = (key for image in data.images(split) for key in of_image(image, digests.get(image.name)))
    return np.unique(np.fromiter(keys, np.uint64))


def matches(keys: np.ndarray, data: DataFolder, split: str) -> list[str]:
    """The names of a split's photos that have one of the keys."""
    known, digests = set(keys.tolist()), data.photo_digests(split)
    return [i.name for i in data.images(split) if not known.isdisjoint(of_image(i, digests.get(i.name)))]


def require_same_photos(one: DataFolder, other: DataFolder, split: str) -> None:
    """Refuses to take one folder's references for another's photos, where only the names agree."""
    if one.fingerprint == other.fingerprint:
        return
    own, digests = [image for part in one.splits for image in one.images(part)], other.photo_digests(split)
    own_digests = {name: digest for part in one.splits for name, digest in one.photo_digests(part).items()}
    images = other.images(split)
    different = [
        image.name
        for image, namesake in zip(images, Matcher(own).match([i.name for i in images]).images, strict=True)
        if namesake
        and {digests.get(image.name, image), *image.captions}.isdisjoint(
            {own_digests.get(namesake.name), *namesake.captions}
        )
    ]
    require(
        not different,
        f"{one.path} and {other.path} have different photos under the same names: {some(different)}. "
        "Give --data_dir one folder for all runs.",
    )


def of_run(run: Run) -> np.ndarray | None:
    """The keys of the photos that a run, or one that it was fine-tuned from, has trained on, if known."""
    if files.exists(run.file(FILE)):
        return read(run.file(FILE))
    data = run.unchanged_local_data()
    return of_split(data, "train") if data else None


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
