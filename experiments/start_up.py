"""Times `vrcda caption PHOTO` from start to end, in this checkout and in another, in turns.

  python -m experiments.start_up --other=CHECKOUT PHOTO

The first use of each is not counted.
"""

import argparse
import pathlib
import statistics
import subprocess
import sys
import time

TURNS = 3


def seconds(checkout: pathlib.Path, photo: pathlib.Path) -> float:
    start = time.perf_counter()
    command = [sys.executable, "-m", "vrcda_tf", "caption", str(photo.resolve())]
    subprocess.run(command, cwd=checkout, check=True, capture_output=True)
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("photo", type=pathlib.Path)
    parser.add_argument("--other", type=pathlib.Path, required=True)
    args = parser.parse_args()
    checkouts = pathlib.Path(__file__).parents[1], args.other
    turns = [[seconds(checkout, args.photo) for checkout in checkouts] for _ in range(1 + TURNS)]
    here, other = map(statistics.median, zip(*turns[1:], strict=True))
    print(f"{here:.1f} s here, and {other:.1f} s in {args.other}: {other / here:.1f} × sooner.")


if __name__ == "__main__":
    main()
