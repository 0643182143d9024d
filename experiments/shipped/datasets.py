"""The photos that the shipped model is trained, calibrated and scored on."""

import dataclasses
import functools
import json
import pathlib
from typing import Any

import vrcda_tf
from experiments.shipped import measures
from tfrecords_tools import annotations
from tfrecords_tools.annotations import CaptionedImage
from tfrecords_tools.records.data_folder import DataFolder

# Each set's captions and photos.
_SETS = {
    "things": ("things", "things"),
    "coco44k": ("coco44k/coco.json", "coco44k/images"),
    "flickr30k": ("coco44k/flickr30k.json", "coco44k/images"),
    "flickr8k": ("flickr8k/Flickr8k.token.txt", "flickr8k/images"),
    "coco": ("coco/annotations/captions_*2017.json", "coco"),
}


@dataclasses.dataclass(frozen=True)
class Datasets:
    """`folder` has the files of `_SETS`, and names.json: the words that count for each label of `things`."""

    folder: pathlib.Path
    work_dir: pathlib.Path

    def photos(self, name: str, split: str | None = None) -> dict[str, CaptionedImage]:
        """A set's images by the paths of their photos. The one caption of a thing is its label."""
        captions, images = (str(self.folder / path) for path in _SETS[name])
        columns = ("label",) if name == "things" else ()
        source = annotations.Source((captions,), caption_columns=columns, val_fraction=0, test_fraction=0)
        found = annotations.read(source)
        return {str(found.locate(i, images)): i for i in found.images if split in (None, i.split)}

    def validation_data(self, name: str) -> DataFolder:
        """Encodes a set's validation photos alone."""
        rows = ({"image": i.name, "captions": i.captions} for i in self.photos(name, "val").values())
        listing = self.work_dir / f"{name}.jsonl"
        listing.write_text("".join(json.dumps(row) + "\n" for row in rows))
        settings: dict[str, Any] = {
            "images": self.folder / _SETS[name][1],
            "like": "shipped",
            "encoder_precision": "int8",
        }
        data = vrcda_tf.prepare(f"val={listing}", self.work_dir / name, **settings)
        assert data is not None
        return data

    def is_right(self, name: str, caption: str, image: CaptionedImage) -> bool:
        if name == "things":
            return measures.names_it(caption, self._accepted[image.captions[0]])
        return measures.agrees(caption, image.captions)

    @functools.cached_property
    def _accepted(self) -> dict[str, list[str]]:
        return json.loads((self.folder / "names.json").read_text())
