"""Fine-tuning pays on pictures that are unlike those the encoder was trained on."""

import csv

import numpy as np
import pytest
from PIL import Image, ImageDraw

import vrcda_tf

SIDE, CONTRAST, NOISE = 64, 30, 35
SHAPES = ("disc", "ring", "cross", "triangle")


def draw_scans(folder, count):
    """Grey pictures like noisy scans, each with one faint shape. Returns the file of their captions."""
    folder.mkdir()
    random, rows = np.random.default_rng(0), [("image", "caption")]
    for number in range(count):
        shape, (x, y), reach = random.choice(SHAPES), random.uniform(26, 38, 2), random.uniform(16, 22)
        picture = Image.new("L", (SIDE, SIDE))
        pen = ImageDraw.Draw(picture)
        if shape == "disc":
            pen.circle((x, y), 0.8 * reach, fill=CONTRAST)
        elif shape == "ring":
            pen.circle((x, y), reach, outline=CONTRAST, width=7)
        elif shape == "cross":
            pen.line([(x - reach, y), (x + reach, y)], CONTRAST, 9)
            pen.line([(x, y - reach), (x, y + reach)], CONTRAST, 9)
        else:
            pen.regular_polygon((x, y, reach), 3, fill=CONTRAST)
        noisy = np.asarray(picture) + random.normal(110, NOISE, (SIDE, SIDE))
        Image.fromarray(noisy.clip(0, 255).astype(np.uint8)).save(folder / f"{number:04}.png")
        rows.append((f"{number:04}.png", f"a faint {shape} in the noise"))
    with (folder / "captions.csv").open("w", newline="") as file:
        csv.writer(file).writerows(rows)
    return folder / "captions.csv"


@pytest.mark.slow
def test_a_tuned_resnet_names_faint_shapes_that_the_frozen_one_misses(tmp_path):
    captions = draw_scans(tmp_path / "scans", 800)
    encoding = {"encoder": "resnet18", "image_size": SIDE, "store_pixels": True}
    data = vrcda_tf.prepare(captions, tmp_path / "data", test_fraction=0.25, **encoding)
    settings = {"model": "updown", "width": 64, "max_words": 6, "xe_epochs": 5, "scst_epochs": 0}
    settings |= {"captions_per_image": 1, "dropout": 0.1, "output_dropout": 0.1, "learning_rate": 5e-3}
    images = data.images("test")

    def share_right(name, **tuning):
        model = vrcda_tf.load(vrcda_tf.train(data, tmp_path / name, **settings, **tuning))
        written = model.caption([tmp_path / "scans" / image.name for image in images])
        return np.mean([caption == image.captions[0] for caption, image in zip(written, images, strict=True)])

    frozen, tuned = share_right("frozen"), share_right("tuned", tune_encoder=9, augment=False)
    print(f"Right captions of {len(images)}: {frozen:.1%} frozen, {tuned:.1%} tuned")
    assert tuned > frozen + 0.1
