"""A JPEG or PNG to pixels inside a SavedModel, in core ops. Everywhere else, `pixels` decodes with Pillow."""

import tensorflow as tf

from tfrecords_tools.encoders import graph_exif
from tfrecords_tools.io import background
from tfrecords_tools.io.photos import MAX_PIXELS, WHITE_LEVELS

_JPEG = b"\xff\xd8\xff"
_PNG = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR"
_DEEP_GREY = b"\x10\0"  # A PNG's bit depth and colour type.
_TYPES_WITH_ALPHA = [b"\4", b"\6"]


def decode(image_bytes: tf.Tensor, size: tuple[int, int]) -> tf.Tensor:
    """Strings [B] to upright RGB [B, height, width, 3] from 0 to 255. Photos are squashed, not cropped."""

    def squash(data: tf.Tensor) -> tf.Tensor:
        rgb, orientation = _decode_one(data)
        # Turned last, when it is small. Orientations 5 to 8 are 1 to 4 of the transposed photo.
        is_transposed, flips = orientation > 4, (orientation - 1) % 4
        rgb = tf.image.resize(rgb, tf.where(is_transposed, size[::-1], size), "bicubic", antialias=True)
        rgb = tf.ensure_shape(tf.transpose(rgb, tf.where(is_transposed, [1, 0, 2], [0, 1, 2])), [*size, 3])
        rgb = tf.where((flips == 1) | (flips == 2), rgb[:, ::-1], rgb)
        return tf.where(flips >= 2, rgb[::-1], rgb)

    # One at a time, so that only one photo is ever held at its full size.
    spec = tf.TensorSpec([*size, 3])
    pixels = tf.map_fn(squash, image_bytes, fn_output_signature=spec, parallel_iterations=1)
    return tf.clip_by_value(pixels, 0.0, 255.0)


def _decode_one(data: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """RGB as it is stored, and its EXIF orientation."""
    is_jpeg, is_png = (tf.strings.substr(data, 0, len(magic)) == magic for magic in (_JPEG, _PNG))
    with tf.control_dependencies([tf.Assert(is_jpeg | is_png, ["The image is neither a JPEG nor a PNG."])]):
        return tf.cond(
            is_jpeg,
            lambda: (_decode_jpeg(data), graph_exif.of_jpeg(data)),
            lambda: (_decode_png(data), graph_exif.of_png(data)),
        )


def _decode_jpeg(data: tf.Tensor) -> tf.Tensor:
    with tf.control_dependencies([_assert_within_limit(tf.io.extract_jpeg_shape(data)[:2])]):
        return tf.io.decode_jpeg(data, channels=3, dct_method="INTEGER_ACCURATE")  # As Pillow decodes.


def _decode_png(data: tf.Tensor) -> tf.Tensor:
    header = tf.strings.substr(data, len(_PNG), 8)
    sides = tf.io.decode_raw(header, tf.int32, little_endian=False, fixed_length=8)
    with tf.control_dependencies([_assert_within_limit(sides)]):
        is_deep_grey = tf.strings.substr(data, len(_PNG) + 8, 2) == _DEEP_GREY
        return tf.cond(is_deep_grey, lambda: _decode_deep_grey(data), lambda: _decode_eight_bits(data))


def _decode_deep_grey(data: tf.Tensor) -> tf.Tensor:
    """White is the first of `WHITE_LEVELS` that no pixel exceeds."""
    levels = tf.cast(tf.io.decode_png(data, channels=1, dtype=tf.uint16), tf.float32)
    whites = tf.constant(WHITE_LEVELS, tf.float32)
    white = tf.reduce_min(whites[whites >= tf.reduce_max(levels)])
    return tf.tile(tf.cast(tf.round(levels * (255 / white)), tf.uint8), [1, 1, 3])


def _decode_eight_bits(data: tf.Tensor) -> tf.Tensor:
    # Asked for 4 channels, TensorFlow makes an opaque picture of 1, 2 or 4 bits almost transparent.
    has_alpha = tf.reduce_any(tf.strings.substr(data, len(_PNG) + 9, 1) == _TYPES_WITH_ALPHA)
    return tf.cond(
        has_alpha | (graph_exif.png_chunk(data, b"tRNS") != b""),
        lambda: _on_background(tf.io.decode_png(data, channels=4)),
        lambda: tf.io.decode_png(data, channels=3),
    )


def _on_background(rgba: tf.Tensor) -> tf.Tensor:
    """Lays a picture on the grey level that `background.choose` gives."""
    step = 1 + tf.reduce_max(tf.shape(rgba)[:2]) // background.SAMPLE_SIDE
    sample = tf.cast(tf.reshape(rgba[::step, ::step], [-1, 4]), tf.int32)
    luma, opacity = tf.reduce_sum(sample[:, :3] * background.LUMA, -1, keepdims=True) // 1000, sample[:, 3:]
    hidden = tf.reduce_sum(tf.where(abs(luma - background.LEVELS) < background.MIN_CONTRAST, opacity, 0), 0)
    tolerated = tf.reduce_sum(opacity) // background.TOLERATED_ONE_IN
    level = tf.gather(tf.constant(background.LEVELS, tf.uint16), tf.argmin(tf.maximum(hidden, tolerated)))
    rgb, alpha, clear = (tf.cast(x, tf.uint16) for x in (rgba[..., :3], rgba[..., 3:], 255 - rgba[..., 3:]))
    return tf.cast((rgb * alpha + (level * clear + 127)) // 255, tf.uint8)  # In 16 bits, to save memory.


def _assert_within_limit(sides: tf.Tensor) -> tf.Operation:
    pixels = tf.reduce_prod(tf.abs(tf.cast(sides, tf.int64)))
    return tf.Assert(pixels <= MAX_PIXELS, [f"The image has over {MAX_PIXELS // 10**6} megapixels."])
