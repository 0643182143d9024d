"""Where a served model is."""

import dataclasses
import re
import urllib.parse

from tfrecords_tools.io.errors import UserError, require
from vrcda_tf.inference.export_folder import MODEL_NAME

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
