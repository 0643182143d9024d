"""COCO's captions JSON: `annotations` that point at `images`. References for scoring often name no files."""

from typing import Any

from tfrecords_tools.annotations.listing import CaptionedImage, Listing, identifier, texts
from tfrecords_tools.io.errors import UserError, require


def read(path: str, document: dict[str, Any]) -> Listing:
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
    for number, annotation in enumerate(document["annotations"], start=1):
        if not isinstance(annotation, dict) or "image_id" not in annotation:
            raise UserError(f"{path}: annotation {number} has no image_id. Add it, or remove the entry.")
        captions.setdefault(identifier(annotation["image_id"]), []).extend(texts(annotation.get("caption")))
    require(
        any(captions.values()),
        f"{path} is a COCO file with no captions. Use one such as captions_train2017.json.",
    )
    images = [CaptionedImage(names.get(i, str(i)), i, None, tuple(held)) for i, held in captions.items()]
    return Listing("COCO captions JSON", images)
