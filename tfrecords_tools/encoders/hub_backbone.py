"""Any image backbone that keras-hub can load from Hugging Face, with the normalization that it states."""

import math
import os
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tfrecords_tools.encoders import hub
from tfrecords_tools.encoders.network import Network
from tfrecords_tools.io import storage
from tfrecords_tools.io.errors import UserError, require

_REMEDY = (
    "Give --encoder an image backbone that keras-hub supports, such as hf://google/vit-base-patch16-224."
)


def load(repository: str, revision: str, size: int | None, policy: str = "float32") -> Network:
    import keras_hub

    config_path = hub.fetch(repository, "config.json", revision)
    config = storage.read_json(config_path)
    try:  # Before the weights are downloaded, so that a language model is refused at once.
        own_size, mean, deviation = _expected_input(repository, revision, config)
    except (hub.NoSuchFile, KeyError, TypeError):
        raise UserError(f"hf://{repository} does not say how to normalize a photo. {_REMEDY}") from None
    height, width = (size, size) if size else own_size
    _fetch_weights(repository, revision, is_keras="registered_name" in config)
    try:
        folder = os.path.dirname(config_path)
        model = keras_hub.models.Backbone.from_preset(folder, image_shape=(height, width, 3), dtype=policy)
    except Exception as error:  # Each converter raises its own kinds.
        cause = str(error).strip().partition("\n")[0].partition(". ")[0][:300].rstrip(".")
        remedy = "If the model has one fixed size, leave out --image_size." if size else _REMEDY
        raise UserError(f"keras-hub cannot load hf://{repository}: {cause}. {remedy}") from error
    require(
        len(model.inputs) == len(model.outputs) == 1 and len(model.outputs[0].shape) in (3, 4),
        f"hf://{repository} does not map a photo alone to one grid of features. {_REMEDY}",
    )

    def apply(images: tf.Tensor) -> tf.Tensor:
        inputs = keras.tree.pack_sequence_as(model.input, [images])
        (output,) = keras.tree.flatten(model(inputs, training=False))
        if output.shape.rank == 4 or height != width:
            return output
        side = math.isqrt(output.shape[1])  # A transformer's class and register tokens precede its patches.
        return tf.reshape(output[:, -side * side :], [-1, side, side, output.shape[2]])

    mean, deviation = (tuple(np.broadcast_to(v, 3).tolist()) for v in (mean, deviation))
    return Network(model, apply, (height, width), mean, deviation)


def _expected_input(repository: str, revision: str, config: dict[str, Any]) -> tuple[Any, Any, Any]:
    """A `Network`'s size, mean and deviation, as timm, keras-hub itself or transformers states them."""
    if timm := config.get("pretrained_cfg"):
        return timm["input_size"][1:], timm["mean"], timm["std"]
    if "registered_name" in config:
        stated = storage.read_json(hub.fetch(repository, "image_converter.json", revision))["config"]
        scale, offset = 255 * np.array(stated.get("scale") or 1.0), np.array(stated.get("offset") or 0.0)
        return stated.get("image_size") or (224, 224), -offset / scale, 1 / scale
    stated = storage.read_json(hub.fetch(repository, "preprocessor_config.json", revision))
    size = stated["crop_size"] if stated.get("do_center_crop") else stated["size"]
    if isinstance(size, dict):
        size = size.get("shortest_edge") or (size["height"], size["width"])
    size = (size, size) if isinstance(size, int) else size
    if not stated.get("do_normalize", True):
        return size, 0.0, 1.0
    return size, stated["image_mean"], stated["image_std"]


def _fetch_weights(repository: str, revision: str, is_keras: bool) -> None:
    """Downloads one file of weights, or else an index and the shards that it names."""
    whole = "model.weights.h5" if is_keras else "model.safetensors"
    index_name = "model.weights.json" if is_keras else "model.safetensors.index.json"
    try:
        hub.fetch(repository, whole, revision)
    except hub.NoSuchFile as no_whole_file:
        try:
            index = hub.fetch(repository, index_name, revision)
        except hub.NoSuchFile:
            raise UserError(f"{no_whole_file} {_REMEDY}") from None
        for shard in sorted(set(keras.tree.flatten(storage.read_json(index)["weight_map"]))):
            hub.fetch(repository, shard, revision)
