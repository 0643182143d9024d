"""What an export folder holds: a SavedModel in each numbered folder, and two config files beside them."""

import dataclasses
import os
from typing import Any

import tensorflow as tf

from tfrecords_tools.io import storage
from tfrecords_tools.io.errors import UserError
from tfrecords_tools.text.vocabulary import Vocabulary
from vrcda_tf.decoding.options import Decoding
from vrcda_tf.models.config import ModelConfig

FORMAT_VERSION = 1
MODEL_NAME = "vrcda"
GRAPH = "saved_model.pb"
MANIFEST = "assets.extra/export.json"
VOCABULARY = "assets.extra/vocabulary.json"
WARM_UP = "assets.extra/tf_serving_warmup_requests"


@dataclasses.dataclass(frozen=True)
class Export:
    """One version: all that is needed to decode with other options, and a record of where it came from."""

    path: str
    models: tuple[ModelConfig, ...]  # Several are an ensemble.
    decoding: Decoding
    vocabulary: Vocabulary
    regions: int
    channels: int
    encoder: dict[str, Any] | None  # None if it was trained on imported features.
    record: dict[str, Any]

    @staticmethod
    def exists(path: str) -> bool:
        return tf.io.gfile.isdir(path) and tf.io.gfile.exists(os.path.join(path, MANIFEST))

    @classmethod
    def open(cls, path: str) -> "Export":
        stored = storage.read_manifest(os.path.join(path, MANIFEST), FORMAT_VERSION)
        try:
            return cls(
                path,
                tuple(ModelConfig.from_stored(model) for model in stored["models"]),
                Decoding(**stored["decoding"]),
                Vocabulary.read(os.path.join(path, VOCABULARY)),
                *(stored[key] for key in ("regions", "channels", "encoder", "record")),
            )
        except (KeyError, TypeError) as error:
            raise UserError(f"The settings in {path} are damaged ({error}). Export the run again.") from None

    def save(self) -> None:
        self.vocabulary.save(os.path.join(self.path, VOCABULARY))
        stored = dataclasses.asdict(self)
        del stored["path"], stored["vocabulary"]
        storage.write_json(os.path.join(self.path, MANIFEST), {"format_version": FORMAT_VERSION, **stored})


def names(folder: str) -> list[str]:
    """What a folder holds. Object stores end a subfolder's name with a slash."""
    return [name.rstrip("/") for name in tf.io.gfile.listdir(folder)] if tf.io.gfile.isdir(folder) else []


def files(folder: str) -> list[str]:
    """The files in and under a folder, relative to it."""
    walked = tf.io.gfile.walk(folder)
    return [os.path.relpath(os.path.join(under, name), folder) for under, _, held in walked for name in held]


def versions(export_dir: str) -> dict[int, str]:
    """The path of each whole version, by its number."""
    paths = {int(name): os.path.join(export_dir, name) for name in names(export_dir) if name.isdecimal()}
    return {number: path for number, path in paths.items() if Export.exists(path)}
