"""The built-in encoders that keras-hub loads by itself."""

import numpy as np
import tensorflow as tf

from tfrecords_tools.encoders import weights
from tfrecords_tools.encoders.network import Network

_DINOV2_PATCH, _DINOV2_WIDTH = 14, 384


def resnet(name: str, size: int, policy: str = "float32") -> Network:
    """timm's ImageNet ResNets: the last stage's grid, with a cell for each 32 pixels."""
    model = weights.backbone(f"timm/{name}.a1_in1k", policy)
    return Network(model, lambda images: model(images, training=False), (size, size))


def dinov2(size: int, policy: str = "float32") -> Network:
    """DINOv2 small (Oquab et al., 2023): a grid of patch tokens."""
    model = weights.backbone("facebook/dinov2-small", policy, image_shape=(size, size, 3))
    side = size // _DINOV2_PATCH
    # keras-hub resizes the position table with another filter than the reference, which moves the features.
    first, table = np.split(model.embeddings.position_embeddings.numpy()[0], [1])
    table = np.concatenate([first, weights.resize_positions(table, side)])
    model.embeddings.interpolated_position_embeddings.assign(table[None])

    def apply(images: tf.Tensor) -> tf.Tensor:
        tokens = model({"images": images}, training=False)[:, 1:]  # The first is the class token.
        return tf.reshape(tokens, [-1, side, side, _DINOV2_WIDTH])

    return Network(model, apply, (size, size))
