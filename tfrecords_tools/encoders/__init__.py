"""Image bytes to regions, for `prepare`, `caption` and `export` alike. TensorFlow is imported by `load`."""

from typing import TYPE_CHECKING, Any

from tfrecords_tools.encoders.spec import (
    NAMES,
    PRECISIONS,
    EncoderPrecision,
    EncoderSpec,
    Tuned,
    require_precision,
)

if TYPE_CHECKING:
    from tfrecords_tools.encoders.encoder import Encoder
    from tfrecords_tools.encoders.int8 import Int8Encoder

__all__ = ["NAMES", "PRECISIONS", "Encoder", "EncoderPrecision", "EncoderSpec", "load"]


def load(
    spec: EncoderSpec, precision: EncoderPrecision = "float32", tuned: Tuned = None
) -> "Encoder | Int8Encoder":
    """Builds an encoder. Its weights are downloaded on first use.

    Args:
        spec: Which encoder, and the grid that it is pooled to.
        precision: "float32" and "bfloat16" run in TensorFlow. "int8" runs in LiteRT on the CPU, and is
            converted on first use. Only a float32 encoder can be saved in a SavedModel.
        tuned: Fine-tuned weights, which take the place of the pretrained ones.

    Returns:
        A callable from photos' bytes to their regions and boxes, which also works inside a `tf.function`.
    """
    require_precision(precision)
    if precision == "int8":
        from tfrecords_tools.encoders import int8

        return int8.load(spec, tuned)
    from tfrecords_tools.encoders import encoder

    return encoder.load(spec, precision, tuned)


def __getattr__(name: str) -> Any:
    if name == "Encoder":
        from tfrecords_tools.encoders.encoder import Encoder

        return Encoder
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
