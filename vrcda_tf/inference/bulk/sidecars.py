"""Writes each caption beside its photo, to a text file or an XMP sidecar. Nothing typed is replaced."""

import collections
import functools
import os
import shutil

from tfrecords_tools.annotations import sidecars
from tfrecords_tools.io import files, storage
from tfrecords_tools.io.errors import UserError, require
from tfrecords_tools.io.names import folded, is_photo
from vrcda_tf.inference.bulk import xmp
from vrcda_tf.inference.caption import Ranked

_NOT_PICTURES = (".xmp", ".txt", ".caption", ".json", ".aae")  # These never own a sidecar.


class TextSidecars:
    """`a.jpg` gets `a.txt`, or `a.jpg.txt` if there is an `a.png` too. The reader says what has a caption."""

    kind = "text file"  # What one file is called in messages.

    def __init__(self) -> None:
        self._listing, self._captions = functools.cache(_Listing), functools.cache(sidecars.Folder.at)

    def has_caption(self, photo: str) -> bool:
        folder, name = os.path.split(photo)
        paths = [*self._own_files(photo), self._path(photo)]
        in_text = any(files.exists(path) and not sidecars.is_blank(path) for path in paths)
        return in_text or name in self._captions(folder).json_captions

    def write(self, photo: str, caption: Ranked) -> None:
        line = " ".join(caption.text.splitlines())  # The reader takes each line for a caption.
        _replace(self._path(photo), f"{line}\n".encode())

    def _path(self, photo: str) -> str:
        """The blank file that the photo has, or else a new one."""
        namesakes = self._namesakes(photo)
        blank = [path for path in self._own_files(photo) if len(namesakes) < 2 or _is_named_for(path, photo)]
        suffix = self._captions(os.path.dirname(photo)).suffix
        return blank[0] if blank else f"{photo if len(namesakes) > 1 else _stem(photo)}{suffix}"

    def _own_files(self, photo: str) -> list[str]:
        """Where two photos could own `a.txt`, it belongs to the one that was in the folder first."""
        rivals = [
            other
            for other in self._namesakes(photo)
            if not any(_is_named_for(path, other) for path in self._text_files(other))
        ]
        is_first = len(rivals) < 2 or os.path.basename(min(rivals, key=_arrival)) == os.path.basename(photo)
        return [path for path in self._text_files(photo) if is_first or _is_named_for(path, photo)]

    def _text_files(self, photo: str) -> list[str]:
        folder, name = os.path.split(photo)
        return [os.path.join(folder, file) for file in self._captions(folder).text_files(name)]

    def _namesakes(self, photo: str) -> list[str]:
        return list(filter(is_photo, self._listing(os.path.dirname(photo)).with_stem(_stem(photo))))


class XmpSidecars:
    """`a.jpg` gets `a.jpg.xmp`. Adobe's `a.xmp` is added to instead, if it can only be this photo's."""

    kind = "XMP sidecar"

    def __init__(self) -> None:
        self._listing = functools.cache(_Listing)

    def has_caption(self, photo: str) -> bool:
        try:
            in_sidecar = any(_is_described(xmp.read(path)) for path in self._existing(photo))
        except UserError:  # `write` names the damaged file.
            in_sidecar = False
        return in_sidecar or _is_described(xmp.of_photo(photo))

    def write(self, photo: str, caption: Ranked) -> None:
        existing, embedded = self._existing(photo), xmp.of_photo(photo)
        namesakes = self._listing(os.path.dirname(photo)).with_stem(_stem(photo))
        is_alone = sum(not name.lower().endswith(_NOT_PICTURES) for name in namesakes) < 2
        if own := [path for path in existing if is_alone or _is_named_for(path, photo)]:
            path, packet = own[0], xmp.read(own[0])
        else:  # Programs read a new sidecar in place of these two, so it takes over what they hold.
            path, packet = f"{photo}.xmp", xmp.Packet()
            for shared in existing:
                packet.inherit(xmp.read(shared))
            packet.remove("tiff:Orientation")  # A raw file's, which its JPEG may not share.
            packet.inherit(embedded)
            for keywords in xmp.KEYWORDS, xmp.HIERARCHY, xmp.DIGIKAM_TAGS:
                packet.add(keywords, embedded.values(keywords))
        try:
            packet.add(xmp.DESCRIPTION, [caption.text])
            packet.add(xmp.ALT_TEXT, embedded.values(xmp.ALT_TEXT) or [caption.text])
            if names := [name.name for name in caption.names or () if name.is_written]:
                _add_keywords(packet, embedded, names)
        except ValueError:
            raise UserError("Its caption has a control character, which XML cannot hold.") from None
        _replace(path, bytes(packet))

    def _existing(self, photo: str) -> list[str]:
        """`a.jpg.xmp` and `a.xmp`, in the order in which programs prefer them."""
        paths = (f"{stem}.{suffix}" for stem in (photo, _stem(photo)) for suffix in ("xmp", "XMP"))
        return list(filter(files.exists, paths))


def _is_described(packet: xmp.Packet) -> bool:
    return any(map(packet.values, xmp.DESCRIPTIONS))


def _add_keywords(packet: xmp.Packet, embedded: xmp.Packet, names: list[str]) -> None:
    """A program reads only the first list that it finds, so a new list starts with the keywords there are."""

    def held(name: str) -> list[str]:
        return packet.values(name) or embedded.values(name)

    flat = held(xmp.KEYWORDS)
    packet.add(xmp.KEYWORDS, flat + names)
    # immich does not read dc:subject.
    packet.add(xmp.HIERARCHY, (held(xmp.HIERARCHY) or flat) + names)
    if tags := held(xmp.DIGIKAM_TAGS):
        packet.add(xmp.DIGIKAM_TAGS, tags + names)


class _Listing:
    """A folder's files, by their names without the extension or letter case."""

    def __init__(self, folder: str) -> None:
        self._paths = collections.defaultdict(list)
        for name in files.children(folder) if files.is_folder(folder or ".") else ():
            self._paths[folded(_stem(name))].append(os.path.join(folder, name))

    def with_stem(self, stem: str) -> list[str]:
        return self._paths[folded(os.path.basename(stem))]


def _replace(path: str, content: bytes) -> None:
    """Writes a file whole. One that exists keeps its permissions, and a link stays a link."""
    exists = not files.is_remote(path) and os.path.lexists(path)
    require(not exists or os.access(path, os.W_OK), f"{path} is read-only, or a broken link.")
    with storage.writing(os.path.realpath(path) if exists else path) as file:
        if exists:
            shutil.copymode(path, file.name)
        file.write(content)


def _is_named_for(sidecar: str, photo: str) -> bool:
    """Whether a sidecar has the photo's whole name, as `a.jpg.txt` has."""
    return folded(_stem(sidecar)) == folded(photo)


def _arrival(photo: str) -> int:
    """A copy may keep the time of its last change, but not the time of its inode."""
    return files.modified(photo) if files.is_remote(photo) else os.stat(photo).st_ctime_ns


def _stem(path: str) -> str:
    return os.path.splitext(path)[0]
