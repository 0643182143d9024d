"""DETR (Carion et al., 2020) as a Keras model, which keras-hub lacks."""

from typing import Any

import keras
import numpy as np
from keras import layers, ops

from tfrecords_tools.encoders.weights import Weights

STRIDE, WIDTH, HEADS, DEPTH, EPSILON = 32, 256, 8, 6, 1e-5


def build(size: int, policy: str) -> keras.Model:
    """The pretrained detector.

    Args:
        size: The side of the photos, a multiple of `STRIDE`.
        policy: The dtype policy of the ResNet, which does most of the work. The rest is in float32.

    Returns:
        A model from normalized photos to the ResNet's `grid` [B, side, side, 2048], each query's `boxes`
        [B, 100, 4] as centres and sizes, and their `logits` over COCO's classes and "no object".
    """
    weights = Weights.of("facebook/detr-resnet-50")
    images = keras.Input((size, size, 3))
    grid = ops.cast(_resnet(weights / "model.backbone.conv_encoder.model", policy)(images), "float32")

    side = size // STRIDE
    cells = _dense(weights / "model.input_projection", ops.reshape(grid, (-1, side * side, grid.shape[-1])))
    cell_positions = _Table("cell_positions", _sines(side))(cells)
    for block in (weights / "model.encoder.layers" / number for number in range(DEPTH)):
        cells = _attention(block, "self_attn", cells, cell_positions, cells, cell_positions)
        cells = _feed_forward(block, cells)

    positions = _Table("query_positions", weights["model.query_position_embeddings.weight"])(cells)
    x = positions * 0.0
    for block in (weights / "model.decoder.layers" / number for number in range(DEPTH)):
        x = _attention(block, "self_attn", x, positions, x, positions)
        x = _attention(block, "encoder_attn", x, positions, cells, cell_positions)
        x = _feed_forward(block, x)
    x = _norm(weights / "model.decoder.layernorm", x)

    boxes = x
    for number, activation in enumerate(["relu", "relu", "sigmoid"]):
        boxes = _dense(weights / "bbox_predictor.layers" / number, boxes, activation)
    logits = _dense(weights / "class_labels_classifier", x)
    return keras.Model(images, {"grid": grid, "boxes": boxes, "logits": logits}, name="detr")


def _resnet(weights: Weights, policy: str) -> Any:
    """keras-hub's ResNet-50, with the detector's weights."""
    import keras_hub

    blocks = [3, 4, 6, 3]
    model = keras_hub.models.ResNetBackbone(
        [64], [7], [64, 128, 256, 512], blocks, [1, 2, 2, 2], "bottleneck_block", dtype=policy
    )

    def port(layer: str, convolution: Weights, norm: Weights) -> None:
        convolution.into_linear(model.get_layer(f"{layer}_conv"))
        names = ("weight", "bias", "running_mean", "running_var")
        model.get_layer(f"{layer}_bn").set_weights([norm[name] for name in names])

    port("conv1", weights / "conv1", weights / "bn1")
    for stack, count in enumerate(blocks):
        stage = weights / f"layer{stack + 1}"
        port(f"stack{stack}_block0_0", stage / "0.downsample.0", stage / "0.downsample.1")
        for block in range(count):
            for n in (1, 2, 3):
                port(f"stack{stack}_block{block}_{n}", stage / block / f"conv{n}", stage / block / f"bn{n}")
    return model


def _attention(block: Weights, name: str, x: Any, x_positions: Any, y: Any, y_positions: Any) -> Any:
    """A residual attention layer from x to y. Positions join the queries and the keys, but not the values."""
    layer = layers.MultiHeadAttention(HEADS, WIDTH // HEADS, **_options(block / name))
    attended = layer(query=x + x_positions, key=y + y_positions, value=y)
    (block / name).into_attention(layer)
    return _norm(block / f"{name}_layer_norm", x + attended)


def _feed_forward(block: Weights, x: Any) -> Any:
    return _norm(block / "final_layer_norm", x + _dense(block / "fc2", _dense(block / "fc1", x, "relu")))


def _dense(weights: Weights, x: Any, activation: str | None = None) -> Any:
    layer = layers.Dense(len(weights["bias"]), activation, **_options(weights))
    y = layer(x)
    weights.into_linear(layer)
    return y


def _norm(weights: Weights, x: Any) -> Any:
    layer = layers.LayerNormalization(epsilon=EPSILON, **_options(weights))
    y = layer(x)
    weights.into_norm(layer)
    return y


def _options(weights: Weights) -> dict[str, str]:
    """A layer is named as it is in the checkpoint."""
    return {"name": weights.prefix.removeprefix("model.").rstrip(".").replace(".", "_"), "dtype": "float32"}


class _Table(layers.Layer):
    """A matrix of position embeddings, repeated for each photo of its input."""

    def __init__(self, name: str, values: np.ndarray) -> None:
        super().__init__(name=name, dtype="float32")
        self.table = self.add_weight(shape=values.shape, initializer="zeros", name="table")
        self.table.assign(values)

    def call(self, batch: Any) -> Any:
        return ops.tile(ops.expand_dims(self.table, 0), [ops.shape(batch)[0], 1, 1])

    def compute_output_shape(self, input_shape: tuple[int, ...]) -> tuple[int, ...]:
        return (input_shape[0], *self.table.shape)


def _sines(side: int) -> np.ndarray:
    """The cells' positions [side * side, WIDTH]: sines and cosines of the row, then of the column."""
    angles = np.outer(
        np.arange(1, side + 1) / side * 2 * np.pi, 10000 ** -(np.arange(WIDTH // 4) / (WIDTH // 4))
    )
    waves = np.stack([np.sin(angles), np.cos(angles)], axis=-1).reshape(side, -1)
    return np.concatenate([waves.repeat(side, axis=0), np.tile(waves, (side, 1))], axis=-1)
