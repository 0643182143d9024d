"""TF Serving's two protocols. Each makes one attempt, and sorts a failure into one of three kinds.

`Refused` blames an input, `Unavailable` may pass, and any other `UserError` is the address's fault.
"""

import base64
from collections.abc import Sequence
from typing import Any

import grpc
import httpx
import numpy as np
import tensorflow as tf
from tensorflow_serving.apis import get_model_metadata_pb2, model_pb2
from tensorflow_serving.apis.prediction_service_pb2_grpc import PredictionServiceStub

from tfrecords_tools.io.errors import UserError
from vrcda_tf.exporting.deployment import predict_request
from vrcda_tf.inference.servable import Refused, Row, rows
from vrcda_tf.inference.signatures import DEFAULT
from vrcda_tf.serving.address import Address


class Unavailable(UserError):
    """A server is away, busy or silent."""


class Rest:
    def __init__(self, address: Address, timeout: float) -> None:
        self._url, self._http = str(address), httpx.Client(timeout=timeout)
        self.close = self._http.close

    def predict(self, signature: str, batch: Sequence[Any]) -> list[Row]:
        instances = [
            {"b64": base64.b64encode(item).decode()} if isinstance(item, bytes) else item.tolist()
            for item in batch
        ]
        answer = self._ask("POST", ":predict", json={"signature_name": signature, "instances": instances})
        return [{name: _array(value) for name, value in row.items()} for row in answer["predictions"]]

    def input_names(self) -> list[str]:
        signatures = self._ask("GET", "/metadata")["metadata"]["signature_def"]["signature_def"]
        return list(signatures[DEFAULT]["inputs"])

    def _ask(self, method: str, suffix: str, **content: Any) -> Any:
        try:
            response = self._http.request(method, self._url + suffix, **content)
        except httpx.TransportError as error:
            raise Unavailable(str(error) or type(error).__name__) from None
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            raise UserError(f"{self._url} cannot be asked: {error}") from None
        if response.is_success:
            return response.json()
        try:
            message = str(response.json()["error"])
        except (ValueError, KeyError, TypeError):  # TF Serving escapes it as C does, which may not be JSON.
            message = " ".join(response.text[:300].split())
        status = response.status_code
        if status in (400, 413):
            raise Refused(message)
        if status in (408, 429, 500, 502, 503, 504):
            raise Unavailable(f"{status} {message}")
        raise UserError(f"{self._url} answered {status}: {message} Check the model's name and version.")


class Grpc:
    def __init__(self, address: Address, timeout: float) -> None:
        self._address, self._timeout = address, timeout
        settings = [("grpc.max_receive_message_length", -1)]
        if address.scheme == "grpcs":
            channel = grpc.secure_channel(address.host, grpc.ssl_channel_credentials(), settings)
        else:
            channel = grpc.insecure_channel(address.host, settings)
        self._stub, self.close = PredictionServiceStub(channel), channel.close

    def predict(self, signature: str, batch: Sequence[Any]) -> list[Row]:
        response = self._ask(self._stub.Predict, predict_request(self._model(signature), batch))
        return rows({name: tf.make_ndarray(tensor) for name, tensor in response.outputs.items()})

    def input_names(self) -> list[str]:
        request = get_model_metadata_pb2.GetModelMetadataRequest(
            model_spec=self._model(), metadata_field=["signature_def"]
        )
        signatures = get_model_metadata_pb2.SignatureDefMap()
        self._ask(self._stub.GetModelMetadata, request).metadata["signature_def"].Unpack(signatures)
        return list(signatures.signature_def[DEFAULT].inputs)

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
            raise Refused(message)
        if code in ("UNAVAILABLE", "DEADLINE_EXCEEDED", "RESOURCE_EXHAUSTED", "INTERNAL", "UNKNOWN"):
            raise Unavailable(f"{code} {message}")
        raise UserError(f"{self._address} answered {code}: {message} Check the model's name and version.")


def _array(value: Any) -> Any:
    """A JSON value as a signature would have returned it."""
    array = np.asarray(value)
    return (np.char.encode(array, "utf-8") if array.dtype.kind == "U" else array.astype(np.float32))[()]
