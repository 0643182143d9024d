"""Reads the files of a `Source`, and makes one set of images of them."""

import collections
import contextlib
import dataclasses
import functools
import itertools
import os
import posixpath
import re
from collections.abc import Callable, Hashable, Mapping, Sequence

from tfrecords_tools.annotations import (
    delimited,
    discovery,
    documents,
    embedded,
    lines,
    merging,
    sidecars,
    splits,
    webdataset,
)
from tfrecords_tools.annotations.listing import CaptionedImage, Listing
from tfrecords_tools.annotations.photo_folder import PhotoFolder
from tfrecords_tools.annotations.source import Source
from tfrecords_tools.io import files, paths
from tfrecords_tools.io.errors import UserError, require
from tfrecords_tools.io.names import NameIndex, some
from tfrecords_tools.io.storage import short_digest
from tfrecords_tools.io.terminal import log

MAX_CAPTION = 20_000


@dataclasses.dataclass
class Annotations:
    """Captioned images, and where their photos are."""

    format: str  # What the files were read as.
    listed: list[CaptionedImage]  # One that is left out has no split.
    _home: str
    _inside: Mapping[str, embedded.Photo]

    def __post_init__(self) -> None:
        self.images = [image for image in self.listed if image.split]
        self._reader, self._folder = embedded.Reader(), functools.cache(PhotoFolder)

    @property
    def has_photos(self) -> bool:
        """Whether the photos come with the captions, so that --images is not needed."""
        names = (image.name for image in self.images[:100])
        return bool(self._inside) or any(files.is_file(os.path.join(self._home, name)) for name in names)

    def folder(self, images_dir: str | None) -> PhotoFolder:
        """`images_dir`, or else the folder of the captions."""
        return self._folder(paths.expand(images_dir or self._home))

    def locate(self, image: CaptionedImage, images_dir: str | None) -> str | None:
        """The photo's path, or None if the data set's own shards hold it.

        Raises:
            UserError: No file fits the image's name, several do, or the one that does is another image's.
        """
        if image.name in self._inside:
            return None
        folder = self.folder(images_dir)
        path = folder.locate(image.name)
        if path != os.path.join(folder.folder, image.name):
            fits = self._names.find(paths.absolute(path))
            fits = fits or self._names.find(path.removeprefix(folder.folder))
            rivals = [name for position in fits[:2] if (name := self.listed[position].name) != image.name]
            require(
                not rivals, f"{image.name} is not in {folder.folder}: {path} may be {''.join(rivals[:1])}."
            )
        return path

    def photo(self, image: CaptionedImage, images_dir: str | None) -> bytes:
        """The content of an image's photo, from its file or its shard. Threads may share this."""
        path = self.locate(image, images_dir)
        return files.read_bytes(path) if path else self._reader.read(self._inside[image.name])

    def copies(self, images: Sequence[CaptionedImage], images_dir: str | None) -> list[list[CaptionedImage]]:
        """The groups of images whose photos have the same bytes. A file is read only if its size recurs."""

        def size(image: CaptionedImage) -> int:
            path = self.locate(image, images_dir)
            return files.size(path) if path else 0

        alike = sorted(itertools.chain(*_groups(images, size)), key=self.position)
        return _groups(alike, lambda image: short_digest(self.photo(image, images_dir)))

    def position(self, image: CaptionedImage) -> tuple[int, int]:
        """A key to sort by before reading many photos, since some shards are only cheap to read in order."""
        return self._inside[image.name].position if image.name in self._inside else (0, 0)

    @functools.cached_property
    def _names(self) -> NameIndex:
        return NameIndex((image.name for image in self.listed), any_extension=False)


