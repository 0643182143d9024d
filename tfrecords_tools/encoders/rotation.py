"""Rewrites SigLIP's weights so that the network computes the same function, but loses less in int8.

int8 gives each token and each row of weights one scale, which its largest entry sets, and a few of a
transformer's channels are far larger than the rest. A random rotation spreads them over all the channels.
Here the residual stream x becomes x Q: the layers that write to it are multiplied by Q, and those that read
it by Qᵀ. Q keeps the vector of ones, so it commutes with layer normalization once the gain and the bias have
moved into the next layer. Each attention head's values are rotated likewise. None of it costs time in a run.
"""

from collections.abc import Mapping

import numpy as np

Arrays = dict[str, np.ndarray]  # By their names in the checkpoint. A weight is [outputs, inputs].

UNROTATE = "unrotate"  # The name of the linear layer that must follow the last layer normalization.


def rotated(original: Mapping[str, np.ndarray], depth: int, heads: int) -> Arrays:
    """The arrays of a vision tower with `depth` blocks, rotated, and with the layer `UNROTATE` added."""
    arrays = dict(original)
    width = len(arrays["post_layernorm.weight"])
    random = np.random.default_rng(0)
    stream = _rotation_keeping_ones(width, random)
    values = np.kron(np.eye(heads, dtype=np.float32), _rotation(width // heads, random))

    arrays["embeddings.position_embedding.weight"] = arrays["embeddings.position_embedding.weight"] @ stream
    _rotate_outputs(arrays, "embeddings.patch_embedding", stream)
    for block in (f"encoder.layers.{number}" for number in range(depth)):
        attention = f"{block}.self_attn"
        _absorb_norm(arrays, f"{block}.layer_norm1", [f"{attention}.{x}_proj" for x in "qkv"], stream)
        _rotate_outputs(arrays, f"{attention}.v_proj", values)
        arrays[f"{attention}.out_proj.weight"] = arrays[f"{attention}.out_proj.weight"] @ values
        _rotate_outputs(arrays, f"{attention}.out_proj", stream)
        _absorb_norm(arrays, f"{block}.layer_norm2", [f"{block}.mlp.fc1"], stream)
        _rotate_outputs(arrays, f"{block}.mlp.fc2", stream)
    arrays[f"{UNROTATE}.weight"] = np.eye(width, dtype=np.float32)
    arrays[f"{UNROTATE}.bias"] = np.zeros(width, np.float32)
    _absorb_norm(arrays, "post_layernorm", [UNROTATE], stream)
    return arrays


def _rotate_outputs(arrays: Arrays, layer: str, rotation: np.ndarray) -> None:
    arrays[f"{layer}.weight"] = np.tensordot(rotation.T, arrays[f"{layer}.weight"], 1)
    arrays[f"{layer}.bias"] = arrays[f"{layer}.bias"] @ rotation


def _absorb_norm(arrays: Arrays, norm: str, readers: list[str], rotation: np.ndarray) -> None:
    """Moves a normalization's gain and bias into the layers that read it, whose inputs are now rotated."""
    gain, bias = arrays[f"{norm}.weight"], arrays[f"{norm}.bias"]
    for layer in readers:
        weight = arrays[f"{layer}.weight"]
        arrays[f"{layer}.weight"] = (weight * gain) @ rotation
        arrays[f"{layer}.bias"] = arrays[f"{layer}.bias"] + weight @ bias
    arrays[f"{norm}.weight"], arrays[f"{norm}.bias"] = np.ones_like(gain), np.zeros_like(bias)


def _rotation(size: int, random: np.random.Generator) -> np.ndarray:
    return np.linalg.qr(random.normal(size=(size, size)))[0].astype(np.float32)


def _rotation_keeping_ones(size: int, random: np.random.Generator) -> np.ndarray:
    """An orthogonal matrix from one random basis to another, where both begin with the vector of ones."""
    first, second = (
        np.linalg.qr(np.column_stack([np.ones(size), random.normal(size=(size, size - 1))]))[0]
        for _ in range(2)
    )
    return (first @ second.T).astype(np.float32)
