"""The captioned pictures that the shipped model is trained and scored on."""

import dataclasses
import functools
import json
import os
import pathlib
from typing import Any

from experiments import everyday
from experiments.shipped.drawing import Drawer

Rows = list[dict[str, Any]]  # Each has `file_name`, `split` and `captions`, and may have `subjects`.


@dataclasses.dataclass(frozen=True)
class Datasets:
    """`folder` holds everyday/, coco44k/, things/, and names.json: the words that count for each thing.

    The drawn pictures are added to it as drawn/.
    """

    folder: pathlib.Path

    def rows(self, name: str, split: str | None = None) -> Rows:
        """A set's pictures, with file names that start at `folder`."""
        return [row for row in getattr(self, f"_{name}") if split in (None, row["split"])]

    def path(self, row: dict[str, Any]) -> pathlib.Path:
        return self.folder / row["file_name"]

    @functools.cached_property
    def _everyday(self) -> Rows:
        return _with_second_captions(self._lines("everyday/metadata.jsonl", "everyday"))

    @functools.cached_property
    def _unseen(self) -> Rows:
        return self._lines("everyday/unseen.jsonl", "everyday")

    @functools.cached_property
    def _things(self) -> Rows:
        return [row | {"captions": [row["label"]]} for row in self._lines("things/metadata.jsonl", "things")]

    @functools.cached_property
    def _coco_retold(self) -> Rows:
        """COCO's photos with captions in `everyday`'s style."""
        return _with_second_captions(self._lines("everyday/coco.jsonl", "coco44k/images"))

    @functools.cached_property
    def _coco44k(self) -> Rows:
        """COCO's own captions. Only the photos of `coco_retold` are trained on."""
        retold = {row["file_name"] for row in self._coco_retold}
        rows = [
            {
                "file_name": f"coco44k/images/{image['filename']}",
                "split": image["split"],
                "captions": [sentence["raw"] for sentence in image["sentences"]],
            }
            for image in json.loads((self.folder / "coco44k/coco.json").read_text())["images"]
        ]
        return [row for row in rows if row["split"] != "train" or row["file_name"] in retold]

    @functools.cached_property
    def _drawn(self) -> Rows:
        if not (listing := self.folder / "drawn/metadata.jsonl").exists():
            listing.parent.mkdir(exist_ok=True)
            lines = []
            for seed, (split, share) in enumerate({"train": 1.0, "val": 0.03}.items()):
                drawer = Drawer(seed, self.folder, self.rows("everyday", split))
                for number, (picture, caption, subject) in enumerate(drawer.examples(share)):
                    picture.save(listing.with_name(name := f"{split}-{number:04}.png"), compress_level=1)
                    row = {"file_name": name, "split": split, "captions": [caption], "subjects": [subject]}
                    lines.append(json.dumps(row) + "\n")
            listing.write_text("".join(lines))
        return self._lines("drawn/metadata.jsonl", "drawn")

    def _lines(self, listing: str, images: str) -> Rows:
        rows = map(json.loads, (self.folder / listing).read_text().splitlines())
        return [row | {"file_name": f"{images}/{row['file_name']}"} for row in rows]


def _with_second_captions(rows: Rows) -> Rows:
    second = {row["name"]: [row["caption"]] for row in everyday.read_list("second-captions")}
    return [
        row | {"captions": row["captions"] + second.get(os.path.basename(row["file_name"]), [])}
        for row in rows
    ]
