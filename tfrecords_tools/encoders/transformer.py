"""The parts of a frozen transformer.

Tokens are kept as one matrix [B * T, D], since TensorFlow fuses a plain product with its bias and activation.
"""

from collections.abc import Callable

import numpy as np
import tensorflow as tf

from tfrecords_tools.encoders.weights import Weights

Layer = Callable[[tf.Tensor], tf.Tensor]


def linear(weights: Weights, scale: np.ndarray | float = 1.0) -> Layer:
    """`(x Wᵀ + b) * scale` in `weights.dtype`. A convolution's kernel is flattened like `patches`."""
    kernel = weights.keep(_kernel(weights) * scale, weights.dtype)
    bias = weights.keep(weights["bias"] * scale, weights.dtype)
    return lambda x: tf.nn.bias_add(tf.matmul(tf.cast(x, weights.dtype), kernel), bias)


def precise_linear(weights: Weights) -> Layer:
    """`linear` whose weights survive int8: a second product adds what rounding takes from the first."""
    kernel = _kernel(weights)
    step = abs(kernel).max(axis=0) / 127
    rounded = np.round(kernel / step) * step
    coarse, fine, bias = (weights.keep(array) for array in (rounded, kernel - rounded, weights["bias"]))
    return lambda x: tf.nn.bias_add(tf.matmul(x, coarse), bias) + tf.matmul(x, fine)


def _kernel(weights: Weights) -> np.ndarray:
    kernel = np.moveaxis(weights["weight"], (0, 1), (-1, -2))
    return kernel.reshape(-1, kernel.shape[-1])


def layer_norm(weights: Weights, epsilon: float) -> Layer:
    gain, bias = weights.keep(weights["weight"]), weights.keep(weights["bias"])

    def apply(x: tf.Tensor) -> tf.Tensor:
        x = x - tf.reduce_mean(x, -1, keepdims=True)
        return x * tf.math.rsqrt(tf.reduce_mean(tf.square(x), -1, keepdims=True) + epsilon) * gain + bias

    return apply


def attention(
    weights: Weights, heads: int, names: tuple[str, ...] = ("q_proj", "k_proj", "v_proj")
) -> Callable[..., tf.Tensor]:
    """Multi-head attention within each of `batch` images, short of its output projection."""
    query, key, value = (weights / name for name in names)
    width = len(query["bias"])
    projections = linear(query, (width // heads) ** -0.5), linear(key), linear(value)

    def apply(queries: tf.Tensor, keys: tf.Tensor, values: tf.Tensor, batch: tf.Tensor) -> tf.Tensor:
        q, k, v = (
            tf.transpose(tf.reshape(project(x), [batch, -1, heads, width // heads]), [0, 2, 1, 3])
            for project, x in zip(projections, (queries, keys, values), strict=True)
        )
        mixed = tf.matmul(tf.nn.softmax(tf.matmul(q, k, transpose_b=True)), v)  # [B, heads, T, D / heads]
        return tf.reshape(tf.transpose(mixed, [0, 2, 1, 3]), [-1, width])

    return apply


def patches(images: tf.Tensor, side: int) -> tf.Tensor:
    """Images [B, height, width, 3] to their patches [B * T, side * side * 3], row by row."""
    rows = tf.reshape(images, [-1, side, images.shape[2] // side, side * 3])
    return tf.reshape(tf.transpose(rows, [0, 2, 1, 3]), [-1, side * side * 3])
