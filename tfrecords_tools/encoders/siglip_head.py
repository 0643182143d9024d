"""The pooling head of `siglip_base`, which matches a photo's regions with the vectors of `siglip_text`."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import tensorflow as tf

from tfrecords_tools.encoders.siglip import EPSILON, HEADS, REPOSITORY, WIDTH
from tfrecords_tools.encoders.weights import arrays

Arrays = Mapping[str, Any]  # NumPy arrays or variables, by name.


def weights() -> dict[str, np.ndarray]:
    """What `pool` and `logits` need. The head has one fixed query, which is folded into its keys."""
    head, logit = arrays(REPOSITORY, "vision_model.head."), arrays(REPOSITORY, "logit_")
    kernels = head.pop("attention.in_proj_weight").reshape(3, HEADS, -1, WIDTH)
    biases = head.pop("attention.in_proj_bias").reshape(3, HEADS, -1)
    query = (kernels[0] @ head.pop("probe").ravel() + biases[0]) * (WIDTH // HEADS) ** -0.5
    return head | {
        "keys": np.einsum("hd,hdc->hc", query, kernels[1]),
        "values": kernels[2],
        "value_bias": biases[2],
        "scale": np.exp(logit["scale"]),
        "bias": logit["bias"],
    }


def pool(head: Arrays, regions: tf.Tensor, mask: tf.Tensor) -> tf.Tensor:
    """A unit vector [B, C] for regions [B, R, C], which may be pooled to a coarser grid than SigLIP's own."""

    def linear(name: str, x: tf.Tensor) -> tf.Tensor:
        return tf.matmul(x, head[f"{name}.weight"], transpose_b=True) + head[f"{name}.bias"]

    regions = tf.where(mask[..., None], tf.cast(regions, tf.float32), 0.0)
    scores = tf.transpose(tf.matmul(regions, head["keys"], transpose_b=True), [0, 2, 1])
    attended = tf.nn.softmax(tf.where(mask[:, None], scores, -1e9)) @ regions  # [B, heads, C]
    values = tf.reduce_sum(attended[:, :, None] * head["values"], -1) + head["value_bias"]
    x = linear("attention.out_proj", tf.reshape(values, [-1, regions.shape[-1]]))
    mean, variance = tf.nn.moments(x, [-1], keepdims=True)
    normed = (x - mean) * tf.math.rsqrt(variance + EPSILON)
    normed = normed * head["layernorm.weight"] + head["layernorm.bias"]
    x += linear("mlp.fc2", tf.nn.gelu(linear("mlp.fc1", normed), approximate=True))
    return tf.math.l2_normalize(x, -1)


def logits(head: Arrays, images: tf.Tensor, texts: Any) -> tf.Tensor:
    """SigLIP's logits [B, N] for the unit vectors of images [B, C] and of texts [N, C]."""
    return head["scale"] * tf.matmul(images, texts, transpose_b=True) + head["bias"]
