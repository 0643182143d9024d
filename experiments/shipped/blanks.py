"""Pictures that show no thing to describe, drawn from a seed."""

import numpy as np
from PIL import Image, ImageDraw, ImageFont


def pictures_of_nothing(seed: int = 0) -> dict[str, Image.Image]:
    """Blank pictures, noise, pages of text and a window of a program."""
    random = np.random.default_rng(seed)
    colours = ("white", "black", "gray", "#3060c0", "#e8d8b0")
    pictures = {f"blank {colour}": Image.new("RGB", (640, 480), colour) for colour in colours}
    pictures["colour noise"] = Image.fromarray(random.integers(0, 256, (224, 224, 3), np.uint8))
    pictures["grey noise"] = Image.fromarray(random.integers(0, 256, (480, 640), np.uint8))
    words = (__doc__ or "").split()
    for name, size in {"page": 14, "large print": 36, "window": 16}.items():
        pictures[name] = page = Image.new("RGB", (800, 1000 if name == "page" else 600), "white")
        pen, font = ImageDraw.Draw(page), ImageFont.load_default(size)
        for top in range(80, page.height - 60, 3 * size // 2):
            pen.text(
                (180 if name == "window" else 60, top), " ".join(random.choice(words, 14)), "black", font
            )
    pen.rectangle((0, 0, 800, 32), "#2b3a55")
    pen.rectangle((0, 32, 150, 600), "#e4e6ea")
    pen.text((12, 6), "File   Edit   View   Help", "white", font)
    pen.multiline_text((16, 60), "Inbox\nDrafts\nSent\nSettings", "black", font, spacing=16)
    return pictures
