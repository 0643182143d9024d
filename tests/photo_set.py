"""A small set of captioned photos, and an encoder small enough to check by hand."""

import json

import keras
import numpy as np
from PIL import Image

SPLITS = ["train"] * 8 + ["val"] * 3 + ["test"] * 2


def colour(number):
    return (10 * number, 200 - 10 * number, 77)


def write(folder):
    """Writes `photos/N.png` of `colour(N)`, `captions.json` and `means.keras`. Returns prepare's flags."""
    (folder / "photos").mkdir()
    images = []
    for number, split in enumerate(SPLITS):
        Image.new("RGB", (24, 20), colour(number)).save(folder / "photos" / f"{number}.png")
        sentences = [{"raw": f"Photo {number}, as typed."}, {"raw": "一张照片"}]
        images.append(
            {"filename": f"{number}.png", "cocoid": 100 + number, "split": split, "sentences": sentences}
        )
    (folder / "captions.json").write_text(json.dumps({"images": images}))
    return [
        f"--annotations={folder / 'captions.json'}",
        f"--images={folder / 'photos'}",
        f"--encoder={means(folder)}",
        "--shard_size=3",
    ]


def means(folder):
    """Saves an encoder whose regions are the mean colours of a 4 × 4 grid's cells."""
    mix = keras.layers.Dense(3)
    model = keras.Sequential([keras.Input((16, 16, 3)), keras.layers.AveragePooling2D(4), mix])
    mix.set_weights([np.eye(3), np.zeros(3)])
    model.save(folder / "means.keras")
    return folder / "means.keras"
