"""Where a served model is, how the client talks to it, and TF Serving's REST protocol."""

import base64
import contextlib
import dataclasses
import re
import urllib.parse
from collections.abc import Sequence
from typing import Any

import httpx
import numpy as np

from tfrecords_tools.io.errors import UserError, require
from vrcda_tf.inference.export_folder import MODEL_NAME
from vrcda_tf.inference.servable import DEFAULT, InvalidInputError, Row

MODEL_PATH = r"/v1/models/(?P<name>[^/:]+)(?:/versions/(?P<version>[0-9]{1,18})|/labels/(?P<label>[^/:]+))?"
_SCHEMES = ("http", "https", "grpc", "grpcs")


@dataclasses.dataclass(frozen=True)
class Address:
    scheme: str
    host: str  # With its port.
    prefix: str  # A proxy's path, before /v1.
    name: str
    version: int | None
    label: str | None

    @classmethod
    def parse(cls, url: str) -> "Address":
        """Reads `[SCHEME://]HOST:PORT[/v1/models/NAME[/versions/N or /labels/L][:predict]]`."""
        remedy = f"{url!r} is not a server's address. Write http://HOST:8501 or grpc://HOST:8500."
        try:
            parts = urllib.parse.urlsplit(url.strip() if "://" in url else f"http://{url.strip()}")
            require(parts.scheme in _SCHEMES and parts.hostname and parts.port != 0, remedy)
        except ValueError:
            raise UserError(remedy) from None
        path = re.fullmatch(rf"(?P<prefix>.*?)(?:{MODEL_PATH}(?::predict)?)?/*", parts.path)
        assert path
        version = int(path["version"]) if path["version"] else None
        name = path["name"] or MODEL_NAME
        return cls(parts.scheme, parts.netloc, path["prefix"], name, version, path["label"])

    def __str__(self) -> str:
        """The model's URL."""
        version = "" if self.version is None else f"/versions/{self.version}"
        label = f"/labels/{self.label}" if self.label else ""
        return f"{self.scheme}://{self.host}{self.prefix}/v1/models/{self.name}{version}{label}"


class Unavailable(UserError):
    """A server is away, busy or silent."""


class ServerTimeout(Unavailable):
    """A server, or a proxy before it, gave up on a request by a time limit of its own."""


class Rest:
    """Like `Grpc`, it makes one attempt, and sorts a failure into one of three kinds.

    `InvalidInputError` blames an input, `Unavailable` may pass, and any other `UserError` blames the address.
    """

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
            raise InvalidInputError(message)
        if status == 504:
            raise ServerTimeout(f"{status} {message}")
        if status in (408, 429, 500, 502, 503):
            raise Unavailable(f"{status} {message}")
        raise UserError(f"{self._url} answered {status}: {message} Check the model's name and version.")


def _array(value: Any) -> Any:
    """A JSON value as a signature would have returned it."""
    array = np.asarray(value)
    return (np.char.encode(array, "utf-8") if array.dtype.kind == "U" else array.astype(np.float32))[()]
