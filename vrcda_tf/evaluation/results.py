"""COCO results files: `[{"image_id": 42, "caption": "a dog"}, ...]`."""

from collections.abc import Mapping

from tfrecords_tools import storage

Id = int | str


def write(path: str, captions: Mapping[Id, str]) -> None:
    storage.write_json(path, [{"image_id": image, "caption": text} for image, text in captions.items()])


def read(path: str) -> dict[Id, str]:
    return {entry["image_id"]: entry["caption"] for entry in storage.read_json(path)}
