"""Image bytes to regions: one graph, used by `prepare`, `caption` and `export` alike."""

from tfrecords_tools.encoders.encoder import Encoder, load
from tfrecords_tools.encoders.spec import NAMES, EncoderSpec

__all__ = ["NAMES", "Encoder", "EncoderSpec", "load"]
