"""Bottom-up regions from DETR: its 36 best boxes, each with its mean ResNet feature."""

import tensorflow as tf

from tfrecords_tools.encoders import detr_model
from tfrecords_tools.encoders.network import Network

REGIONS, MAX_OVERLAP = 36, 0.7


def load(size: int, policy: str = "float32") -> Network:
    model = detr_model.build(size, policy)

    def apply(images: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        found = model(images, training=False)
        # The last class is "no object".
        boxes = best_boxes(found["boxes"], tf.nn.softmax(found["logits"])[..., :-1])
        return pool(found["grid"], boxes), boxes

    return Network(model, apply, (size, size))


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
