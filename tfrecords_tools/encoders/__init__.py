"""Image bytes to regions, for `prepare`, `caption` and `export` alike. TensorFlow is imported by `load`."""

from typing import TYPE_CHECKING, Any

from tfrecords_tools.encoders.spec import NAMES, PRECISIONS, EncoderPrecision, EncoderSpec

if TYPE_CHECKING:
    from tfrecords_tools.encoders.encoder import Encoder, load

__all__ = ["NAMES", "PRECISIONS", "Encoder", "EncoderPrecision", "EncoderSpec", "load"]


def __getattr__(name: str) -> Any:
    if name in ("Encoder", "load"):
        from tfrecords_tools.encoders import encoder

        return getattr(encoder, name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
