"""The rate of `prepare` at each precision, on small photos and on a camera's.

  python -m experiments.prepare_rate --images=photos --encoder=siglip_base --grid=7

The first photos of a folder are saved again as JPEGs of 640 × 480 and of 4000 × 3000 pixels. The large ones
get a sensor's grain, since a smooth enlargement decodes too quickly, and every second one is marked as
turned, as a phone marks a portrait. `prepare` is timed from the moment its encoder is warm until the manifest
is written. The bare encoder gets pixels that are already in memory.
"""

import argparse
import json
import pathlib
import tempfile
import time
from collections.abc import Sequence
from typing import Any
from unittest import mock

import numpy as np
from PIL import ExifTags, Image

from tfrecords_tools import encoders
from tfrecords_tools.annotations import Source
from tfrecords_tools.io import photos
from tfrecords_tools.prepare import Preparation, prepare

SMALL, LARGE = (640, 480), (4000, 3000)
BATCH_SIZE = 8


def write_photos(originals: Sequence[str], folder: pathlib.Path, size: tuple[int, int]) -> float:
    """Writes the photos and a caption file. Returns their mean size in megabytes."""
    folder.mkdir()
    grain = Image.effect_noise(size, 64).convert("RGB")
    for number, path in enumerate(originals):
        photo, exif = Image.open(path).convert("RGB").resize(size), Image.Exif()
        if size == LARGE:
            photo = Image.blend(photo, grain, 0.08)
            exif[ExifTags.Base.Orientation] = 6 if number % 2 else 1
        photo.save(folder / f"{number}.jpg", quality=92, exif=exif)
    captions = {f"{number}.jpg": "a photo" for number in range(len(originals))}
    (folder / "captions.json").write_text(json.dumps(captions))
    return float(np.mean([path.stat().st_size for path in folder.glob("*.jpg")])) / 1e6


def bare_rate(encoder: Any, folder: pathlib.Path) -> tuple[float, np.ndarray]:
    """Photos a second, over two batches after one to warm up, and their regions."""
    pixels = np.stack(
        [encoder.read(path.read_bytes()) for path in sorted(folder.glob("*.jpg"))[: 2 * BATCH_SIZE]]
    )
    batches = np.array_split(pixels, 2)
    encoder.encode(batches[0])
    start = time.perf_counter()
    regions = np.concatenate([encoder.encode(batch)[0].numpy() for batch in batches])
    return len(pixels) / (time.perf_counter() - start), regions.astype(np.float32)


def prepare_rate(encoder: Any, folder: pathlib.Path, name: str, grid: int | None) -> float:
    """Photos a second."""
    source = Source((str(folder / "captions.json"),), val_fraction=0, test_fraction=0)
    out_dir = tempfile.mkdtemp(dir=folder.parent)
    settings = Preparation(
        out_dir, encoder=name, grid=grid, batch_size=BATCH_SIZE, encoder_precision=encoder.precision
    )
    start = time.perf_counter()
    with mock.patch.object(encoders, "load", return_value=encoder):
        data = prepare(source, settings)
    assert data and not data.skipped
    return sum(data.shard_lengths["train"]) / (time.perf_counter() - start)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--images", required=True, help="a folder of photos")
    parser.add_argument("--count", type=int, default=48, help="how many of them to use")
    parser.add_argument("--encoder", default="resnet50")
    parser.add_argument("--grid", type=int)
    parser.add_argument("--precisions", default="float32,int8", help="the first is the one to compare with")
    flags = parser.parse_args()
    originals = photos.find([flags.images])[: flags.count]
    spec = encoders.EncoderSpec.of(flags.encoder, flags.grid)

    with tempfile.TemporaryDirectory() as scratch:
        small, large = pathlib.Path(scratch, "small"), pathlib.Path(scratch, "large")
        megabytes = write_photos(originals, small, SMALL), write_photos(originals, large, LARGE)
        print(f"{len(originals)} photos of {megabytes[0]:.2f} and {megabytes[1]:.2f} MB. Photos a second:\n")
        print(
            "| Precision | Bare encoder | 640 × 480 | Speed-up | 12 megapixels | Share | Features move by |"
        )
        print("|---|--:|--:|--:|--:|--:|--:|")
        first = None
        for precision in flags.precisions.split(","):
            encoder = encoders.load(spec, precision)
            bare, regions = bare_rate(encoder, small)
            on_small, on_large = (prepare_rate(encoder, f, flags.encoder, flags.grid) for f in (small, large))
            first_rate, first_regions = first = first or (on_small, regions)
            moved = np.linalg.norm(regions - first_regions) / np.linalg.norm(first_regions)
            print(
                f"| {precision} | {bare:.1f} | {on_small:.1f} | {on_small / first_rate:.2f} × "
                f"| {on_large:.1f} | {on_large / on_small:.0%} | {moved:.1%} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
