"""What a LiteRT export gains in start-up time, speed, size and memory, and what it loses in CIDEr.

  vrcda export --export_dir=lite --format=litert
  vrcda export --export_dir=export
  python -m experiments.litert speed --litert_dir=lite --saved_model_dir=export --images=photos
  python -m experiments.litert cider --litert_dir=lite --annotations=captions.json --images=photos

Both exports must be of --run_dir, which by default is the shipped model. `speed` takes its measures in turns,
and prints medians. `cider` compares the export's captions with those of the run in float32. It makes these
from the photos, unless --results holds them or --data_dir holds their features.
"""

import argparse
import dataclasses
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Sequence
from typing import Any

import vrcda_tf
from tfrecords_tools import annotations
from tfrecords_tools.io import files, photos
from tfrecords_tools.io.errors import require
from tfrecords_tools.io.matching import Matcher
from vrcda_tf.inference import export_folder
from vrcda_tf.inference.export_folder import Export
from vrcda_tf.inference.model import BATCH_SIZE

Images = Sequence[annotations.CaptionedImage]


def run_caption(model_dir: str, paths: Sequence[str]) -> tuple[float, float]:
    """The seconds and the peak megabytes of one `vrcda caption` process."""
    command = [sys.executable, "-m", "vrcda_tf", "caption", f"--model_dir={model_dir}", "--", *paths]
    start = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    require(status == 0, f"`vrcda caption --model_dir={model_dir}` failed.")
    return time.perf_counter() - start, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6


def rate(model: vrcda_tf.Model, paths: Sequence[str]) -> float:
    start = time.perf_counter()
    model.caption(paths)
    return len(paths) / (time.perf_counter() - start)


def speed(export: Export, args: argparse.Namespace) -> None:
    paths = photos.find([args.images])[: args.limit or 2 * BATCH_SIZE]
    # These come first: a child's peak memory counts this process's, which TensorFlow is about to swell.
    memory = run_caption(export.path, paths)[1]
    folders = export.path, args.run_dir
    starts = [[run_caption(folder, paths[:1])[0] for folder in folders] for _ in range(args.rounds)]
    lite, usual = map(statistics.median, zip(*starts, strict=True))
    print(f"start to one caption: {lite:.2f} s, against {usual:.1f} s with no export: {lite / usual:.2f} ×")

    models = [vrcda_tf.load(folder) for folder in (export.path, args.saved_model_dir)]
    for model in models:
        model.caption(paths[:BATCH_SIZE])
    rates = [[rate(model, paths) for model in models] for _ in range(args.rounds)]
    lite, usual = map(statistics.median, zip(*rates, strict=True))
    print(f"photos a second: {lite:.1f}, against the SavedModel's {usual:.1f}: {lite / usual:.2f} ×")

    size = sum(files.size(os.path.join(export.path, name)) for name in files.walk(export.path))
    print(f"size: {size / 1e6:.0f} MB; peak memory over {len(paths)} photos: {memory:.0f} MB")


def in_order(images: Images, by_key: dict[Any, str], source: str) -> list[str]:
    """The value for each image, from values by id or by name."""
    found = dict(zip(Matcher(images).match(list(by_key)).images, by_key.values(), strict=True))
    require(all(image in found for image in images), f"{source} lacks some of the {len(images):,} images.")
    return [found[image] for image in images]


def float32_captions(export: Export, images: Images, paths: list[str], args: argparse.Namespace) -> list[str]:
    from vrcda_tf.evaluation import results
    from vrcda_tf.inference.predictor import Predictor
    from vrcda_tf.runs.run import Run

    if args.results:
        return in_order(images, results.read(args.results), args.results)
    checkpoint = export.record["checkpoint"]
    if not args.data_dir:
        options = dataclasses.asdict(export.decoding)
        return vrcda_tf.load(args.run_dir, checkpoint=checkpoint, **options).caption(paths)
    run = Run.open(args.run_dir)
    data = run.open_data(args.data_dir)
    require(data.encoder_precision == "float32", f"{data.path} does not hold float32 features.")
    predictor = Predictor.of([run], export.decoding, checkpoint)
    found = (predictor.captions(b.regions, b.mask) for b in predictor.read(data, args.split, 100))
    captions = [best.decode() for batch in found for best in batch["captions"].numpy()[:, 0]]
    names = [image.name for image in data.images(args.split)]
    return in_order(images, dict(zip(names, captions, strict=True)), data.path)


def cider(export: Export, args: argparse.Namespace) -> None:
    from vrcda_tf.evaluation import bootstrap, metrics

    listed = annotations.read(annotations.Source((args.annotations,))).images
    images = [image for image in listed if image.split == args.split][: args.limit]
    paths = in_order(images, {path: path for path in photos.find([args.images])}, args.images)
    systems = vrcda_tf.load(export.path).caption(paths), float32_captions(export, images, paths, args)
    references: dict[int | str, Sequence[str]] = {
        number: image.captions for number, image in enumerate(images)
    }
    scores = metrics.score_all([dict(enumerate(captions)) for captions in systems], references, java=False)
    lite, usual = ([100 * score.per_image["CIDEr"][n] for n in references] for score in scores)
    lost = bootstrap.paired(usual, lite)
    print(
        f"CIDEr on {len(images):,} {args.split} photos: {statistics.mean(lite):.1f} in LiteRT "
        f"({export.encoder_precision}), {statistics.mean(usual):.1f} in TensorFlow (float32)"
    )
    print(f"lost: {lost.value:.1f}, with a paired 95% interval of {lost.low:.1f} to {lost.high:.1f}")
    same = sum(one == other for one, other in zip(*systems, strict=True))
    print(f"the same caption: {same:,} of {len(images):,} ({same / len(images):.1%})")


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("study", choices=["speed", "cider"])
    parser.add_argument("--litert_dir", required=True)
    parser.add_argument("--images", required=True)
    parser.add_argument("--run_dir", default="shipped")
    parser.add_argument("--limit", type=int, help="photos; by default 32 for speed, and all for cider")
    parser.add_argument("--saved_model_dir", help="for speed")
    parser.add_argument("--rounds", type=int, default=3, help="for speed")
    parser.add_argument("--annotations", help="for cider")
    parser.add_argument("--split", default="test", help="for cider")
    parser.add_argument("--results", help="for cider: the run's float32 captions")
    parser.add_argument("--data_dir", help="for cider: the photos' float32 features")
    args = parser.parse_args(argv)

    study, needed = (speed, "saved_model_dir") if args.study == "speed" else (cider, "annotations")
    if not getattr(args, needed):
        parser.error(f"{args.study} needs --{needed}")
    if not (versions := export_folder.versions(args.litert_dir)):
        parser.error(f"{args.litert_dir} holds no export")
    study(Export.open(versions[max(versions)]), args)


if __name__ == "__main__":
    main()
