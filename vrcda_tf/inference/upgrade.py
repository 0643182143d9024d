"""What earlier releases stored differently in an export."""

from typing import Any


def manifest(stored: dict[str, Any]) -> dict[str, Any]:
    """Before format 3, a temperature of 1 stood for none."""
    decoding = stored["decoding"]
    shaping = (decoding.get(name) for name in ("sample", "temperature", "top_k", "top_p"))
    if stored["format_version"] < 3 and [*shaping] in ([False, 1, 0, 1], [None, 1, 0, 1]):
        decoding = decoding | {"temperature": None}
    return {"encoder_precision": "float32", "calibration": ()} | stored | {"decoding": decoding}
