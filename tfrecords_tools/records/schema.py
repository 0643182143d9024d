"""The stored record: one `tf.train.Example` an image, laid out as tensorflow-datasets lays out its own."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tfrecords_tools.annotations import CaptionedImage

_PARSED = {
    "name": tf.io.FixedLenFeature([], tf.string),
    "regions/shape": tf.io.FixedLenFeature([3], tf.int64),
    "regions/value": tf.io.FixedLenFeature([], tf.string),
    "boxes/value": tf.io.FixedLenFeature([], tf.string),
}


def serialize(
    image: CaptionedImage, regions: np.ndarray, boxes: np.ndarray, png: bytes | None = None
) -> bytes:
    """The record of an image with `regions` [views, R, C], `boxes` [views, R, 4] and perhaps its pixels."""
    example = tf.train.Example()
    fields = example.features.feature
    for key, texts in {"name": [image.name], "id": [str(image.id)], "captions": image.captions}.items():
        fields[key].bytes_list.value.extend(text.encode() for text in texts)
    for key, array in {"regions": regions.astype("<f2"), "boxes": boxes.astype("<f4")}.items():
        fields[f"{key}/shape"].int64_list.value.extend(array.shape)
        fields[f"{key}/value"].bytes_list.value.append(array.tobytes())
    if png:
        fields["pixels"].bytes_list.value.append(png)
    return example.SerializeToString(deterministic=True)


def parse(serialized: tf.Tensor) -> dict[str, tf.Tensor]:
    """One record's `name`, `regions` (float16 [views, R, C]) and `boxes` (float32 [views, R, 4]).

    View 0 is the plain photo. Boxes are x1 y1 x2 y2, as fractions of their view.
    """
    fields = tf.io.parse_single_example(serialized, _PARSED)
    shape = fields["regions/shape"]
    return {
        "name": fields["name"],
        "regions": tf.reshape(tf.io.decode_raw(fields["regions/value"], tf.float16), shape),
        "boxes": tf.reshape(tf.io.decode_raw(fields["boxes/value"], tf.float32), [shape[0], shape[1], 4]),
    }


def encode_pixels(rgb: np.ndarray) -> bytes:
    """RGB [height, width, 3] from 0 to 255, as a record holds it: rounded, in a PNG."""
    with tf.device("CPU"):
        return tf.io.encode_png(np.round(rgb).astype(np.uint8), compression=1).numpy()


def parse_pixels(serialized: tf.Tensor, size: tuple[int, int]) -> tf.Tensor:
    """One record's photo, as float32 RGB [height, width, 3] from 0 to 255."""
    png = tf.io.parse_single_example(serialized, {"pixels": tf.io.FixedLenFeature([], tf.string)})["pixels"]
    return tf.cast(tf.ensure_shape(tf.io.decode_png(png, 3), [*size, 3]), tf.float32)


def tfds_features(channels: int, pixel_size: Sequence[int] | None = None) -> dict[str, Any]:
    """The same layout, as the `features.json` that tensorflow-datasets reads."""

    def feature(kind: str, **content: Any) -> dict[str, Any]:
        return {"pythonClassName": f"tensorflow_datasets.core.features.{kind}", **content}

    def tensor(width: int, dtype: str) -> dict[str, Any]:
        content = {"shape": {"dimensions": [-1, -1, width]}, "dtype": dtype, "encoding": "bytes"}
        return feature("tensor_feature.Tensor", tensor=content)

    text = feature("text_feature.Text", text={})
    features = {
        "name": text,
        "id": text,
        "captions": feature("sequence_feature.Sequence", sequence={"feature": text, "length": -1}),
        "regions": tensor(channels, "float16"),
        "boxes": tensor(4, "float32"),
    }
    if pixel_size:
        image = {"shape": {"dimensions": [*pixel_size, 3]}, "dtype": "uint8", "encodingFormat": "png"}
        features["pixels"] = feature("image_feature.Image", image=image)
    return feature("features_dict.FeaturesDict", featuresDict={"features": features})
