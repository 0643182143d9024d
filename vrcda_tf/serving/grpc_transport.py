"""TF Serving's gRPC protocol. Its messages are TensorFlow's, so this module imports it."""

from collections.abc import Sequence
from typing import Any

import grpc
import tensorflow as tf
from tensorflow_serving.apis import get_model_metadata_pb2, model_pb2
from tensorflow_serving.apis.prediction_service_pb2_grpc import PredictionServiceStub

from tfrecords_tools.io.errors import UserError
from vrcda_tf.exporting.warm_up import predict_request
from vrcda_tf.inference.servable import DEFAULT, InvalidInputError, Row, rows
from vrcda_tf.serving.transports import Address, Unavailable


class Grpc:
    def __init__(self, address: Address, timeout: float) -> None:
        self._address, self._timeout = address, timeout
        settings = [("grpc.max_receive_message_length", -1)]
        if address.scheme == "grpcs":
            channel = grpc.secure_channel(address.host, grpc.ssl_channel_credentials(), settings)
        else:
            channel = grpc.insecure_channel(address.host, settings)
        self._channel, self._stub = channel, PredictionServiceStub(channel)
        self._version: int | None = None  # That of the last answer.

    def close(self) -> None:
        self._channel.close()

    def predict(self, signature: str, batch: Sequence[Any]) -> list[Row]:
        response = self._ask(self._stub.Predict, predict_request(self._model(signature), batch))
        self._version = response.model_spec.version.value
        return rows({name: tf.make_ndarray(tensor) for name, tensor in response.outputs.items()})

    def input_names(self) -> list[str]:
        request = get_model_metadata_pb2.GetModelMetadataRequest(
            model_spec=self._model(), metadata_field=["signature_def"]
        )
        signatures = get_model_metadata_pb2.SignatureDefMap()
        self._ask(self._stub.GetModelMetadata, request).metadata["signature_def"].Unpack(signatures)
        return list(signatures.signature_def[DEFAULT].inputs)

    def version(self) -> int | None:
        return self._version

    def _model(self, signature: str = "") -> model_pb2.ModelSpec:
        address = self._address
        version = None if address.version is None else {"value": address.version}
        return model_pb2.ModelSpec(
            name=address.name, signature_name=signature, version=version, version_label=address.label
        )

    def _ask(self, method: Any, request: Any) -> Any:
        try:
            return method(request, timeout=self._timeout)
        except grpc.RpcError as error:
            code, message = error.code().name, error.details() or ""
        too_large = code == "RESOURCE_EXHAUSTED" and "larger than max" in message
        if too_large or code in ("INVALID_ARGUMENT", "FAILED_PRECONDITION", "OUT_OF_RANGE"):  # REST's 400.
            raise InvalidInputError(message)
        if code in ("UNAVAILABLE", "DEADLINE_EXCEEDED", "RESOURCE_EXHAUSTED", "INTERNAL", "UNKNOWN"):
            raise Unavailable(f"{code} {message}")
        raise UserError(f"{self._address} answered {code}: {message} Check the model's name and version.")
