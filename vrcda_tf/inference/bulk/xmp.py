"""XMP packets, and the metadata that a photo's own file holds."""

import contextlib
import copy
import io
import re
import warnings
from collections.abc import Sequence
from typing import Any

from lxml import etree
from PIL import ExifTags, Image, ImageFile, IptcImagePlugin

from tfrecords_tools.io import files, photos
from tfrecords_tools.io.errors import UserError

DESCRIPTION, ALT_TEXT = "dc:description", "Iptc4xmpCore:AltTextAccessibility"
DESCRIPTIONS = (DESCRIPTION, "tiff:ImageDescription")
KEYWORDS, HIERARCHY, DIGIKAM_TAGS = "dc:subject", "lr:hierarchicalSubject", "digiKam:TagsList"

_NAMESPACES = {
    "rdf": "http://www.w3.org/1999/02/22-rdf-syntax-ns#",
    "xml": "http://www.w3.org/XML/1998/namespace",
    "dc": "http://purl.org/dc/elements/1.1/",
    "tiff": "http://ns.adobe.com/tiff/1.0/",
    "lr": "http://ns.adobe.com/lightroom/1.0/",
    "digiKam": "http://www.digikam.org/ns/1.0/",
    "Iptc4xmpCore": "http://iptc.org/std/Iptc4xmpCore/1.0/xmlns/",
}
_EMPTY = f'<x:xmpmeta xmlns:x="adobe:ns:meta/">\n<rdf:RDF xmlns:rdf="{_NAMESPACES["rdf"]}"/>\n</x:xmpmeta>'
_CONTAINERS = {KEYWORDS: "Bag", HIERARCHY: "Bag", DIGIKAM_TAGS: "Seq", "dc:creator": "Seq"}  # Or else Alt.
# The XMP property that each older field stands for.
_EXIF = {"ImageDescription": DESCRIPTION, "Artist": "dc:creator", "Copyright": "dc:rights"}
_IPTC = {5: "dc:title", 25: KEYWORDS, 80: "dc:creator", 116: "dc:rights", 120: DESCRIPTION}
# What cameras and programs fill a description with.
_FILLER = re.compile(
    r"[A-Z ]*DIGITAL CAMERA|SONY DSC|SAMSUNG( CSC| CAMERA PICTURES)?|DCIM[\\/].*|default|Created with GIMP"
)


def _tag(name: str) -> str:
    prefix, local = name.split(":")
    return f"{{{_NAMESPACES[prefix]}}}{local}"


class Packet:
    """An XMP document. What is not asked to change stays, with its prefixes and comments.

    Raises:
        ValueError: The content is not XMP. With `recover`, damaged XML is read as far as it goes.
    """

    def __init__(self, content: bytes = b"", recover: bool = False) -> None:
        parser = etree.XMLParser(recover=recover)
        try:
            root = etree.fromstring(content if content.strip() else _EMPTY, parser)
            self._rdf = next(root.iter(_tag("rdf:RDF")))
        except (etree.XMLSyntaxError, StopIteration, AttributeError) as error:
            raise ValueError(str(error) or "It has no rdf:RDF element") from None

    def __bytes__(self) -> bytes:
        declared = {pair for element in self._rdf.iter("*") for pair in element.nsmap.items() if pair[0]}
        prefixes = {uri: prefix for prefix, uri in sorted(declared)}
        # digiKam and darktable read with Exiv2, which refuses two prefixes for one namespace.
        if len(prefixes) < len(declared):
            etree.cleanup_namespaces(self._rdf, {prefix: uri for uri, prefix in prefixes.items()})
        return etree.tostring(self._rdf.getroottree(), encoding="UTF-8", xml_declaration=True) + b"\n"

    def values(self, name: str) -> list[str]:
        """The texts of a property such as `dc:subject`, without blank ones."""
        texts = [node.get(_tag(name), "") for node in self._nodes()]
        texts += [text for element in self._elements(name) for text in element.itertext(etree.Element)]
        return [text.strip() for text in texts if text.strip()]

    def add(self, name: str, values: Sequence[str]) -> None:
        """Adds to a list the values that it lacks. A text, such as a description, is set only if blank."""
        kind, held = _CONTAINERS.get(name, "Alt"), self.values(name)
        new: list[str] = []
        for value in values:
            if value.casefold() not in map(str.casefold, held + new):
                new.append(value)
        if not new or (held and kind == "Alt"):
            return
        container = next((item.getparent() for item in self._elements(name, "/*/*") if held), None)
        if container is None:  # The property is absent, blank, or one bare text.
            self.remove(name)
            prefix = name.partition(":")[0]
            node = next(iter(self._nodes()), None)
            if node is None:
                node = etree.SubElement(self._rdf, _tag("rdf:Description"), {_tag("rdf:about"): ""})
            element = etree.SubElement(node, _tag(name), nsmap={prefix: _NAMESPACES[prefix]})
            element.tail = "\n"
            container, new = etree.SubElement(element, _tag(f"rdf:{kind}")), held + new
        language = {_tag("xml:lang"): "x-default"} if kind == "Alt" else {}
        for value in new[:1] if language else new:
            etree.SubElement(container, _tag("rdf:li"), language).text = value

    def remove(self, name: str) -> None:
        for node in self._nodes():
            _remove(node, {_tag(name)})

    def inherit(self, other: "Packet") -> None:
        """Copies the properties of another packet that this one lacks."""
        held = {
            tag
            for node in self._nodes()
            for tag in (*node.attrib, *(child.tag for child in node.findall("*")))
        }
        for node in map(copy.deepcopy, other._nodes()):
            _remove(node, held)
            node.set(_tag("rdf:about"), "")
            self._rdf.append(node)

    def _nodes(self) -> list[Any]:
        return self._rdf.findall(_tag("rdf:Description"))

    def _elements(self, name: str, below: str = "") -> list[Any]:
        return self._rdf.findall(f"{_tag('rdf:Description')}/{_tag(name)}{below}")


