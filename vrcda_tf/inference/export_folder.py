"""What an export folder holds: numbered versions, each a SavedModel or a LiteRT model with its settings."""

import dataclasses
import os
from typing import Any, Literal

from tfrecords_tools.encoders import EncoderPrecision
from tfrecords_tools.io import files, storage
from tfrecords_tools.io.errors import UserError
from tfrecords_tools.text.vocabulary import Vocabulary
from vrcda_tf.decoding.options import Decoding
from vrcda_tf.inference import upgrade
from vrcda_tf.models.config import ModelConfig

Format = Literal["saved_model", "litert"]

FORMAT_VERSION = 3
MODEL_NAME = "vrcda"
# The files of a SavedModel version.
GRAPH = "saved_model.pb"
ASSETS = "assets.extra"
MANIFEST = f"{ASSETS}/export.json"
VOCABULARY = f"{ASSETS}/vocabulary.json"
WARM_UP = f"{ASSETS}/tf_serving_warmup_requests"
# The model of a LiteRT version. Its manifest and vocabulary lie beside it.
FLATBUFFER = "model.tflite"

MANIFESTS: dict[Format, str] = {"saved_model": MANIFEST, "litert": "export.json"}
_VOCABULARIES: dict[Format, str] = {"saved_model": VOCABULARY, "litert": "vocabulary.json"}


@dataclasses.dataclass(frozen=True)
class Export:
    """One version's settings, and a record of where it came from."""

    path: str
    models: tuple[ModelConfig, ...]  # Several are an ensemble.
    decoding: Decoding
    vocabulary: Vocabulary
    regions: int
    channels: int
    encoder: dict[str, Any] | None  # None if it was trained on imported features.
    record: dict[str, Any]
    format: Format = "saved_model"
    encoder_precision: EncoderPrecision = "float32"
    calibration: tuple[float, ...] = ()  # The run's.

    @property
    def is_tuned(self) -> bool:
        """Whether its encoder is fine-tuned."""
        return bool(self.encoder and self.encoder.get("tuned_blocks"))

    @staticmethod
    def exists(path: str) -> bool:
        return format_of(path) is not None

    @classmethod
    def open(cls, path: str) -> "Export":
        kind = format_of(path) or "saved_model"
        stored = storage.read_manifest(os.path.join(path, MANIFESTS[kind]), FORMAT_VERSION)
        try:
            stored = upgrade.manifest(stored)
            return cls(
                path,
                tuple(ModelConfig.from_stored(model) for model in stored["models"]),
                Decoding(**stored["decoding"]),
                Vocabulary.read(os.path.join(path, _VOCABULARIES[kind])),
                stored["regions"],
                stored["channels"],
                stored["encoder"],
                stored["record"],
                kind,
                stored["encoder_precision"],
                tuple(stored["calibration"]),
            )
        except (KeyError, TypeError) as error:
            raise UserError(f"The settings in {path} are damaged ({error}). Export the run again.") from None

    def save(self) -> None:
        """Writes the vocabulary, and then the manifest."""
        self.vocabulary.save(os.path.join(self.path, _VOCABULARIES[self.format]))
        stored = dataclasses.asdict(self)
        del stored["path"], stored["vocabulary"]
        manifest = os.path.join(self.path, MANIFESTS[self.format])
        storage.write_json(manifest, {"format_version": FORMAT_VERSION, **stored})

    def damaged(self, error: Exception) -> UserError:
        """The error to raise when a runtime cannot load this version."""
        cause = str(error).strip().partition("\n")[0][:200]
        return UserError(f"{self.path} is damaged ({cause}). Export the run again.")


def format_of(version: str) -> Format | None:
    """The format of a finished version, or None for any other path."""
    if not files.is_folder(version):
        return None
    found = (kind for kind, name in MANIFESTS.items() if files.exists(os.path.join(version, name)))
    return next(found, None)


def names(folder: str) -> list[str]:
    """What a folder holds, or nothing if there is no such folder."""
    return files.listdir(folder) if files.is_folder(folder) else []


def versions(export_dir: str) -> dict[int, str]:
    """The path of each finished version, by its number."""
    paths = {int(name): os.path.join(export_dir, name) for name in names(export_dir) if name.isdecimal()}
    return {number: path for number, path in paths.items() if Export.exists(path)}
