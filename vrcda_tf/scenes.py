"""Drawn scenes with true captions, for the demo and the tests."""

import csv
import pathlib
import random

from PIL import Image, ImageDraw

COLOURS = {"red": "#d62f2f", "green": "#2a9d47", "blue": "#2563eb", "yellow": "#f2c500", "black": "#222222"}
SHAPES = ("circle", "square", "triangle")
SIDE = 224
_GROUNDS = ("#fbf7ee", "#eef3f8", "#f1f5ec", "#f7eff1")
_ONE = ("a large {0}", "there is a large {0}", "a large {0} on its own")
_TWO = ("a large {0} and a small {1}", "a large {0} near a small {1}", "a large {0} with a small {1}")


def draw(folder: pathlib.Path, count: int, seed: int = 0) -> pathlib.Path:
    """Writes PNG pictures and a CSV file of their captions into a folder, and returns the CSV file's path."""
    folder.mkdir(parents=True, exist_ok=True)
    rng, path = random.Random(seed), folder / "captions.csv"
    with path.open("w", newline="") as file:
        rows = csv.writer(file)
        rows.writerow(["image", "caption"])
        for number in range(count):
            picture, captions = _scene(rng)
            picture.save(folder / f"{number:04}.png")
            rows.writerows([f"{number:04}.png", caption] for caption in captions)
    return path


def _scene(rng: random.Random) -> tuple[Image.Image, list[str]]:
    """A large shape toward one corner, and most often a small one toward the opposite corner."""
    side = 2 * SIDE  # Drawn large and scaled down, for smooth edges.
    picture = Image.new("RGB", (side, side), rng.choice(_GROUNDS))
    pen, things = ImageDraw.Draw(picture), []
    across, down = rng.choice((-1, 1)), rng.choice((-1, 1))
    for offset, radius in [(0.19, 0.22), (-0.28, 0.12)][: rng.choice((1, 2, 2, 2))]:
        colour, shape = rng.choice(list(COLOURS)), rng.choice(SHAPES)
        x, y = (side * (0.5 + way * offset + rng.uniform(-0.05, 0.05)) for way in (across, down))
        reach = side * radius * rng.uniform(0.9, 1.1)
        if shape == "circle":
            pen.circle((x, y), 0.9 * reach, COLOURS[colour])
        else:
            pen.regular_polygon((x, y, 1.1 * reach), 4 if shape == "square" else 3, fill=COLOURS[colour])
        things.append(f"{colour} {shape}")
    return picture.reduce(2), [form.format(*things) for form in (_ONE if len(things) == 1 else _TWO)]
