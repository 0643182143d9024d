"""A JPEG or PNG to pixels inside a SavedModel, in core ops. Everywhere else, `pixels` decodes with Pillow."""

import tensorflow as tf

from tfrecords_tools.io.photos import MAX_PIXELS

_JPEG = b"\xff\xd8\xff"
_PNG = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR"


def decode(image_bytes: tf.Tensor, size: tuple[int, int]) -> tf.Tensor:
    """Strings [B] to RGB [B, height, width, 3] from 0 to 255. Photos are squashed, so nothing is cut off."""

    def squash(data: tf.Tensor) -> tf.Tensor:
        return tf.image.resize(_decode_one(data), size, "bicubic", antialias=True)

    # One at a time, so that only one photo is ever held at its full size.
    spec = tf.TensorSpec([*size, 3])
    pixels = tf.map_fn(squash, image_bytes, fn_output_signature=spec, parallel_iterations=1)
    return tf.clip_by_value(pixels, 0.0, 255.0)


def _decode_one(data: tf.Tensor) -> tf.Tensor:
    is_jpeg, is_png = (tf.strings.substr(data, 0, len(magic)) == magic for magic in (_JPEG, _PNG))
    with tf.control_dependencies([tf.Assert(is_jpeg | is_png, ["The image is neither a JPEG nor a PNG."])]):
        return tf.cond(is_jpeg, lambda: _decode_jpeg(data), lambda: _decode_png(data))


def _decode_jpeg(data: tf.Tensor) -> tf.Tensor:
    with tf.control_dependencies([_assert_within_limit(tf.io.extract_jpeg_shape(data)[:2])]):
        return tf.io.decode_jpeg(data, channels=3, dct_method="INTEGER_ACCURATE")  # As Pillow decodes.


def _decode_png(data: tf.Tensor) -> tf.Tensor:
    header = tf.strings.substr(data, len(_PNG), 8)
    sides = tf.io.decode_raw(header, tf.int32, little_endian=False, fixed_length=8)
    with tf.control_dependencies([_assert_within_limit(sides)]):
        return tf.io.decode_png(data, channels=3)


def _assert_within_limit(sides: tf.Tensor) -> tf.Operation:
    pixels = tf.reduce_prod(tf.abs(tf.cast(sides, tf.int64)))
    return tf.Assert(pixels <= MAX_PIXELS, [f"The image has over {MAX_PIXELS // 10**6} megapixels."])