def _remove(node: Any, tags: set[str]) -> None:
    """A property may be an attribute or an element."""
    for tag in tags:
        node.attrib.pop(tag, None)
    node[:] = [child for child in node if child.tag not in tags]


def of_photo(path: str) -> Packet:
    """The XMP inside a photo, with what its EXIF and IPTC fields add. A damaged block is left out."""
    packet, fields = Packet(), list[tuple[str, Any]]()
    with contextlib.suppress(Exception), warnings.catch_warnings(action="ignore"), _opened(path) as image:
        with contextlib.suppress(Exception):  # Pillow raises many kinds.
            exif = image.getexif()  # First, since it reads the chunks that follow a PNG's pixels.
            fields += [(name, exif.get(ExifTags.Base[tag])) for tag, name in _EXIF.items()]
            fields += [(DESCRIPTION, comment) for comment in _comments(exif)]
        fields.append((DESCRIPTION, image.info.get("Description")))  # A PNG's.
        with contextlib.suppress(ValueError):
            packet = Packet(image.info.get("xmp") or b"", recover=True)
        iptc = IptcImagePlugin.getiptcinfo(image) or {}
        fields += [(name, iptc.get((2, number))) for number, name in _IPTC.items()]
    for name in DESCRIPTIONS:
        if all(map(_FILLER.fullmatch, packet.values(name))):
            packet.remove(name)
    for name, field in fields:
        texts = map(_text, field if isinstance(field, list) else [field or ""])
        packet.add(name, [text for text in texts if text and not _FILLER.fullmatch(text)])
    return packet


def _opened(path: str) -> ImageFile.ImageFile:
    file = io.BytesIO(files.read_bytes(path)) if files.is_remote(path) else path
    return Image.open(file, formats=photos.FORMATS)


def _comments(exif: Image.Exif) -> list[str]:
    """EXIF's comments, where they are sentences. Phones keep their settings there too."""
    user = bytes(exif.get_ifd(ExifTags.IFD.Exif).get(ExifTags.Base.UserComment) or b"")
    windows = bytes(exif.get(ExifTags.Base.XPComment) or b"")
    wide = "utf-16-be" if exif.endian == ">" else "utf-16-le"
    comments = [user[8:].decode(wide if user.startswith(b"UNICODE") else "utf-8", "replace")]
    comments.append(windows.decode("utf-16-le", "replace"))
    return [text for text in comments if re.fullmatch(r"[^:;=_\0\ufffd]+\w [^:;=_\ufffd]+", text)]


def _text(field: Any) -> str:
    """Pillow reads EXIF as Latin-1. Programs write UTF-8 there and in IPTC, and older ones Latin-1."""
    raw = field if isinstance(field, bytes) else str(field).encode("latin-1", "replace")
    try:
        text = raw.decode()
    except UnicodeDecodeError:
        text = raw.decode("latin-1")
    return re.sub("[\0-\x1f\ufffe\uffff]+", " ", text).strip()


def read(path: str) -> Packet:
    try:
        return Packet(files.read_bytes(path))
    except (ValueError, OSError) as error:
        raise UserError(f"{path} cannot be read as XMP ({error}), so it is left as it is.") from None
