"""TF Serving's REST bodies, as the local server reads and writes them."""

import base64
import dataclasses
import json
from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf
from google.protobuf import json_format
from tensorflow.core.protobuf import meta_graph_pb2

from tfrecords_tools.io.errors import UserError, require
from vrcda_tf.inference import inputs
from vrcda_tf.inference.export_folder import MODEL_NAME
from vrcda_tf.inference.servable import NO_PHOTOS, Row, Servable
from vrcda_tf.inference.signatures import DEFAULT

MAX_VALUES = 4_000_000  # In one body: 16 images of 100 × 2048 features fit.
MAX_CONTAINERS = 100_000  # Lists and objects, which cost more to read.


class TooLarge(UserError):
    """A request past one of the stated limits."""


@dataclasses.dataclass(frozen=True)
class Prediction:
    """A request to predict."""

    signature: str
    items: list[Any]  # Each a photo's bytes as they were sent, or features [R, C].
    in_rows: bool

    @classmethod
    def read(cls, body: bytes, servable: Servable) -> "Prediction":
        request = _json(body)
        signature = request.get("signature_name", "")
        require(isinstance(signature, str), "'signature_name' must be a string.")
        signature = signature or DEFAULT
        require(
            signature in servable.functions,
            f'Serving signature name: "{signature[:80]}" not found in signature def',
        )
        in_rows, name = "instances" in request, servable.input_name(signature)
        require(in_rows != ("inputs" in request), "Give exactly one of the keys 'instances' and 'inputs'.")
        values = request["instances"] if in_rows else _named(request["inputs"], name, servable)
        require(isinstance(values, list) and values, "Give a list, with one value for each image.")
        values = [_named(value, name, servable) for value in values]
        if name == "features":
            return cls(signature, [inputs.features(value, servable.channels) for value in values], in_rows)
        return cls(signature, [_bytes(value) for value in values], in_rows)

    def answer(self, rows: Sequence[Row]) -> dict[str, Any]:
        plain = [{name: _plain(value) for name, value in row.items()} for row in rows]
        if self.in_rows:
            return {"predictions": plain}
        return {"outputs": {name: [row[name] for row in plain] for name in plain[0]}}


def metadata(servable: Servable, version: int) -> dict[str, Any]:
    signatures = {name: _signature(function) for name, function in servable.functions.items()}
    return {
        "model_spec": {"name": MODEL_NAME, "signature_name": "", "version": str(version)},
        "metadata": {"signature_def": {"signature_def": signatures}},
    }


def _json(body: bytes) -> dict[str, Any]:
    if body.count(b",") > MAX_VALUES or body.count(b"[") + body.count(b"{") > MAX_CONTAINERS:
        raise TooLarge(f"The body has over {MAX_VALUES:,} values or {MAX_CONTAINERS:,} lists and objects.")
    try:
        request = json.loads(body)
    except (ValueError, RecursionError) as error:
        raise UserError(f"JSON Parse error: {error}") from None
    require(isinstance(request, dict), "The body must be a JSON object.")
    return request


def _named(value: Any, name: str, servable: Servable) -> Any:
    """A signature's only input may be given with its name or without."""
    if not isinstance(value, dict):
        return value
    require(servable.takes_photos or not value.keys() & {"b64", "image_bytes"}, NO_PHOTOS)
    require(value.keys() in ({name}, {"b64"}), f"This signature has one input, named {name}.")
    return value.get(name, value)


def _bytes(value: Any) -> bytes:
    encoded = value.get("b64") if isinstance(value, dict) else None
    if not isinstance(encoded, str):
        raise UserError('Give each photo as {"b64": "its bytes in base64"}.')
    encoded = encoded.replace("\n", "").replace("\r", "").replace(" ", "")
    try:
        return base64.b64decode(encoded + "=" * (-len(encoded) % 4), validate=True)
    except ValueError:
        raise UserError("Unable to base64 decode") from None


def _plain(value: Any) -> Any:
    if isinstance(value, bytes):
        return value.decode()
    return [_plain(item) for item in value] if value.dtype == np.object_ else value.tolist()


def _signature(function: Any) -> dict[str, Any]:
    if isinstance(function, tf.types.experimental.PolymorphicFunction):
        function = function.get_concrete_function()

    def describe(tensor: tf.Tensor) -> meta_graph_pb2.TensorInfo:
        dtype, shape = tensor.dtype.as_datatype_enum, tensor.shape.as_proto()
        return meta_graph_pb2.TensorInfo(name=tensor.name, dtype=dtype, tensor_shape=shape)

    definition = meta_graph_pb2.SignatureDef(
        inputs={function.inputs[0].op.name: describe(function.inputs[0])},
        outputs=dict(zip(sorted(function.structured_outputs), map(describe, function.outputs), strict=True)),
        method_name=tf.saved_model.PREDICT_METHOD_NAME,
    )
    return json_format.MessageToDict(
        definition, always_print_fields_with_no_presence=True, preserving_proto_field_name=True
    )
