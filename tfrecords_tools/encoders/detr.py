"""Bottom-up regions from DETR (Carion et al., 2020): its 36 best boxes, each with its mean ResNet feature."""

from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from tfrecords_tools.encoders.network import Network
from tfrecords_tools.encoders.transformer import attention, layer_norm, linear
from tfrecords_tools.encoders.weights import Weights

SIZE, SIDE, CHANNELS = 480, 15, 2048  # Of the photo, and of the ResNet's grid.
QUERIES, WIDTH, HEADS, DEPTH, EPSILON = 100, 256, 8, 6, 1e-5
REGIONS, MAX_OVERLAP = 36, 0.7


def load(policy: str = "float32") -> Network:
    """The dtype policy is the ResNet's, which does most of the work. Boxes are found in float32."""
    weights = Weights.of("facebook/detr-resnet-50")
    resnet = _resnet(weights / "model.backbone.conv_encoder.model", policy)
    detect = _detector(weights)

    def apply(images: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        grid = tf.cast(resnet(images, training=False), tf.float32)
        boxes = best_boxes(*detect(grid))
        return pool(grid, boxes), boxes

    return Network(apply, [*(v.value for v in resnet.variables), *weights.variables], (SIZE, SIZE))


def best_boxes(boxes: tf.Tensor, probabilities: tf.Tensor) -> tf.Tensor:
    """The surest distinct boxes [B, REGIONS, 4], from centres and sizes. The whole photo fills the rest."""
    import keras_cv

    corners = tf.clip_by_value(keras_cv.bounding_box.convert_format(boxes, "center_xywh", "xyxy"), 0.0, 1.0)
    suppress = keras_cv.layers.NonMaxSuppression(
        "xyxy",
        from_logits=False,
        iou_threshold=MAX_OVERLAP,
        confidence_threshold=0.0,
        max_detections=REGIONS,
        dtype="float32",
    )
    kept = suppress(corners, probabilities)
    found = tf.sequence_mask(kept["num_detections"], REGIONS)
    return tf.ensure_shape(
        tf.where(found[..., None], kept["boxes"], [0.0, 0.0, 1.0, 1.0]), [None, REGIONS, 4]
    )


def pool(grid: tf.Tensor, boxes: tf.Tensor) -> tf.Tensor:
    """The mean of a grid [B, side, side, C] over each box [B, R, 4]. A cell counts by its area inside."""
    _, side, _, channels = grid.shape
    edges = tf.linspace(0.0, 1.0, side + 1)
    starts, ends = tf.maximum(boxes[..., :2, None], edges[:-1]), tf.minimum(boxes[..., 2:, None], edges[1:])
    across, down = tf.unstack(tf.nn.relu(ends - starts), axis=2)  # Each [B, R, side].
    areas = tf.reshape(down[..., None] * across[..., None, :], [-1, boxes.shape[1], side * side])
    shares = tf.math.divide_no_nan(areas, tf.reduce_sum(areas, -1, keepdims=True))
    return tf.matmul(shares, tf.reshape(grid, [-1, side * side, channels]))


def _resnet(weights: Weights, policy: str) -> Any:
    """keras-hub's ResNet-50, with the detector's weights."""
    import keras_hub

    blocks = [3, 4, 6, 3]
    model = keras_hub.models.ResNetBackbone(
        [64], [7], [64, 128, 256, 512], blocks, [1, 2, 2, 2], "bottleneck_block", dtype=policy
    )

    def port(layer: str, convolution: Weights, norm: Weights) -> None:
        model.get_layer(f"{layer}_conv").set_weights([convolution["weight"].transpose(2, 3, 1, 0)])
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


def _detector(weights: Weights) -> Callable[[tf.Tensor], tuple[tf.Tensor, tf.Tensor]]:
    """From the grid to each query's box [B, QUERIES, 4] and the probabilities of COCO's classes."""
    project = linear(weights / "model.input_projection")
    places = weights.keep(_sines()), weights.keep(weights["model.query_position_embeddings.weight"])
    encoder = [
        (_attending(layer, "self_attn"), _feeding(layer))
        for layer in (weights / "model.encoder.layers" / n for n in range(DEPTH))
    ]
    decoder = [
        (_attending(layer, "self_attn"), _attending(layer, "encoder_attn"), _feeding(layer))
        for layer in (weights / "model.decoder.layers" / n for n in range(DEPTH))
    ]
    last_norm = layer_norm(weights / "model.decoder.layernorm", EPSILON)
    classify = linear(weights / "class_labels_classifier")
    box1, box2, box3 = (linear(weights / "bbox_predictor.layers" / n) for n in range(3))

    def apply(grid: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        batch = tf.shape(grid)[0]
        cell_places, query_places = (tf.tile(table, [batch, 1]) for table in places)
        cells = project(tf.reshape(grid, [-1, CHANNELS]))
        for attend, feed in encoder:
            cells = feed(attend(cells, cell_places, cells, cell_places, batch))
        x = tf.zeros_like(query_places)
        for attend, look, feed in decoder:
            x = attend(x, query_places, x, query_places, batch)
            x = feed(look(x, query_places, cells, cell_places, batch))
        x = last_norm(x)
        boxes = tf.sigmoid(box3(tf.nn.relu(box2(tf.nn.relu(box1(x))))))
        classes = tf.nn.softmax(classify(x))[:, :-1]  # The last class is "no object".
        return tf.reshape(boxes, [-1, QUERIES, 4]), tf.reshape(classes, [-1, QUERIES, classes.shape[-1]])

    return apply


def _attending(weights: Weights, name: str) -> Callable[..., tf.Tensor]:
    """A residual attention layer. Positions join the queries and the keys, but not the values."""
    attend, merge = attention(weights / name, HEADS), linear(weights / name / "out_proj")
    norm = layer_norm(weights / f"{name}_layer_norm", EPSILON)
    return lambda x, x_places, y, y_places, batch: norm(
        x + merge(attend(x + x_places, y + y_places, y, batch))
    )


def _feeding(weights: Weights) -> Callable[[tf.Tensor], tf.Tensor]:
    widen, narrow = linear(weights / "fc1"), linear(weights / "fc2")
    norm = layer_norm(weights / "final_layer_norm", EPSILON)
    return lambda x: norm(x + narrow(tf.nn.relu(widen(x))))


def _sines() -> np.ndarray:
    """The cells' positions [SIDE * SIDE, WIDTH]: sines and cosines of the row, then of the column."""
    angles = np.outer(
        np.arange(1, SIDE + 1) / SIDE * 2 * np.pi, 10000 ** -(np.arange(WIDTH // 4) / (WIDTH // 4))
    )
    waves = np.stack([np.sin(angles), np.cos(angles)], axis=-1).reshape(SIDE, -1)
    return np.concatenate([waves.repeat(SIDE, axis=0), np.tile(waves, (SIDE, 1))], axis=-1)
