"""How `vrcda caption` loads a model. On a CPU, the shipped one runs in int8 and starts without TensorFlow.

Its encoder is the converted one that `prepare` uses. Its decoder is a LiteRT export that takes features.
Both are converted on first use, and kept in the user's cache.
"""

import dataclasses
import functools
import os
import pathlib
import sys
import zlib
from collections.abc import Mapping, Sequence
from typing import Any

from tfrecords_tools.encoders import EncoderPrecision, EncoderSpec, converted
from tfrecords_tools.io import cache, files, gpu
from tfrecords_tools.io.terminal import log
from vrcda_tf.decoding.options import Decoding
from vrcda_tf.exporting.settings import ExportSettings
from vrcda_tf.inference import loading
from vrcda_tf.inference.servable import DEFAULT, DETAILS, Row, Servable, decode_photos
from vrcda_tf.runs import shipped
from vrcda_tf.runs.settings import Checkpoint

_DECODER_MEGABYTES = 100
_PACKAGES = [pathlib.Path(module).parents[1] for module in (cache.__file__, __file__)]


def load(
    location: loading.Location = None,
    options: Mapping[str, Any] | None = None,
    checkpoint: Checkpoint = "best",
    precision: EncoderPrecision | None = None,
    names: str | None = None,
) -> Servable:
    """Takes the arguments of `loading.load`, and gives a model that captions photos."""
    folders = loading.locate(location)
    servable = None
    if folders == [shipped.FOLDER] and _runs_in_litert(precision):
        precision = precision or "int8"
        if not options and checkpoint == "best" and names is None:
            servable = _load_converted(precision)
    servable = servable or loading.load(folders, options or {}, checkpoint, precision, names)
    if "tensorflow" in sys.modules:
        from tfrecords_tools import devices

        if warning := devices.unused_gpu_warning():
            log.info(warning)
    return servable


def _runs_in_litert(precision: EncoderPrecision | None) -> bool:
    """Without room in the cache, every call would convert again, and TensorFlow starts sooner than that."""
    if precision == "bfloat16" or (precision != "int8" and gpu.is_usable()):
        return False
    return converted.siglip_can_be_kept(EncoderSpec.read(shipped.FOLDER), precision or "int8")


def _load_converted(precision: EncoderPrecision) -> Servable | None:
    """The shipped model in LiteRT, or None if the cache has no room for its decoder."""
    encoder = converted.load(EncoderSpec.read(shipped.FOLDER), precision)
    stored = [os.path.join(shipped.FOLDER, name) for name in files.children(shipped.FOLDER)]
    checksums = [zlib.crc32(files.read_bytes(path)) for path in stored if files.is_file(path)]
    entry = cache.Entry(f"shipped-decoder-{precision}", checksums, cache.source_digest(*_PACKAGES))
    if not entry.can_be_kept(_DECODER_MEGABYTES):
        return None
    with entry.open(functools.partial(_export_decoder, precision)) as folder:
        decoder = loading.load(folder, {})

    def predict(signature: str, photos: Sequence[bytes]) -> list[Row]:
        regions, boxes = encoder.encode_arrays(decode_photos(encoder.read, photos))
        rows = decoder.predict(signature, list(regions))
        if signature == DETAILS:
            return [row | {"boxes": own} for row, own in zip(rows, boxes, strict=True)]
        return rows

    of_photos = {signature: functools.partial(predict, signature) for signature in (DEFAULT, DETAILS)}
    return dataclasses.replace(decoder, functions={**decoder.functions, **of_photos}, takes_photos=True)


def _export_decoder(precision: EncoderPrecision, folder: str) -> None:
    from vrcda_tf.exporting import litert
    from vrcda_tf.runs.run import Run

    log.info("Converting the shipped model's decoder, so that it starts quickly. This happens once.")
    without_encoder = dataclasses.replace(Run.open(shipped.FOLDER), encoder=None)
    litert.export(
        [without_encoder], ExportSettings(folder, format="litert", encoder_precision=precision), Decoding()
    )
