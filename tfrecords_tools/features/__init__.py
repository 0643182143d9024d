"""Region features that another program computed, streamed from its files. docs/formats.md lists them."""

from tfrecords_tools.features.streaming import stream

__all__ = ["stream"]
