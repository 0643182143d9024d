"""Reads the files of a `Source`, and makes one set of images of them."""

import dataclasses
import functools
import itertools
import os
import posixpath
import re
from collections.abc import Callable

from tfrecords_tools.annotations import delimited, documents, flickr, sidecars, splits
from tfrecords_tools.annotations.listing import CaptionedImage, Listing
from tfrecords_tools.annotations.photo_folder import PhotoFolder
from tfrecords_tools.annotations.source import Source
from tfrecords_tools.io import files
from tfrecords_tools.io.errors import require

MAX_CAPTION = 20_000
_TFDS = "tfds:"
_METADATA = re.compile(r"(.*/)?metadata\.(csv|jsonl)", re.IGNORECASE)
_CAPTION_FILE = re.compile(
    r"(annotations/)?[^/]*(\.(jsonl?|[ct]sv|token)|(token|captions)\.txt)", re.IGNORECASE
)


class Annotations:
    """Captioned images, each in one split, with what was noticed in reading them."""

    def __init__(
        self,
        format: str,
        images: list[CaptionedImage],
        notes: list[str],
        home: str,
        embedded: dict[str, Callable[[str], bytes]],
    ) -> None:
        self.format = format
        self.images = [image for image in images if image.split]
        self.left_out = [image for image in images if not image.split]
        self.notes = notes
        self._home = home
        self._embedded = embedded
        self._folder = functools.cache(PhotoFolder)

    @property
    def has_photos(self) -> bool:
        """Whether the photos come with the captions, so that --images is not needed."""
        names = (image.name for image in self.images[:100])
        return bool(self._embedded) or any(files.is_file(os.path.join(self._home, name)) for name in names)

    def folder(self, images_dir: str | None) -> PhotoFolder:
        """`images_dir`, or else the folder of the captions."""
        return self._folder(os.path.expanduser(images_dir or self._home))

    def locate(self, image: CaptionedImage, images_dir: str | None) -> str | None:
        """The photo's path, or None if the data set's own records hold it."""
        return None if image.name in self._embedded else self.folder(images_dir).locate(image.name)

    def photo(self, image: CaptionedImage, images_dir: str | None) -> bytes:
        path = self.locate(image, images_dir)
        return files.read_bytes(path) if path else self._embedded[image.name](image.name)


def read(source: Source, images_dir: str | None = None) -> Annotations:
    given = _given(source)
    home = _common([path if files.is_folder(path) else os.path.dirname(path) or "." for _, path in given])
    parts = [(split, file) for split, path in given for file in _files(path)]
    named = splits.of_paths([path.removeprefix(home) for _, path in parts])
    listings = []
    for (fixed, path), by_name in zip(parts, named, strict=True):
        listing = listing_of(path, source)
        _check(listing, path)
        listings.append(_placed(listing, path, home, fixed, by_name))
    notes = list(dict.fromkeys(note for listing in listings for note in listing.notes))
    images = splits.merge((image for listing in listings for image in listing.images), notes)
    embedded = {i.name: listing.embedded for listing in listings if listing.embedded for i in listing.images}
    format = " and ".join(dict.fromkeys(listing.format for listing in listings))
    return Annotations(format, splits.settle(images, source, notes), notes, home or ".", embedded)


def list_images(source: Source) -> list[CaptionedImage]:
    found = read(source)
    return [*found.images, *found.left_out]


def _check(listing: Listing, path: str) -> None:
    lengths = ((len(caption.strip()), image.name) for image in listing.images for caption in image.captions)
    longest, name = max(lengths, default=(0, ""))
    require(longest, f"{path} holds no captions.")
    require(
        longest <= MAX_CAPTION,
        f"{path}: a caption of {name[:200]} passes the limit of {MAX_CAPTION:,} characters. Shorten it.",
    )


