"""The benchmarks' own JSON files: COCO's captions, and Karpathy's splits."""

import posixpath
from typing import Any

from tfrecords_tools.annotations import listing, splits
from tfrecords_tools.annotations.listing import CaptionedImage, Listing, identifier, texts
from tfrecords_tools.io.errors import UserError, require


def read_coco(path: str, document: dict[str, Any], needs_captions: bool = True) -> Listing:
    """`annotations` that point at `images`. References for scoring often name no files."""
    names: dict[int | str, str] = {}
    listed = document.get("images") or []
    require(isinstance(listed, list), f'{path}: "images" is not a list. Make it one, or remove it.')
    for number, image in enumerate(listed, start=1):
        if not isinstance(image, dict) or "id" not in image:
            raise UserError(f"{path}: image {number} has no id. Add it, or remove the entry.")
        image_id = identifier(image["id"])
        name = str(image.get("file_name") or image.get("filename") or image_id).strip()
        if names.setdefault(image_id, name) != name:
            raise UserError(f"{path} gives id {image_id} to {names[image_id]} and to {name}. Change one.")
    captions: dict[int | str, list[str]] = {image_id: [] for image_id in names}
    flagged = 0
    for number, annotation in enumerate(document.get("annotations") or [], start=1):
        if not isinstance(annotation, dict) or "image_id" not in annotation:
            raise UserError(f"{path}: annotation {number} has no image_id. Add it, or remove the entry.")
        held = captions.setdefault(identifier(annotation["image_id"]), [])
        if any(annotation.get(flag) in (True, "true") for flag in listing.FLAGS):
            flagged += 1
        else:
            held += texts(annotation.get("caption"))
    require(
        any(captions.values()) or not needs_captions,
        f"{path} lists photos but has no captions. Use a COCO file such as captions_train2017.json. "
        "To caption these photos, give it to `vrcda caption --annotations`.",
    )
    images = [CaptionedImage(names.get(i, str(i)), i, None, tuple(held)) for i, held in captions.items()]
    return Listing("COCO captions JSON", images, listing.flagged_note(flagged))


def read_karpathy(path: str, document: dict[str, Any]) -> Listing:
    """`images`, each with its file name, split and sentences."""
    images = []
    for number, entry in enumerate(document["images"], start=1):
        place = f"{path}, image {number}"
        if not isinstance(entry, dict) or not entry.get("filename"):
            raise UserError(f"{place} has no filename. Add it, or remove the entry.")
        name = posixpath.join(*(str(entry.get(key) or "").strip() for key in ("filepath", "filename")))
        ids = (identifier(entry[key]) for key in ("cocoid", "imgid") if entry.get(key) is not None)
        split = splits.parse_field(entry.get("split"), place)
        images.append(CaptionedImage(name, next(ids, name), split, texts(entry.get("sentences"))))
    return Listing("Karpathy JSON", images)
