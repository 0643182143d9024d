"""A user's own Keras model, from a `.keras` file. It is given RGB values from 0 to 255."""

import functools
import os
import pathlib
import tempfile
from typing import Any

import keras
import tensorflow as tf

from tfrecords_tools.encoders.network import Network
from tfrecords_tools.encoders.spec import read_model
from tfrecords_tools.io.errors import UserError, require


def load(path: str, size: int | None, policy: str) -> Network:
    model = _read(path)
    for layer in model._flatten_layers():  # Nothing public reaches the layers inside other layers.
        if policy != "float32" and layer.dtype_policy.name == "float32":
            layer.dtype_policy = policy
        is_grouped = isinstance(layer, keras.layers.Conv2D) and layer.groups > 1
        if is_grouped and layer.data_format == "channels_last":
            layer.convolution_op = functools.partial(_grouped_convolution, layer)
    inputs = getattr(model, "inputs", None)  # A subclassed model declares none.
    shapes = [tensor.shape for tensor in inputs] if inputs else [(None, None, None, 3)]
    require(
        len(shapes) == 1 and len(shapes[0]) == 4 and shapes[0][3] in (3, None),
        f"{path} takes {' and '.join(map(str, shapes))}. An encoder takes photos: (None, height, width, 3).",
    )

    def apply(images: tf.Tensor) -> tf.Tensor | tuple[tf.Tensor, tf.Tensor]:
        if isinstance(model, keras.Function):
            images = keras.tree.pack_sequence_as(model.input, [images])
        output = model(images, training=False)
        tensors = keras.tree.flatten(output)
        if isinstance(output, dict) and output.keys() == {"regions", "boxes"}:
            tensors = [output["regions"], output["boxes"]]
        sizes = [tuple(tensor.shape[1:]) for tensor in tensors]
        alone = len(sizes) == 1 and len(sizes[0]) in (1, 2, 3)
        boxed = len(sizes) == 2 and len(sizes[0]) == 2 and sizes[1] == (sizes[0][0], 4)
        require(
            (alone or boxed) and None not in sizes[0],
            f"{path} returns {' and '.join(map(str, sizes))} for a photo. An encoder returns a grid "
            "(rows, columns, C), regions (R, C), regions and their boxes (R, 4), or one vector (C,).",
        )
        if boxed:
            return tensors[0], tf.cast(tensors[1], tf.float32)
        return tensors[0][:, None] if len(sizes[0]) == 1 else tensors[0]

    height, width = (side or size or 224 for side in shapes[0][1:3])
    require(
        size is None or height == width == size,
        f"{path} takes photos of {height} x {width} pixels only. Leave out --image_size.",
    )
    return Network(model, apply, (height, width), (0, 0, 0), (1 / 255,) * 3)


def _grouped_convolution(layer: Any, inputs: tf.Tensor, kernel: Any) -> tf.Tensor:
    """A grouped convolution in plain ops. Keras compiles its own with XLA, which TF Serving turns off."""
    kernel = keras.ops.convert_to_tensor(kernel)
    if kernel.shape[2] == 1 and len(set(layer.strides)) == 1:  # As in ConvNeXt.
        kernel = tf.reshape(kernel, [*kernel.shape[:2], layer.groups, -1])
        return keras.ops.depthwise_conv(
            inputs, kernel, layer.strides, layer.padding, "channels_last", layer.dilation_rate
        )
    padding = layer.padding.upper()
    groups = zip(tf.split(inputs, layer.groups, -1), tf.split(kernel, layer.groups, -1), strict=True)
    outputs = [
        tf.nn.convolution(x, k, layer.strides, padding, dilations=layer.dilation_rate) for x, k in groups
    ]
    return tf.concat(outputs, -1)


def _read(path: str) -> Any:
    content = read_model(path)
    with tempfile.TemporaryDirectory() as folder:
        copy = pathlib.Path(folder, os.path.basename(path))
        copy.write_bytes(content)
        try:
            return keras.saving.load_model(copy, compile=False, safe_mode=True)
        except Exception as error:  # Each layer's `from_config` raises its own kinds.
            cause = str(error).rpartition("Exception encountered: ")[2].replace(str(copy), path)
            raise UserError(
                f"Keras cannot load {path}: {cause.partition('. ')[0][:300]}. Save it with `model.save` in "
                "Keras 3, from layers of keras or keras-hub, with no Python lambda."
            ) from None
