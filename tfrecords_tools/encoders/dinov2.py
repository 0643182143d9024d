"""DINOv2 small (Oquab et al., 2023), through keras-hub: 16 × 16 patch tokens of width 384."""

import numpy as np
import tensorflow as tf

from tfrecords_tools.encoders import weights
from tfrecords_tools.encoders.network import Network

SIDE, TRAINED_SIDE, WIDTH = 16, 37, 384


def load(policy: str = "float32") -> Network:
    model = weights.backbone("facebook/dinov2-small", policy, image_shape=(224, 224, 3))

    # keras-hub shrinks the position table with another filter than the reference, which moves the features.
    first, table = np.split(model.embeddings.position_embeddings.numpy()[0], [1])
    shrink = _bicubic(TRAINED_SIDE, SIDE)
    table = np.concatenate([first, np.kron(shrink, shrink) @ table])
    model.embeddings.interpolated_position_embeddings.assign(table[None])

    def apply(images: tf.Tensor) -> tf.Tensor:
        tokens = model({"images": images}, training=False)[:, 1:]  # The first is the class token.
        return tf.reshape(tokens, [-1, SIDE, SIDE, WIDTH])

    return Network(apply, [v.value for v in model.variables])


def _bicubic(inputs: int, outputs: int, a: float = -0.75) -> np.ndarray:
    """The matrix [outputs, inputs] of PyTorch's bicubic resize: Keys's kernel, with the edges repeated."""
    taps = np.arange(-2, inputs + 2)
    d = abs((np.arange(outputs)[:, None] + 0.5) * inputs / outputs - 0.5 - taps)
    kernel = np.select([d < 1, d < 2], [(a + 2) * d**3 - (a + 3) * d**2 + 1, a * (d - 1) * (d - 2) ** 2])
    return kernel @ np.eye(inputs)[taps.clip(0, inputs - 1)]
