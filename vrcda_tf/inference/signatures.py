"""The three signatures. A run folder is captioned through the very functions that its export holds."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from vrcda_tf.inference.predictor import Predictor
from vrcda_tf.inference.servable import DEFAULT, DETAILS, FEATURES

IMAGE_BYTES = tf.TensorSpec([None], tf.string, "image_bytes")

Tensors = dict[str, tf.Tensor]
Encode = Callable[[tf.Tensor], tuple[tf.Tensor, tf.Tensor]]


def build(
    predictor: Predictor,
    encode: Encode | None,
    photos: tf.TensorSpec = IMAGE_BYTES,
    *,
    is_tuned: bool = False,
) -> dict[str, Any]:
    """A `tf.function` for each signature.

    Args:
        predictor: The decoder.
        encode: From photos to their regions and boxes. Without it, all three signatures take features.
        photos: The form in which `encode` takes photos.
        is_tuned: Whether the encoder is fine-tuned. Then no features from elsewhere fit, and none are taken.
    """

    def best(regions: tf.Tensor, mask: tf.Tensor) -> Tensors:
        found = predictor.captions(regions, mask)
        return {"caption": found.pop("captions")[:, 0], "log_prob": found.pop("log_probs")[:, 0], **found}

    def taking_features(predict: Callable[..., Tensors]) -> Any:
        spec = tf.TensorSpec([None, None, predictor.channels], tf.float32, "features")  # REST has no float16.
        return tf.function(lambda features: predict(*_regions(features)), [spec], autograph=False)

    def taking_photos(predict: Callable[..., Tensors], encode: Encode, with_boxes: bool) -> Any:
        def answer(image_bytes: tf.Tensor) -> Tensors:
            regions, boxes = encode(image_bytes)
            outputs = predict(regions, tf.ones(tf.shape(regions)[:2], tf.bool))
            return outputs | {"boxes": boxes} if with_boxes else outputs

        return tf.function(answer, [photos], autograph=False)

    features = taking_features(best)
    if encode is None:
        return {DEFAULT: features, FEATURES: features, DETAILS: taking_features(predictor.details)}
    return {
        DEFAULT: taking_photos(best, encode, with_boxes=False),
        **({} if is_tuned else {FEATURES: features}),
        DETAILS: taking_photos(predictor.details, encode, with_boxes=True),
    }


def region_mask(features: tf.Tensor) -> tf.Tensor:
    """Which rows of features [B, R, C] are regions [B, R], and not padding.

    A row of zeros is padding. So are rows at the end that each repeat one number, since TF Serving pads a
    batch's shorter inputs with their first value. If that leaves an image no row, it keeps them.
    """
    varied = tf.cast(tf.reduce_max(features, -1) > tf.reduce_min(features, -1), tf.int32)
    mask = tf.reduce_max(tf.abs(features), -1) > 0
    trailing = tf.cumsum(varied, -1, reverse=True) == 0
    mask &= ~trailing | trailing[:, :1]
    return mask | ~tf.reduce_any(mask, -1, keepdims=True)


def _regions(features: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """Features rounded as the records are, and their mask."""
    finite = tf.Assert(tf.reduce_all(tf.math.is_finite(features)), ["The features hold NaN or infinity."])
    with tf.control_dependencies([finite]):
        return tf.saturate_cast(features, tf.float16), region_mask(features)
