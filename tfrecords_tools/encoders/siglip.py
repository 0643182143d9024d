"""The vision towers of SigLIP base (Zhai et al., 2023) and SigLIP 2 base: patch tokens of width 768."""

import functools
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tfrecords_tools.encoders import rotation
from tfrecords_tools.encoders.network import Network
from tfrecords_tools.encoders.weights import Weights, arrays, resize_positions

REPOSITORY = "google/siglip-base-patch16-224"
REPOSITORIES = {"siglip_base": REPOSITORY, "siglip2_base": "google/siglip2-base-patch16-224"}
PATCH, WIDTH, HEADS, DEPTH, EPSILON = 16, 768, 12, 12, 1e-6


def load(name: str, size: int, policy: str = "float32") -> Network:
    tower = _tower(Weights.of(REPOSITORIES[name]) / "vision_model", size, policy)
    images = keras.Input((size, size, 3))
    return _network(images, _blocks(tower, _embed(tower, images)), name)


def load_for_int8(name: str, size: int) -> Network:
    """The same function as `load`'s, arranged so that int8 moves its features less."""
    weights = Weights(rotation.rotated(arrays(REPOSITORIES[name], "vision_model."), DEPTH, HEADS).__getitem__)
    tower = _tower(weights, size, "float32")
    for block in tower.encoder_layers:
        block.layer_norm1 = block.layer_norm2 = _standardize
    images = keras.Input((size, size, 3))

    # An error in the first layer grows the most, so a second convolution adds what int8 rounds off.
    kernel = tower.embedding.patch_embedding.kernel
    exact = kernel.numpy()
    step = abs(exact).max(axis=(0, 1, 2)) / 127
    kernel.assign(np.round(exact / step) * step)
    remainder = keras.layers.Conv2D(WIDTH, PATCH, PATCH, use_bias=False, dtype="float32", name="remainder")
    correction = keras.layers.Reshape((-1, WIDTH), dtype="float32")(remainder(images))
    remainder.kernel.assign(exact - kernel.numpy())

    unrotate = keras.layers.Dense(WIDTH, dtype="float32", name=rotation.UNROTATE)
    tokens = unrotate(_blocks(tower, _embed(tower, images) + correction))
    (weights / rotation.UNROTATE).into_linear(unrotate)
    return _network(images, tokens, name)


def _standardize(x: tf.Tensor) -> tf.Tensor:
    """Layer normalization without a gain and a bias. Keras's layer takes twice as many ops in LiteRT."""
    x = x - tf.reduce_mean(x, -1, keepdims=True)
    return x * tf.math.rsqrt(tf.reduce_mean(tf.square(x), -1, keepdims=True) + EPSILON)


def _tower(weights: Weights, size: int, policy: str) -> Any:
    """keras-hub's encoder, with a checkpoint's weights in all but its pooling head, which is not used."""
    import keras_hub

    # keras-hub spells this activation out, in ops that TensorFlow and LiteRT do not fuse into one.
    gelu = functools.partial(keras.activations.gelu, approximate=True)
    tower = keras_hub.models.SigLIPVisionEncoder(
        PATCH, WIDTH, DEPTH, HEADS, 4 * WIDTH, gelu, EPSILON, image_shape=(size, size, 3), dtype=policy
    )
    (weights / "embeddings.patch_embedding").into_linear(tower.embedding.patch_embedding)
    positions = resize_positions(weights["embeddings.position_embedding.weight"], size // PATCH)
    tower.embedding.position_embedding.set_weights([positions])
    for number, block in enumerate(tower.encoder_layers):
        own = weights / "encoder.layers" / number
        (own / "layer_norm1").into_norm(block.layer_norm1)
        (own / "self_attn").into_attention(block.self_attn)
        (own / "layer_norm2").into_norm(block.layer_norm2)
        (own / "mlp.fc1").into_linear(block.mlp.fc1)
        (own / "mlp.fc2").into_linear(block.mlp.fc2)
    (weights / "post_layernorm").into_norm(tower.post_layer_norm)
    return tower


def _embed(tower: Any, images: Any) -> Any:
    """The patches' embeddings, in their true shape: keras-hub declares one token more than it returns."""
    return keras.ops.reshape(tower.embedding(images), (-1, tower.embedding.num_positions, WIDTH))


def _blocks(tower: Any, tokens: Any) -> Any:
    for block in tower.encoder_layers:
        tokens = block(tokens)
    return tower.post_layer_norm(tokens)


def _network(images: Any, tokens: Any, name: str) -> Network:
    model, size = keras.Model(images, tokens, name=name), images.shape[1]

    def apply(images: tf.Tensor) -> tf.Tensor:
        return tf.reshape(model(images, training=False), [-1, size // PATCH, size // PATCH, WIDTH])

    return Network(model, apply, (size, size), mean=(0.5, 0.5, 0.5), deviation=(0.5, 0.5, 0.5))
