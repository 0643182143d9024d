"""An encoder that runs in LiteRT. It is converted once, and kept in the user's cache folder."""

import contextlib
import os
import threading
import urllib.parse
import zlib
from typing import Any

import numpy as np
import tensorflow as tf

from tfrecords_tools.encoders import conversion, litert, pixels
from tfrecords_tools.encoders.spec import EncoderPrecision, EncoderSpec, Tuned
from tfrecords_tools.io import paths, storage
from tfrecords_tools.io.errors import UserError
from tfrecords_tools.io.storage import short_digest
from tfrecords_tools.io.terminal import log

_CACHE_VERSION = 3  # Raise it when a built-in encoder's weights or the converter's settings change.
_REMEDY = "Give --encoder_precision=float32 or bfloat16."


class LiteRTEncoder:
    """Has the `read` and `encode` of `Encoder`, but runs outside TensorFlow's graph, one photo at a time."""

    def __init__(self, model: bytes, precision: EncoderPrecision, preprocessing: dict[str, Any]) -> None:
        self.precision, self.preprocessing = precision, preprocessing
        self._run = litert.interpreter(model).get_signature_runner()
        self._lock = threading.Lock()
        _, height, width, _ = self._run.get_input_details()["rgb"]["shape"].tolist()
        _, self.regions, self.channels = self._run.get_output_details()["regions"]["shape"].tolist()
        self.size = (height, width)

    def read(self, photo: bytes) -> np.ndarray:
        """A photo file's bytes to RGB [height, width, 3]."""
        return pixels.decode(photo, self.size, reduced=self.precision != "float32")

    def encode(self, rgb: Any) -> tuple[tf.Tensor, tf.Tensor]:
        """RGB [B, height, width, 3] to regions and boxes."""
        regions, boxes = tf.numpy_function(self._encode, [rgb], [tf.float32, tf.float32])
        regions = tf.ensure_shape(regions, [None, self.regions, self.channels])
        return tf.saturate_cast(regions, tf.float16), tf.ensure_shape(boxes, [None, self.regions, 4])

    def _encode(self, rgb: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        regions = np.empty((len(rgb), self.regions, self.channels), np.float32)
        boxes = np.empty((len(rgb), self.regions, 4), np.float32)
        with self._lock:
            for row, photo in enumerate(rgb):
                outputs = self._run(rgb=photo[None])
                regions[row], boxes[row] = outputs["regions"][0], outputs["boxes"][0]
        return regions, boxes


def load(spec: EncoderSpec, precision: EncoderPrecision, tuned: Tuned = None) -> LiteRTEncoder:
    """Reads the converted encoder from the cache, or converts it if it is absent or damaged there."""
    name = urllib.parse.quote(spec.name, safe="")
    if tuned:
        name += f"-tuned-{short_digest(b''.join(tuned[key].tobytes() for key in sorted(tuned)))}"
    stem = os.path.join(paths.cache_folder(), f"{name}-grid{spec.grid or 0}-{precision}-v{_CACHE_VERSION}")
    model_path, facts_path = f"{stem}.tflite", f"{stem}.json"
    with contextlib.suppress(OSError, UserError, KeyError, TypeError), open(model_path, "rb") as file:
        model, facts = file.read(), storage.read_json(facts_path)
        if zlib.crc32(model) == facts["crc32"]:
            return LiteRTEncoder(model, precision, facts["preprocessing"])

    log.info(f"Converting {spec.name} to LiteRT in {precision}. This happens once.")
    try:
        model, preprocessing = _convert(spec, precision, tuned)
        encoder = LiteRTEncoder(model, precision, preprocessing)
    except RuntimeError as error:  # The converter accepts some models that the interpreter does not.
        raise UserError(f"LiteRT cannot run {spec.name} in {precision}: {error} {_REMEDY}") from error
    try:
        storage.write_json(facts_path, {"crc32": zlib.crc32(model), "preprocessing": preprocessing})
        storage.write_bytes(model_path, model)
    except OSError as error:
        log.info(f"Could not keep it ({error}). Set VRCDA_CACHE to a folder that can be written.")
    return encoder


def _convert(spec: EncoderSpec, precision: EncoderPrecision, tuned: Tuned) -> tuple[bytes, dict[str, Any]]:
    encoder = conversion.traceable(spec, precision, tuned)

    def encode(rgb: tf.Tensor) -> dict[str, tf.Tensor]:
        regions, boxes = encoder.encode_float(rgb)
        return {"regions": regions, "boxes": boxes}

    one_photo = tf.TensorSpec([1, *encoder.size, 3], name="rgb")
    function = tf.function(encode, autograph=False).get_concrete_function(one_photo)
    try:
        model = conversion.convert(
            function, encoder.variables, precision, f"The encoder {spec.file or spec.name}"
        )
    except UserError as error:
        raise UserError(f"{error} {_REMEDY}") from error
    return model, encoder.preprocessing
