"""The stored record: one `tf.train.Example` an image, laid out as tensorflow-datasets lays out its own."""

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


def serialize(image: CaptionedImage, regions: np.ndarray, boxes: np.ndarray) -> bytes:
    """The record of an image with `regions` [views, R, C] and `boxes` [views, R, 4]."""
    example = tf.train.Example()
    fields = example.features.feature
    for key, texts in {"name": [image.name], "id": [str(image.id)], "captions": image.captions}.items():
        fields[key].bytes_list.value.extend(text.encode() for text in texts)
    for key, array in {"regions": regions.astype("<f2"), "boxes": boxes.astype("<f4")}.items():
        fields[f"{key}/shape"].int64_list.value.extend(array.shape)
        fields[f"{key}/value"].bytes_list.value.append(array.tobytes())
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


def tfds_features(channels: int) -> dict[str, Any]:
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
    return feature("features_dict.FeaturesDict", featuresDict={"features": features})
