"""The vision tower of SigLIP base (Zhai et al., 2023): 14 × 14 patch tokens of width 768."""

from collections.abc import Callable

import tensorflow as tf

from tfrecords_tools.encoders import rotation
from tfrecords_tools.encoders.network import Network
from tfrecords_tools.encoders.transformer import Layer, attention, layer_norm, linear, patches, precise_linear
from tfrecords_tools.encoders.weights import Weights, arrays

REPOSITORY = "google/siglip-base-patch16-224"
PATCH, SIDE, WIDTH, HEADS, DEPTH, EPSILON = 16, 14, 768, 12, 12, 1e-6


def load(policy: str = "float32") -> Network:
    weights = Weights.of(REPOSITORY, policy) / "vision_model"
    return _network(weights, linear(weights / "embeddings.patch_embedding"), lambda x: x)


def load_for_int8() -> Network:
    """The same function as `load`'s, arranged so that int8 moves its features about half as far."""
    weights = Weights(rotation.rotated(arrays(REPOSITORY, "vision_model."), DEPTH, HEADS).__getitem__)
    embed = precise_linear(weights / "embeddings.patch_embedding")
    return _network(weights, embed, linear(weights / rotation.UNROTATE))


def _network(weights: Weights, embed: Layer, finish: Layer) -> Network:
    positions = weights.keep(weights["embeddings.position_embedding.weight"])
    blocks = [_block(weights / "encoder.layers" / number) for number in range(DEPTH)]
    last_norm = layer_norm(weights / "post_layernorm", EPSILON)

    def apply(images: tf.Tensor) -> tf.Tensor:
        x = tf.cast(embed(patches(images, PATCH)), tf.float32)  # The residual stream stays in float32.
        x = tf.reshape(tf.reshape(x, [-1, SIDE * SIDE, WIDTH]) + positions, [-1, WIDTH])
        for block in blocks:
            x = block(x, tf.shape(images)[0])
        return tf.reshape(finish(last_norm(x)), [-1, SIDE, SIDE, WIDTH])

    return Network(apply, weights.variables, mean=(0.5, 0.5, 0.5), deviation=(0.5, 0.5, 0.5))


def _block(weights: Weights) -> Callable[[tf.Tensor, tf.Tensor], tf.Tensor]:
    norm1, norm2 = (layer_norm(weights / f"layer_norm{n}", EPSILON) for n in (1, 2))
    attend = attention(weights / "self_attn", HEADS)
    merge, widen, narrow = (linear(weights / name) for name in ("self_attn.out_proj", "mlp.fc1", "mlp.fc2"))

    def apply(x: tf.Tensor, batch: tf.Tensor) -> tf.Tensor:
        y = norm1(x)
        x += tf.cast(merge(attend(y, y, y, batch)), x.dtype)
        return x + tf.cast(narrow(tf.nn.gelu(widen(norm2(x)), approximate=True)), x.dtype)

    return apply
