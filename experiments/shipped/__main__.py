"""Makes the shipped model, or measures it. docs/model-card.md gives the commands in their order.

  python -m experiments.shipped make|validate|calibrate|test|judge --data=DIR --work_dir=DIR

Run again, each step resumes.
"""

import argparse
import pathlib

from experiments.shipped import making, testing, validation
from experiments.shipped.datasets import Datasets


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("step", choices=["make", "validate", "calibrate", "test", "judge"])
    parser.add_argument("--data", type=pathlib.Path, required=True, help="holds everyday, coco44k and things")
    parser.add_argument("--work_dir", type=pathlib.Path, required=True)
    parser.add_argument("--precision", default="auto", help="make: as in `vrcda train`")
    parser.add_argument("--run_dir", default="shipped", help="validate: another run than the shipped one")
    parser.add_argument("--rival", help="judge: the command that captions with the other model")
    args = parser.parse_args()
    args.work_dir.mkdir(parents=True, exist_ok=True)
    datasets, work_dir = Datasets(args.data), args.work_dir

    steps = {
        "make": lambda: making.make(datasets, work_dir, args.precision),
        "validate": lambda: validation.validate(datasets, work_dir, args.run_dir),
        "calibrate": lambda: validation.calibrate(datasets, work_dir),
        "test": lambda: testing.test(datasets, work_dir),
        "judge": lambda: testing.judge(datasets, work_dir, args.rival),
    }
    steps[args.step]()


if __name__ == "__main__":
    main()
