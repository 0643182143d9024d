"""TF Serving's REST bodies, as the local server reads and writes them."""

import base64
import dataclasses
import json
from collections.abc import Iterable, Sequence
from typing import Any

from tfrecords_tools.io import photos
from tfrecords_tools.io.errors import UserError, require
from vrcda_tf.decoding.options import Decoding
from vrcda_tf.inference import inputs
from vrcda_tf.inference.caption import names_of
from vrcda_tf.inference.export_folder import MODEL_NAME
from vrcda_tf.inference.servable import DEFAULT, NO_PHOTOS, Row, Servable
from vrcda_tf.serving.limits import TooLarge

PREDICT_PATH = f"/v1/models/{MODEL_NAME}:predict"
MAX_VALUES = 4_000_000  # In one body: 16 images of 100 × 2048 features fit.
MAX_CONTAINERS = 100_000  # Lists and objects, which cost more to read.
_DECODING_OPTIONS = frozenset(field.name for field in dataclasses.fields(Decoding))


@dataclasses.dataclass(frozen=True)
class Prediction:
    """A request to predict."""

    signature: str
    items: list[Any]  # Each a photo's bytes as they were sent, or features [R, C].
    in_rows: bool

    @classmethod
    def read(cls, body: bytes, servable: Servable) -> "Prediction":
        request = _json(body)
        refuse_decoding_options(request)
        for value in request.values():  # As in {"parameters": {"beam_size": 5}}.
            refuse_decoding_options(value if isinstance(value, dict) else ())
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
        values = [as_json(row) for row in rows]
        if self.in_rows:
            return {"predictions": values}
        return {"outputs": {name: [row[name] for row in values] for name in values[0]}}


def as_json(row: Row) -> dict[str, Any]:
    """One image's outputs, as strings, numbers and lists."""
    return {name: _plain(value) for name, value in row.items()}


def as_caption(row: Row) -> dict[str, Any]:
    """The answer of /caption, in which each name is an object."""
    answer = {key: value for key, value in as_json(row).items() if not key.startswith("name")}
    names = names_of(row)
    return answer if names is None else answer | {"names": [name._asdict() for name in names]}


def refuse_decoding_options(names: Iterable[str]) -> None:
    """The search is part of the served graph. A request that names an option would be answered without it."""
    for name in sorted(_DECODING_OPTIONS.intersection(names)):
        raise UserError(
            f"A request cannot set {name}, since all requests share the server's decoding options. "
            f"Leave it out, and give --{name} to `vrcda serve` or `vrcda export`."
        )


def metadata(servable: Servable, version: int) -> dict[str, Any]:
    signatures = {name: servable.signature_def(name) for name in servable.functions}
    return {
        "model_spec": {"name": MODEL_NAME, "signature_name": "", "version": str(version)},
        "metadata": {"signature_def": {"signature_def": signatures}},
    }


def _json(body: bytes) -> dict[str, Any]:
    require(
        not body.startswith(b"--") and not photos.pixel_count(body),
        "This route takes JSON, and the body is a photo or a form. Send it to /caption.",
    )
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
    refuse_decoding_options(value)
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
    return [_plain(item) for item in value] if value.dtype.kind in "OS" else value.tolist()