def read(
    source: Source, images_dir: str | None = None, rules: splits.DrawRules = splits.DrawRules()
) -> Annotations:
    """Reads caption files of any format that docs/formats.md lists.

    Args:
        source: The files, and how to read and split them.
        images_dir: The photos' folder. It tells which names are one file, and which photos are copies.
        rules: How held-out images are drawn, if the files name none.

    Returns:
        One image for each photo, with all its captions and its split.

    Raises:
        UserError: A file is missing, damaged or ambiguous.
    """
    try:
        whole = _read_unsplit(source, images_dir)
    except files.EncodingError as error:
        if _others_are_utf8(source, error.name):
            raise files.EncodingError(error.name, f"{error.problem} Other files are.") from None
        raise
    copies = functools.partial(whole.copies, images_dir=images_dir)
    return dataclasses.replace(whole, listed=splits.assign_splits(whole.listed, source, rules, copies))


def list_images(source: Source) -> list[CaptionedImage]:
    """Every image that the files list, with its id. It needs no captions, as in COCO's `image_info`."""
    return _read_unsplit(_WithoutCaptions(**dataclasses.asdict(source)), None).listed


class _WithoutCaptions(Source):
    needs_captions = False


def _read_unsplit(source: Source, images_dir: str | None) -> Annotations:
    """One image for each photo, in the split that its file gives it, if any."""
    given = discovery.given(source)
    home = paths.common_folder([path for _, path in given])
    parts = [(split, file) for split, path in given for file in discovery.caption_files(path, source)]
    named = splits.of_files([path.removeprefix(home) + "/" * files.is_folder(path) for _, path in parts])
    listings = []
    for (fixed, path), by_name in zip(parts, named, strict=True):
        listing = listing_of(path, source)
        _check(listing, path, source)
        listings.append(_placed(listing, path, home, fixed, by_name, source.encoding))
    for note in dict.fromkeys(note for listing in listings for note in listing.notes):
        log.info(note)
    entries, inside = _with_distinct_names(listings)
    photos = functools.cache(lambda: PhotoFolder(images_dir or home or "."))

    def file_of(name: str) -> str | None:
        with contextlib.suppress(UserError):
            return name if name in inside else photos().locate(name)
        return None

    format = " and ".join(dict.fromkeys(listing.format for listing in listings))
    return Annotations(format, merging.merge(entries, file_of), home or ".", inside)


def _others_are_utf8(source: Source, odd_file: str) -> bool:
    """Whether --encoding, which applies to every file, would garble the captions of another."""
    as_bytes = dataclasses.replace(source, encoding="latin-1")  # It maps each byte to one character.
    with contextlib.suppress(UserError):
        for _, given in discovery.given(source):
            for path in sorted({*discovery.caption_files(given, as_bytes)} - {odd_file}):
                images = listing_of(path, as_bytes).images
                if any(_is_utf8(caption) for image in images for caption in image.captions):
                    return True
    return False


def _is_utf8(latin1: str) -> bool:
    try:
        return not latin1.encode("latin-1").decode().isascii()
    except UnicodeError:
        return False


def listing_of(path: str, source: Source) -> Listing:
    """Reads one file, or one folder of text files, by its content.

    Args:
        path: The file or folder.
        source: The settings for its columns and its encoding.

    Returns:
        Its rows as they stand, neither merged nor split.
    """
    try:
        listing = _by_content(path, source)
    except RecursionError:
        raise UserError(f"{path} is nested too deeply. Write a record an image.") from None
    if discovery.METADATA.fullmatch(path):
        return dataclasses.replace(listing, format=f"Hugging Face image folder, {listing.format}")
    return listing


