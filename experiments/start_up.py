"""Times `vrcda caption PHOTO` from start to end, in this checkout and in one of version 0.2, in turns.

  python -m experiments.start_up --other=CHECKOUT PHOTOS

The first use of each is not counted. It then names the photos whose words differ from those of this
checkout's SavedModel, which is all TensorFlow, and from the other checkout's. The lexicon changes captions on
purpose, so the second comparison is also made without it.
"""

import argparse
import json
import pathlib
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import time

import vrcda_tf
from tfrecords_tools.io import photos
from tfrecords_tools.io.names import some
from vrcda_tf.naming import lexicon
from vrcda_tf.runs import shipped

TURNS = 5
HERE = pathlib.Path(__file__).parents[1]


def captions(checkout: pathlib.Path, *arguments: str) -> list[str]:
    command = [sys.executable, "-m", "vrcda_tf", "caption", "--json", *arguments]
    lines = subprocess.run(command, cwd=checkout, check=True, capture_output=True).stdout.splitlines()
    return [re.sub(r"\W", "", json.loads(line)["caption"].lower()) for line in lines]


def seconds(checkout: pathlib.Path, photo: str) -> float:
    start = time.perf_counter()
    captions(checkout, photo)
    return time.perf_counter() - start


def in_saved_model(paths: list[str]) -> list[str]:
    with tempfile.TemporaryDirectory() as scratch:
        return captions(HERE, f"--model_dir={vrcda_tf.export(export_dir=scratch).path}", *paths)


def without_lexicon(paths: list[str]) -> list[str]:
    with tempfile.TemporaryDirectory() as scratch:
        run = shutil.copytree(shipped.FOLDER, f"{scratch}/run", ignore=shutil.ignore_patterns(lexicon.FILE))
        export = vrcda_tf.export(run, f"{scratch}/lite", format="litert", encoder_precision="float32")
        return captions(HERE, f"--model_dir={export.path}", *paths)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("photos", type=pathlib.Path)
    parser.add_argument("--other", type=pathlib.Path, required=True)
    args = parser.parse_args()
    paths = photos.find([args.photos.resolve()])
    turns = [[seconds(checkout, paths[0]) for checkout in (HERE, args.other)] for _ in range(1 + TURNS)]
    here, there = map(statistics.median, zip(*turns[1:], strict=True))
    print(f"{here:.1f} s here, and {there:.1f} s in {args.other}: {there / here:.1f} × sooner.", flush=True)
    ours, theirs = captions(HERE, *paths), captions(args.other, *paths)
    comparisons = {
        "Against the SavedModel": (ours, in_saved_model(paths)),
        "Against the other checkout": (ours, theirs),
        "Against it, with no lexicon": (without_lexicon(paths), theirs),
    }
    for name, pair in comparisons.items():
        changed = [path for path, one, other in zip(paths, *pair, strict=True) if one != other]
        print(f"{name}, of {len(paths)} photos, these have other words: {some(changed)}.")


if __name__ == "__main__":
    main()
