"""What each kind of encoder provides."""

import dataclasses
from collections.abc import Callable

import keras
import tensorflow as tf

IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_DEVIATION = (0.229, 0.224, 0.225)


@dataclasses.dataclass(frozen=True)
class Network:
    """A Keras model, and the input that it expects: `(RGB / 255 - mean) / deviation`.

    `apply` maps that input [B, height, width, 3] to a grid [B, rows, columns, C], to regions [B, R, C],
    or to a pair of regions and their boxes [B, R, 4].
    """

    model: keras.Model  # Holds every weight.
    apply: Callable[[tf.Tensor], tf.Tensor | tuple[tf.Tensor, tf.Tensor]]
    size: tuple[int, int]
    mean: tuple[float, ...] = IMAGENET_MEAN
    deviation: tuple[float, ...] = IMAGENET_DEVIATION
