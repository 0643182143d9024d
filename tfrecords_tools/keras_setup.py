"""Keeps a user's Keras settings, from KERAS_BACKEND or keras.json, from breaking the models here."""

import contextlib
import os
import sys
from collections.abc import Iterator

from tfrecords_tools.io.errors import require


def choose_backend() -> None:
    """Makes Keras load with TensorFlow. If the program has imported Keras already, nothing changes."""
    if "keras" not in sys.modules:
        os.environ["KERAS_BACKEND"] = "tensorflow"


def require_tensorflow() -> None:
    """Refuses to go on if Keras was imported with another backend."""
    import keras

    require(
        keras.config.backend() == "tensorflow",
        f"vrcda needs Keras to run on TensorFlow, and this program loaded it on {keras.config.backend()}. "
        "Import vrcda_tf before keras, or set KERAS_BACKEND=tensorflow.",
    )


@contextlib.contextmanager
def channels_last() -> Iterator[None]:
    """Within this block, Keras builds networks for images of shape [height, width, channels]."""
    import keras

    require_tensorflow()
    before = keras.config.image_data_format()
    keras.config.set_image_data_format("channels_last")
    try:
        yield
    finally:
        keras.config.set_image_data_format(before)
