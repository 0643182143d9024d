"""How the client talks to a server, and TF Serving's REST protocol."""

import base64
import contextlib
from collections.abc import Sequence
from typing import Any, Protocol

import httpx
import numpy as np

from tfrecords_tools.io.errors import UserError
from vrcda_tf.inference.servable import DEFAULT, Refused, Row
from vrcda_tf.serving.address import Address


class Unavailable(UserError):
    """A server is away, busy or silent."""


class ServerTimeout(Unavailable):
    """A server, or a proxy before it, gave up on a request by a time limit of its own."""


class Transport(Protocol):
    """Makes one attempt, and sorts a failure into one of three kinds.

    `Refused` blames an input, `Unavailable` may pass, and any other `UserError` blames the address.
    """

    def predict(self, signature: str, batch: Sequence[Any]) -> list[Row]: ...

    def input_names(self) -> list[str]: ...

    def version(self) -> int | None: ...

    def close(self) -> None: ...


class Rest:
    def __init__(self, address: Address, timeout: float) -> None:
        self._url, self._http = str(address), httpx.Client(timeout=timeout)

    def close(self) -> None:
        self._http.close()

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

    def version(self) -> int | None:
        with contextlib.suppress(ValueError, LookupError, TypeError):
            statuses = self._ask("GET", "")["model_version_status"]
            return max(int(status["version"]) for status in statuses if status["state"] == "AVAILABLE")
        return None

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
        if status == 504:
            raise ServerTimeout(f"{status} {message}")
        if status in (408, 429, 500, 502, 503):
            raise Unavailable(f"{status} {message}")
        raise UserError(f"{self._url} answered {status}: {message} Check the model's name and version.")


def _array(value: Any) -> Any:
    """A JSON value as a signature would have returned it."""
    array = np.asarray(value)
    return (np.char.encode(array, "utf-8") if array.dtype.kind == "U" else array.astype(np.float32))[()]
