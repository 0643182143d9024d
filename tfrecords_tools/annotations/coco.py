"""COCO's captions JSON: `annotations` that point at `images`. References for scoring often name no files."""

from typing import Any

from tfrecords_tools.annotations.listing import (
    FLAGS,
    CaptionedImage,
    Listing,
    flagged_note,
    identifier,
    texts,
)
from tfrecords_tools.io.errors import UserError, require


def read(path: str, document: dict[str, Any], needs_captions: bool = True) -> Listing:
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
        if any(annotation.get(flag) in (True, "true") for flag in FLAGS):
            flagged += 1
        else:
            held += texts(annotation.get("caption"))
    require(
        any(captions.values()) or not needs_captions,
        f"{path} lists photos but has no captions. Use a COCO file such as captions_train2017.json. "
        "To caption these photos, give it to `vrcda caption --annotations`.",
    )
    images = [CaptionedImage(names.get(i, str(i)), i, None, tuple(held)) for i, held in captions.items()]
    return Listing("COCO captions JSON", images, flagged_note(flagged))
