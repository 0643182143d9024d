"""DINOv2 small (Oquab et al., 2023), through keras-hub: patch tokens of width 384."""

import numpy as np
import tensorflow as tf

from tfrecords_tools.encoders import weights
from tfrecords_tools.encoders.network import Network

PATCH, WIDTH = 14, 384


def load(size: int, policy: str = "float32") -> Network:
    model, side = (
        weights.backbone("facebook/dinov2-small", policy, image_shape=(size, size, 3)),
        size // PATCH,
    )

    # keras-hub resizes the position table with another filter than the reference, which moves the features.
    first, table = np.split(model.embeddings.position_embeddings.numpy()[0], [1])
    table = np.concatenate([first, weights.resize_positions(table, side)])
    model.embeddings.interpolated_position_embeddings.assign(table[None])

    def apply(images: tf.Tensor) -> tf.Tensor:
        tokens = model({"images": images}, training=False)[:, 1:]  # The first is the class token.
        return tf.reshape(tokens, [-1, side, side, WIDTH])

    return Network(model, apply, (size, size))
