"""Makes the shipped model, or measures it. docs/model-card.md gives the commands in their order.

  python -m experiments.shipped make|validate|calibrate|test|judge --data=DIR --work_dir=DIR

Run again, each step resumes.
"""

import argparse
import contextlib
import pathlib
from unittest import mock

from experiments.shipped import making, testing, validation
from experiments.shipped.datasets import Datasets
from tfrecords_tools import encoders


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("step", choices=["make", "validate", "calibrate", "test", "judge"])
    parser.add_argument("--data", type=pathlib.Path, required=True, help="holds everyday, coco44k and things")
    parser.add_argument("--work_dir", type=pathlib.Path, required=True)
    parser.add_argument("--pictures", type=int, help="make: train on so many of everyday's, not on all")
    parser.add_argument("--onnx", action="store_true", help="encode in ONNX Runtime, on a CPU without VNNI")
    parser.add_argument("--run_dir", default="shipped", help="validate: another run than the shipped one")
    parser.add_argument("--rival", help="judge: the command that captions with the other model")
    args = parser.parse_args()
    args.work_dir.mkdir(parents=True, exist_ok=True)
    datasets, work_dir = Datasets(args.data), args.work_dir

    with contextlib.ExitStack() as stack:
        if args.onnx:
            from experiments.shipped.onnx_encoder import OnnxEncoder

            encoder = OnnxEncoder(work_dir / "features")
            stack.enter_context(mock.patch.object(encoders, "load", return_value=encoder))
        steps = {
            "make": lambda: making.make(datasets, work_dir, args.pictures),
            "validate": lambda: validation.validate(datasets, work_dir, args.run_dir),
            "calibrate": lambda: validation.calibrate(datasets, work_dir),
            "test": lambda: testing.test(datasets, work_dir),
            "judge": lambda: testing.judge(datasets, work_dir, args.rival),
        }
        steps[args.step]()


if __name__ == "__main__":
    main()
