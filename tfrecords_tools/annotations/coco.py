"""COCO's captions JSON: `annotations` that point at `images`. References for scoring often name no files."""

from typing import Any

from tfrecords_tools.annotations.listing import CaptionedImage, Listing


def read(document: dict[str, Any]) -> Listing:
    names = {image["id"]: image.get("file_name") for image in document.get("images", ())}
    captions: dict[int | str, list[str]] = {image_id: [] for image_id in names}
    for annotation in document["annotations"]:
        captions.setdefault(annotation["image_id"], []).append(annotation["caption"])
    images = [CaptionedImage(names.get(i) or str(i), i, None, tuple(texts)) for i, texts in captions.items()]
    return Listing("COCO captions JSON", images)
