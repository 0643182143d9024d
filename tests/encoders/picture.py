"""A picture for the tests to encode."""

import io

from PIL import Image, ImageDraw


def draw(side=224):
    """Three shapes before grass and sky."""
    image = Image.new("RGB", (224, 224), "skyblue")
    pen = ImageDraw.Draw(image)
    pen.rectangle((0, 150, 224, 224), "forestgreen")
    pen.rectangle((130, 100, 200, 180), "navy")
    pen.rectangle((170, 15, 200, 45), "yellow")
    pen.polygon([(20, 160), (40, 120), (80, 120), (100, 160), (80, 200), (40, 200)], "red")
    return image.resize((side, side), Image.Resampling.NEAREST)


def saved(image, kind="PNG", **options):
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()
