"""A JPEG's or a PNG's EXIF orientation, read in core ops. As in Pillow, XMP's counts if EXIF has none."""

from collections.abc import Callable

import tensorflow as tf

_ORIENTATION, _LONG = 0x0112, 4  # A TIFF tag, and a TIFF type.
_ENTRY_BYTES = 12
_MAX_BLOCKS = 20_000  # A PNG of 160 MB has as many, at libpng's size.
_START_OF_SCAN = 0xDA
_XMP_ORIENTATION = r'(?s).*?tiff:Orientation(?:="|>)([0-9]).*'


def of_jpeg(data: tf.Tensor) -> tf.Tensor:
    """The orientation, from 1 to 8. A segment is 0xFF, a marker, a length that counts itself, and content."""
    octets = tf.io.decode_raw(data, tf.uint8)

    def following(position: tf.Tensor) -> tf.Tensor:
        first, marker = _integer(octets, position, 1), _integer(octets, position + 1, 1)
        is_segment = (first == 0xFF) & (marker != 0xFF) & (marker != 0)  # Decoders skip any other bytes.
        after = position + tf.where(is_segment, 2 + _integer(octets, position + 2, 2), 1)
        return tf.where(is_segment & (marker == _START_OF_SCAN), _length(data), after)

    def app1(name: bytes) -> tf.Tensor:
        return _find(data, 2, following, {0: b"\xff\xe1", 4: name})

    return _orientation(app1(b"Exif\0\0"), app1(b"http://ns.adobe.com/xap/1.0/\0"))


def of_png(data: tf.Tensor) -> tf.Tensor:
    """The orientation, from 1 to 8."""
    return _orientation(png_chunk(data, b"eXIf"), png_chunk(data, b"iTXtXML:com.adobe.xmp"))


def png_chunk(data: tf.Tensor, name: bytes) -> tf.Tensor:
    """What follows a name in its chunk, which is a length, a type, content and a checksum."""
    octets = tf.io.decode_raw(data, tf.uint8)
    return _find(data, 8, lambda position: position + 12 + _integer(octets, position, 4), {4: name})


def _find(
    data: tf.Tensor, start: int, following: Callable[[tf.Tensor], tf.Tensor], marks: dict[int, bytes]
) -> tf.Tensor:
    """The rest of the first block that has these bytes at these offsets, or else an empty string."""

    def has_marks(position: tf.Tensor) -> tf.Tensor:
        return tf.reduce_all([_slice(data, position + at, len(mark)) == mark for at, mark in marks.items()])

    [position] = tf.while_loop(
        lambda position: (position < _length(data)) & ~has_marks(position),
        lambda position: [following(position)],
        [tf.constant(start, tf.int64)],
        maximum_iterations=_MAX_BLOCKS,
    )
    content = position + max(at + len(mark) for at, mark in marks.items())
    return tf.where(has_marks(position), _slice(data, content, following(position) - content), b"")


def _orientation(tiff: tf.Tensor, xmp: tf.Tensor) -> tf.Tensor:
    """Reads the first directory of an EXIF block, which is a TIFF file. A damaged one means upright."""
    octets, is_little = tf.io.decode_raw(tiff + b"\0", tf.uint8), _slice(tiff, 0, 2) == b"II"

    def integer(position: tf.Tensor, size: int) -> tf.Tensor:
        return tf.where(is_little, _integer(octets, position, size, True), _integer(octets, position, size))

    directory = integer(tf.constant(4, tf.int64), 4)
    entries = directory + 2 + _ENTRY_BYTES * tf.range(integer(directory, 2))
    entries = entries[(integer(entries, 2) == _ORIENTATION) & (entries + _ENTRY_BYTES <= _length(tiff))]
    values = tf.where(integer(entries + 2, 2) == _LONG, integer(entries + 8, 4), integer(entries + 8, 2))
    text = tf.strings.unicode_transcode(xmp, "UTF-8", "UTF-8")  # A regular expression needs valid UTF-8.
    digit = tf.strings.regex_replace(text + 'tiff:Orientation="1"', _XMP_ORIENTATION, r"\1")
    orientation = tf.concat([values, [tf.strings.to_number(digit, tf.int64)]], 0)[0]
    return tf.where((orientation >= 1) & (orientation <= 8), orientation, 1)


def _integer(octets: tf.Tensor, position: tf.Tensor, size: int, is_little: bool = False) -> tf.Tensor:
    """The unsigned integer at each position. Past the end, the last byte repeats."""
    indices = tf.minimum(position[..., None] + list(range(size)), tf.size(octets, tf.int64) - 1)
    weights = [256**power for power in range(size)][:: 1 if is_little else -1]
    return tf.reduce_sum(tf.cast(tf.gather(octets, indices), tf.int64) * weights, -1)


def _slice(data: tf.Tensor, position: tf.Tensor | int, size: tf.Tensor | int) -> tf.Tensor:
    return tf.strings.substr(data, tf.minimum(_length(data), position), tf.cast(size, tf.int64))


def _length(data: tf.Tensor) -> tf.Tensor:
    return tf.cast(tf.strings.length(data), tf.int64)
