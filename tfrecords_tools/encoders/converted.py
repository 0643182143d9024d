"""An encoder that runs in LiteRT. It is converted once, and then loads from the cache without TensorFlow."""

import functools
import os
import pathlib
import threading
from typing import Any

import numpy as np

from tfrecords_tools.encoders import litert, pixels
from tfrecords_tools.encoders.spec import EncoderPrecision, EncoderSpec, Tuned
from tfrecords_tools.io import cache, storage
from tfrecords_tools.io.errors import UserError
from tfrecords_tools.io.terminal import log

_SIGLIP_MEGABYTES = {"float32": 360, "int8": 100}
_MODEL, _PREPROCESSING = "model.tflite", "preprocessing.json"
_REMEDY = "Give --encoder_precision=float32 or bfloat16."


class LiteRTEncoder:
    """Has the `read` and `encode` of `Encoder`, but runs outside TensorFlow's graph, one photo at a time."""

    def __init__(self, folder: str, precision: EncoderPrecision) -> None:
        self.precision = precision
        self.preprocessing = storage.read_json(os.path.join(folder, _PREPROCESSING))
        self._run = litert.interpreter(pathlib.Path(folder, _MODEL).read_bytes()).get_signature_runner()
        self._lock = threading.Lock()
        _, height, width, _ = self._run.get_input_details()["rgb"]["shape"].tolist()
        _, self.regions, self.channels = self._run.get_output_details()["regions"]["shape"].tolist()
        self.size = (height, width)

    def read(self, photo: bytes) -> np.ndarray:
        """A photo file's bytes to RGB [height, width, 3]."""
        return pixels.decode(photo, self.size, reduced=self.precision != "float32")

    def encode(self, rgb: Any) -> tuple[Any, Any]:
        """RGB [B, height, width, 3] to tensors of regions and boxes."""
        import tensorflow as tf

        regions, boxes = tf.numpy_function(self.encode_arrays, [rgb], [tf.float32, tf.float32])
        regions = tf.ensure_shape(regions, [None, self.regions, self.channels])
        return tf.saturate_cast(regions, tf.float16), tf.ensure_shape(boxes, [None, self.regions, 4])

    def encode_arrays(self, rgb: Any) -> tuple[np.ndarray, np.ndarray]:
        """`encode` in NumPy, before the regions are rounded to float16."""
        regions = np.empty((len(rgb), self.regions, self.channels), np.float32)
        boxes = np.empty((len(rgb), self.regions, 4), np.float32)
        with self._lock:
            for row, photo in enumerate(rgb):
                outputs = self._run(rgb=photo[None])
                regions[row], boxes[row] = outputs["regions"][0], outputs["boxes"][0]
        return regions, boxes


def load(spec: EncoderSpec, precision: EncoderPrecision, tuned: Tuned = None) -> LiteRTEncoder:
    """Reads the converted encoder from the cache, or converts it if it is absent or damaged there."""
    write = functools.partial(_write, spec, precision, tuned)
    with _cache_entry(spec, precision, tuned).open(write) as folder:
        try:
            return LiteRTEncoder(folder, precision)
        except RuntimeError as error:  # The converter accepts some models that the interpreter does not.
            raise UserError(f"LiteRT cannot run {spec.name} in {precision}: {error} {_REMEDY}") from error


def siglip_can_be_kept(spec: EncoderSpec, precision: EncoderPrecision) -> bool:
    """Whether the cache holds this conversion of a frozen SigLIP, or has room for it."""
    return _cache_entry(spec, precision).can_be_kept(_SIGLIP_MEGABYTES[precision])


def _cache_entry(spec: EncoderSpec, precision: EncoderPrecision, tuned: Tuned = None) -> cache.Entry:
    weights = tuned and storage.short_digest(b"".join(tuned[key].tobytes() for key in sorted(tuned)))
    code = cache.source_digest(os.path.dirname(__file__))
    return cache.Entry(f"{spec.name}-{precision}", spec.grid, weights or None, code)


def _write(spec: EncoderSpec, precision: EncoderPrecision, tuned: Tuned, folder: str) -> None:
    from tfrecords_tools.encoders import conversion

    log.info(f"Converting {spec.name} to LiteRT in {precision}. This happens once.")
    encoder = conversion.traceable(spec, precision, tuned)
    try:
        model = conversion.convert_encoder(encoder, precision, f"The encoder {spec.file or spec.name}")
    except UserError as error:
        raise UserError(f"{error} {_REMEDY}") from error
    storage.write_bytes(os.path.join(folder, _MODEL), model)
    storage.write_json(os.path.join(folder, _PREPROCESSING), encoder.preprocessing)
