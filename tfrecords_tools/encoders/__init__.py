"""Image bytes to regions, for `prepare`, `caption` and `export` alike. It imports no TensorFlow."""

from typing import TYPE_CHECKING, get_args

from tfrecords_tools.encoders.spec import NAMES, EncoderPrecision, EncoderSpec, Tuned
from tfrecords_tools.io import gpu
from tfrecords_tools.io.errors import require

if TYPE_CHECKING:
    from tfrecords_tools.encoders.converted import LiteRTEncoder
    from tfrecords_tools.encoders.encoder import Encoder

__all__ = ["NAMES", "EncoderPrecision", "EncoderSpec", "load"]


def load(
    spec: EncoderSpec, precision: EncoderPrecision = "float32", tuned: Tuned = None
) -> "Encoder | LiteRTEncoder":
    """Builds an encoder. Its weights are downloaded on first use.

    Args:
        spec: Which encoder, and the grid that it is pooled to.
        precision: The arithmetic. `runs_in_litert` says which runtime does it.
        tuned: Fine-tuned weights, which take the place of the pretrained ones.

    Returns:
        An encoder with `read`, from a photo's bytes to pixels, and `encode`, which also works in a graph.
    """
    known = get_args(EncoderPrecision)
    require(precision in known, f"--encoder_precision must be one of {', '.join(known)}, not {precision!r}.")
    if runs_in_litert(spec, precision, tuned):
        from tfrecords_tools.encoders import converted

        return converted.load(spec, precision, tuned)
    from tfrecords_tools.encoders import encoder

    return encoder.load(spec, precision, tuned)


def runs_in_litert(spec: EncoderSpec, precision: EncoderPrecision, tuned: Tuned = None) -> bool:
    """int8 always does. On a CPU so does a frozen SigLIP in float32, if the cache can keep its conversion."""
    from tfrecords_tools.encoders import converted

    if precision == "float32" and spec.network.startswith("siglip") and not tuned:
        return not gpu.is_usable() and converted.siglip_can_be_kept(spec, precision)
    return precision == "int8"
