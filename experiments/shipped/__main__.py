"""Makes the shipped model from its decoder, or measures it.

  python -m experiments.shipped make|validate|test --data=DIR --work_dir=DIR

DIR holds the data sets of docs/model-card.md, as `Datasets` describes. Run again, each step resumes.
"""

import argparse
import pathlib

from experiments.shipped import making, scoring
from experiments.shipped.datasets import Datasets

STEPS = {"make": making.make, "validate": scoring.validate, "test": scoring.test}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("step", choices=STEPS)
    parser.add_argument("--data", type=pathlib.Path, required=True)
    parser.add_argument("--work_dir", type=pathlib.Path, required=True)
    args = parser.parse_args()
    args.work_dir.mkdir(parents=True, exist_ok=True)
    STEPS[args.step](Datasets(args.data, args.work_dir))


if __name__ == "__main__":
    main()