def _given(source: Source) -> list[tuple[str | None, str]]:
    """Each path of --annotations once, with the split that it is fixed to."""
    whole = ",".join(source.annotations)  # The flag splits at commas, which a path may hold.
    given = []
    for entry in [whole] if files.exists(whole) else source.annotations:
        prefix, equals, rest = entry.partition("=")
        split = splits.spelled(prefix) if equals and not files.exists(entry) else None
        path = os.path.expanduser(rest if split else entry)
        paths = [path] if path.startswith(_TFDS) or files.exists(path) else files.glob(path)
        hint = f" For tensorflow-datasets, write {_TFDS}{path}." if re.fullmatch(r"\w+", path) else ""
        require(paths, f"{path} does not exist.{hint}")
        given += [(split, p if "://" in p or p.startswith(_TFDS) else os.path.abspath(p)) for p in paths]
    return list(dict.fromkeys(given))


def _common(folders: list[str]) -> str:
    """The deepest folder that holds these. `os.path.commonpath` would spoil `gs://`."""
    levels = zip(*(folder.rstrip("/").split("/") for folder in folders), strict=False)
    shared = [names[0] for names in itertools.takewhile(lambda names: len(set(names)) == 1, levels)]
    return "/" if shared == [""] else "/".join(shared)


def _files(path: str) -> list[str]:
    """What to read for a path: a folder's caption files, or else the path itself."""
    if not files.is_folder(path) or _is_tfds(path):
        return [path]
    names = files.walk(path)
    found = list(filter(_METADATA.fullmatch, names))
    if not found and not any(sidecars.pairs(names).values()):
        found = list(filter(_CAPTION_FILE.fullmatch, names))
        found = [name for name in found if "caption" in name.lower() or "token" in name.lower()] or found
        named = splits.of_paths(found)
        require(
            len(found) < 2 or (all(named) and len(set(named)) == len(named)),
            f"{path} holds several caption files ({', '.join(found[:6])}). Name the right ones.",
        )
    return [os.path.join(path, name) for name in found] or [path]


def _is_tfds(path: str) -> bool:
    return path.startswith(_TFDS) or all(
        files.is_file(os.path.join(path, name)) for name in ("dataset_info.json", "features.json")
    )


def listing_of(path: str, source: Source) -> Listing:
    if _is_tfds(path):
        from tfrecords_tools.annotations import tfds  # Here, since it loads TensorFlow.

        return tfds.read(path.removeprefix(_TFDS), source)
    if files.is_folder(path):
        return sidecars.read(path, files.walk(path), source)
    notes: list[str] = []
    text = files.read_text(path, source.encoding, notes)
    require(text and not text.isspace(), f"{path} is empty.")
    if documents.recognises(path, text):
        listing = documents.read(path, text, source)
    elif form := flickr.recognise(text):
        listing = form.read(path, text)
    else:
        listing = delimited.read(path, text, source)
    format = f"Hugging Face image folder, {listing.format}" if _METADATA.fullmatch(path) else listing.format
    return Listing(format, listing.images, [*notes, *listing.notes])


def _placed(listing: Listing, path: str, home: str, fixed: str | None, by_name: str | None) -> Listing:
    """Gives a file's images their splits, and names from `home` on where its photos lie beside it."""
    folder = path if files.is_folder(path) else os.path.dirname(path)
    if not (fixed or by_name or listing.embedded or any(image.split for image in listing.images)):
        listing = splits.from_lists(listing, folder)
    below = folder.removeprefix(home).strip("/")
    beside = below and (
        _METADATA.fullmatch(path) or files.is_file(os.path.join(folder, listing.images[0].name))
    )
    if not (beside or fixed or by_name):
        return listing
    images = []
    for image in listing.images:
        name = posixpath.join(below, image.name) if beside else image.name
        image_id = name if image.id == image.name else image.id
        images.append(CaptionedImage(name, image_id, fixed or image.split or by_name, image.captions))
    return dataclasses.replace(listing, images=images)
