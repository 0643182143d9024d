"""An encoder that runs in TensorFlow."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from tfrecords_tools import keras_setup
from tfrecords_tools.encoders import (
    backbones,
    blocks,
    detr,
    graph_pixels,
    hub_backbone,
    keras_file,
    pixels,
    siglip,
)
from tfrecords_tools.encoders.network import Network
from tfrecords_tools.encoders.spec import (
    BUILT_IN,
    HUB_SCHEME,
    MAX_REGIONS,
    EncoderPrecision,
    EncoderSpec,
    Tuned,
)
from tfrecords_tools.io.errors import require

_NETWORKS: dict[str, Callable[[int, str], Network]] = {  # Each takes an image size and a Keras dtype policy.
    "resnet18": functools.partial(backbones.resnet, "resnet18"),
    "resnet50": functools.partial(backbones.resnet, "resnet50"),
    "dinov2_small": backbones.dinov2,
    "siglip_base": functools.partial(siglip.load, "siglip_base"),
    "siglip2_base": functools.partial(siglip.load, "siglip2_base"),
    "detr": detr.load,
}


class Encoder:
    """`read` decodes a photo, and `encode` maps RGB [B, height, width, 3] to regions and their boxes.

    Regions are float16 [B, R, C]. Boxes are float32 [B, R, 4]: x1 y1 x2 y2, as fractions of the photo.
    `model` is the Keras model inside. A fine-tuned one has learnt from stored pixels, which are whole
    numbers, so it has `rounds_pixels`.
    """

    def __init__(
        self,
        network: Network,
        grid: int | None = None,
        precision: EncoderPrecision = "float32",
        rounds_pixels: bool = False,
    ) -> None:
        self._network, self._grid, self.precision = network, grid, precision
        self._rounds_pixels = rounds_pixels
        self.model, self.size = network.model, network.size
        self.variables = [variable.value for variable in network.model.variables]
        self.encode = tf.function(
            self._encode, input_signature=[tf.TensorSpec([None, *network.size, 3])], autograph=False
        )
        _, self.regions, self.channels = self.encode.get_concrete_function().output_shapes[0]
        require(
            self.regions <= MAX_REGIONS,
            f"The encoder has {self.regions:,} regions, and the limit is {MAX_REGIONS:,}. "
            "Pool them with --grid.",
        )

    def __call__(self, image_bytes: Any) -> tuple[tf.Tensor, tf.Tensor]:
        """`encode` for JPEG or PNG bytes [B], all in core ops, as a SavedModel needs."""
        return self.encode(graph_pixels.decode(tf.convert_to_tensor(image_bytes), self.size))

    def read(self, photo: bytes) -> np.ndarray:
        """A photo file's bytes to RGB [height, width, 3]."""
        return pixels.decode(photo, self.size, reduced=self.precision != "float32")

    @property
    def preprocessing(self) -> dict[str, Any]:
        """What is done to a photo before the network sees it."""
        network = self._network
        resize = "squash, bicubic, antialiased"
        return {"size": network.size, "resize": resize, "mean": network.mean, "deviation": network.deviation}

    def encode_float(self, rgb: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """`encode` before the regions are rounded to float16, which LiteRT has no op for."""
        rgb = tf.round(rgb) if self._rounds_pixels else rgb
        with keras_setup.channels_last():
            output = self._network.apply((rgb / 255 - self._network.mean) / self._network.deviation)
        regions, boxes = output if isinstance(output, tuple) else (output, None)
        regions = tf.cast(regions, tf.float32)
        if regions.shape.rank == 4:
            regions, cells = _pool(regions, self._grid)
            boxes = tf.tile(cells[None], [tf.shape(regions)[0], 1, 1])
        else:
            require(self._grid is None, "This encoder's regions are not a grid. Leave out --grid.")
        if boxes is None:
            boxes = tf.zeros([tf.shape(regions)[0], regions.shape[1], 4])
        return regions, boxes

    def _encode(self, rgb: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        regions, boxes = self.encode_float(rgb)
        return tf.saturate_cast(regions, tf.float16), boxes


def load(spec: EncoderSpec, precision: EncoderPrecision = "float32", tuned: Tuned = None) -> Encoder:
    """Builds an encoder that runs in TensorFlow. Its weights are downloaded on first use."""
    with keras_setup.channels_last():
        network = _network(spec, "mixed_bfloat16" if precision == "bfloat16" else "float32")
    if tuned:
        blocks.assign(network.model, tuned)
    return Encoder(network, spec.grid, precision, rounds_pixels=bool(tuned))


def _network(spec: EncoderSpec, policy: str) -> Network:
    if spec.file:
        return keras_file.load(spec.file, spec.image_size, policy)
    if spec.network.startswith(HUB_SCHEME):
        repository, _, revision = spec.network.removeprefix(HUB_SCHEME).partition("@")
        return hub_backbone.load(repository, revision, spec.image_size, policy)
    require(spec.network in _NETWORKS, f"The encoder {spec.name} is from a newer vrcda. Upgrade vrcda.")
    return _NETWORKS[spec.network](spec.image_size or BUILT_IN[spec.network].image_size, policy)


def _pool(grid: tf.Tensor, side: int | None) -> tuple[tf.Tensor, np.ndarray]:
    """Adaptive average pooling of [B, rows, columns, C]: regions [B, R, C] row by row, and boxes [R, 4]."""
    _, rows, columns, channels = grid.shape
    require(
        (side or 0) <= min(rows, columns),
        f"--grid={side} is finer than this encoder's own {rows} x {columns} grid. Give a smaller one.",
    )
    regions = tf.reshape(grid, [-1, rows * columns, channels])
    down, across = side or rows, side or columns
    if (down, across) != (rows, columns):
        regions = tf.matmul(np.kron(_windows(rows, down), _windows(columns, across)), regions)
    cells = [
        (x / across, y / down, (x + 1) / across, (y + 1) / down) for y in range(down) for x in range(across)
    ]
    return regions, np.array(cells, np.float32)


def _windows(inputs: int, outputs: int) -> np.ndarray:
    """The matrix [outputs, inputs] by which each output averages the inputs that it touches."""
    output, position = np.ogrid[:outputs, :inputs]
    touches = (position * outputs < (output + 1) * inputs) & ((position + 1) * outputs > output * inputs)
    return (touches / touches.sum(axis=1, keepdims=True)).astype(np.float32)