def _by_content(path: str, source: Source) -> Listing:
    if discovery.is_tfds(path):
        from tfrecords_tools.annotations import tfds  # Here, since it loads TensorFlow.

        return tfds.read(path.removeprefix(discovery.TFDS), source)
    if files.is_folder(path):
        return sidecars.read(path, files.walk(path), source)
    with files.open_decompressed(path) as file:
        start = file.read(512)
    if start.startswith(b"PAR1\x15"):
        from tfrecords_tools.annotations import parquet  # Here, since Arrow is slow to load.

        return parquet.read(path, source)
    if start[257:263] in (b"ustar\0", b"ustar ") and b"\0" in start:
        return webdataset.read(path, source)
    text = files.read_text(path, source.encoding)
    if "\ufeff" in text:  # Each of several joined files may begin with a byte-order mark.
        text = re.sub("(?<![^\r\n])\ufeff+", "", text)
    require(text and not text.isspace(), f"{path} is empty.")
    if documents.recognises(path, text):
        return documents.read(path, text, source)
    form = lines.recognise(text, source)
    return form.read(path, text) if form else delimited.read(path, text, source)


def _check(listing: Listing, path: str, source: Source) -> None:
    lengths = ((len(caption.strip()), image.name) for image in listing.images for caption in image.captions)
    longest, name = max(lengths, default=(0, ""))
    require(longest or (listing.images and not source.needs_captions), f"{path} holds no captions.")
    require(
        longest <= MAX_CAPTION,
        f"{path}: a caption of {name[:200]} passes the limit of {MAX_CAPTION:,} characters. Shorten it.",
    )


def _placed(
    listing: Listing, path: str, home: str, fixed: str | None, by_name: str | None, encoding: str | None
) -> Listing:
    """Gives a file's images their splits, and names from `home` on where its photos lie beside it."""
    folder = path if files.is_folder(path) else os.path.dirname(path)
    if not (fixed or by_name or listing.photos or any(image.split for image in listing.images)):
        listing = splits.from_lists(listing, folder, encoding)
    below = "" if listing.photos else folder.removeprefix(home).strip("/")
    beside = below and (
        discovery.METADATA.fullmatch(path) or files.is_file(os.path.join(folder, listing.images[0].name))
    )
    if not (beside or fixed or by_name):
        return listing
    images = [
        dataclasses.replace(
            _renamed(image, posixpath.join(below, image.name)) if beside else image,
            split=fixed or image.split or by_name,
        )
        for image in listing.images
    ]
    return dataclasses.replace(listing, images=images)


def _with_distinct_names(
    listings: Sequence[Listing],
) -> tuple[list[CaptionedImage], dict[str, embedded.Photo]]:
    """All entries, and the photos inside shards by name. Different photos of one name get their digests."""
    entries: list[CaptionedImage] = []
    held: list[tuple[CaptionedImage, embedded.Photo]] = []
    for listing in listings:
        if listing.photos:
            held += zip(listing.images, listing.photos, strict=True)
        else:
            entries += listing.images
    counts = collections.Counter(image.name for image, _ in held)
    reader = embedded.Reader()
    digests = {photo: short_digest(reader.read(photo)) for image, photo in held if counts[image.name] > 1}
    versions = collections.defaultdict(set)
    for image, photo in held:
        versions[image.name].add(digests.get(photo))
    inside: dict[str, embedded.Photo] = {}
    for image, photo in held:
        if len(versions[image.name]) > 1:
            image = _renamed(image, f"{digests[photo]}/{image.name}")
        inside.setdefault(image.name, photo)
        entries.append(image)
    if shared := [name for name, found in versions.items() if len(found) > 1]:
        log.info(f"Names of several different photos, each now after its checksum: {some(shared)}.")
    return entries, inside


def _groups(
    images: Sequence[CaptionedImage], key: Callable[[CaptionedImage], Hashable]
) -> list[list[CaptionedImage]]:
    """The groups of two or more images with one key. An image whose photo cannot be read is in none."""
    groups = collections.defaultdict(list)
    for image in images:
        with contextlib.suppress(UserError, OSError):
            groups[key(image)].append(image)
    return [group for group in groups.values() if len(group) > 1]


def _renamed(image: CaptionedImage, name: str) -> CaptionedImage:
    return dataclasses.replace(image, name=name, id=name if image.id == image.name else image.id)
