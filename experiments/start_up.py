"""Times `vrcda caption` from start to end, in this checkout and in another, in turns.

  python -m experiments.start_up --other=CHECKOUT PHOTOS

The first use of each converts its model, and is not counted. The rate leaves out the time of one photo.
"""

import argparse
import pathlib
import subprocess
import sys
import time

import numpy as np

from tfrecords_tools.io import photos

TURNS = 3
HERE = pathlib.Path(__file__).parents[1]


def seconds(checkout: pathlib.Path, paths: list[str]) -> float:
    start = time.perf_counter()
    command = [sys.executable, "-m", "vrcda_tf", "caption", *paths]
    subprocess.run(command, cwd=checkout, check=True, capture_output=True)
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("photos", type=pathlib.Path)
    parser.add_argument("--other", type=pathlib.Path, required=True)
    args = parser.parse_args()
    paths, checkouts = photos.find([args.photos.resolve()]), (HERE, args.other)
    for checkout in checkouts:
        seconds(checkout, paths[:1])
    turns = [[(seconds(x, paths[:1]), seconds(x, paths)) for x in checkouts] for _ in range(TURNS)]
    for checkout, (one, whole) in zip(checkouts, np.median(turns, 0), strict=True):
        print(f"{checkout}: {one:.1f} s for one photo, then {(len(paths) - 1) / (whole - one):.2f} a second.")


if __name__ == "__main__":
    main()
