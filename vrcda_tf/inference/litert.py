"""Runs a LiteRT export, without TensorFlow. docs/litert.md lists the model's signatures."""

import dataclasses
import functools
import os
import threading
from collections.abc import Sequence
from typing import Any

import numpy as np

from tfrecords_tools.encoders import litert, pixels
from tfrecords_tools.io import files
from tfrecords_tools.io.errors import require
from vrcda_tf.inference import export_folder
from vrcda_tf.inference.export_folder import Export
from vrcda_tf.inference.servable import (
    DEFAULT,
    DETAILS,
    FEATURES,
    InvalidInputError,
    Row,
    Servable,
    TensorType,
    decode_photos,
    examples,
)

# The signatures of the .tflite model. Each takes one image.
ENCODE, DECODE, DECODE_WITH_DETAILS = "encode", "decode", "details"

_FLOAT16_MAX = np.finfo(np.float16).max


@dataclasses.dataclass(frozen=True, eq=False)
class LiteRTServable(Servable):
    """Its `functions` take a batch, and give the rows that a SavedModel's signatures would."""

    @property
    def reads_any_photo(self) -> bool:
        return True

    def predict(self, signature: str, batch: Sequence[Any]) -> list[Row]:
        return self.function(signature)(batch)

    def output_types(self, signature: str) -> dict[str, TensorType]:
        [row] = self.predict(signature, [examples(self.takes_photos, self.regions, self.channels)[signature]])
        arrays = {name: np.asarray(value) for name, value in sorted(row.items())}
        return {
            name: ("DT_FLOAT" if array.dtype.kind == "f" else "DT_STRING", [None, *array.shape])
            for name, array in arrays.items()
        }


def load(export: Export) -> Servable:
    """Opens one version of a LiteRT export."""
    runner = _Runner(export)
    functions = {
        name: functools.partial(runner.predict, detailed=name == DETAILS)
        for name in (DEFAULT, FEATURES, DETAILS)
        if not (name == FEATURES and export.is_tuned)
    }
    sizes = export.regions, export.channels, export.decoding.n_best
    return LiteRTServable(functions, bool(export.encoder), *sizes)


class _Runner:
    """Does around the interpreter what a SavedModel does in its graph: decodes photos, and spells ids."""

    def __init__(self, export: Export) -> None:
        self._export, self._lock = export, threading.Lock()  # An interpreter runs one call at a time.
        path = os.path.join(export.path, export_folder.FLATBUFFER)
        try:
            with files.open_bytes(path) as file:  # A mapped file would crash the process if it were replaced.
                interpreter = litert.interpreter(file.read())
            names = [DECODE, DECODE_WITH_DETAILS, *([ENCODE] if export.encoder else [])]
            self._signatures = {name: interpreter.get_signature_runner(name) for name in names}
        except (ValueError, RuntimeError) as error:
            raise export.damaged(error) from error

    def predict(self, batch: Sequence[Any], detailed: bool) -> list[Row]:
        if not isinstance(batch[0], bytes):
            return [self._decode(features, detailed) for features in batch]
        rows = []
        for rgb in decode_photos(self._pixels, batch):
            encoded = self._run(ENCODE, pixels=rgb)
            row = self._decode(encoded["regions"], detailed)
            rows.append(row | {"boxes": encoded["boxes"]} if detailed else row)
        return rows

    def _pixels(self, photo: bytes) -> np.ndarray:
        assert self._export.encoder
        size, reduced = tuple(self._export.encoder["size"]), self._export.encoder_precision != "float32"
        return pixels.decode(photo, size, reduced)

    def _decode(self, regions: np.ndarray, detailed: bool) -> Row:
        count, room = len(regions), self._export.regions
        if count > room:
            raise InvalidInputError(
                f"This LiteRT export takes up to {room:,} regions an image, not {count:,}."
            )
        # Rounded as the records are. LiteRT's shapes are static, so rows of zeros fill the rest.
        regions = regions.clip(-_FLOAT16_MAX, _FLOAT16_MAX).astype(np.float16).astype(np.float32)
        padded = np.pad(regions, [(0, room - count), (0, 0)])
        outputs = self._run(DECODE_WITH_DETAILS if detailed else DECODE, regions=padded)
        ids = outputs.pop("ids")
        require(
            ids.max() < len(self._export.vocabulary),
            f"The vocabulary in {self._export.path} is not this model's. Export the run again.",
        )
        if "name_ids" in outputs:
            outputs["names"] = np.array(
                [self._text(name) for name in outputs.pop("name_ids")[:, None]], object
            )
        if not detailed:
            return {"caption": self._text(ids[0]), "log_prob": outputs.pop("log_probs")[0], **outputs}
        outputs["captions"] = np.array([self._text(caption) for caption in ids], object)
        outputs["words"] = self._words(ids[0])
        outputs["attention"] = outputs["attention"][:, :count]
        if (draft := outputs.pop("draft_ids", None)) is not None:
            outputs |= {"draft": self._text(draft), "draft_words": self._words(draft)}
        return outputs

    def _run(self, signature: str, **inputs: np.ndarray) -> Row:
        with self._lock:
            outputs = self._signatures[signature](**{name: value[None] for name, value in inputs.items()})
        return {name: value[0] for name, value in outputs.items()}

    def _words(self, ids: np.ndarray) -> np.ndarray:
        words = [word.encode() for word in self._export.vocabulary.whole_words(ids)]
        return np.array(words + [b""] * (len(ids) - len(words)), object)

    def _text(self, ids: np.ndarray) -> bytes:
        return self._export.vocabulary.text(ids).encode()
