"""Makes a run the package's shipped model: its best weights in float16, with no tie to another folder.

python -m experiments.ship --run_dir=RUN [--end_penalty=2]
"""

import argparse
import dataclasses
import pathlib

import numpy as np

from tfrecords_tools.io import storage
from tfrecords_tools.io.errors import require
from tfrecords_tools.text.vocabulary import END
from vrcda_tf.runs import shipped, weights
from vrcda_tf.runs.run import Run, best_epoch

MAX_BYTES = 25 * 10**6


def ship(run: Run, folder: pathlib.Path, end_penalty: float = 0.0) -> None:
    """`end_penalty` is taken off the end token's logit, since beam search favours short captions."""
    history, arrays = run.history(), run.read_weights()
    for name in arrays.keys() & {"logits1/bias", "logits2/bias"}:
        arrays[name][END] -= end_penalty
    halves = {name: x.astype(np.float16) for name, x in arrays.items()}
    size = sum(x.nbytes for x in halves.values())
    require(size <= MAX_BYTES, f"The weights take {size:,} bytes, and the limit is {MAX_BYTES:,}.")
    best = best_epoch(history)
    assert best, "The run has not finished an epoch."
    for old in folder.glob("*.npz"):
        old.unlink()
    training = dataclasses.replace(run.training, init_from=None)
    copy = dataclasses.replace(run, path=str(folder), training=training, data_dir="", fingerprint="")
    weights.write(copy.best_path(best["phase"]), halves)
    storage.write_json(copy.file("history.json"), history)
    copy.save()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--run_dir", required=True)
    parser.add_argument("--end_penalty", type=float, default=0.0, help="choose it on validation data")
    args = parser.parse_args()
    ship(Run.open(args.run_dir), pathlib.Path(shipped.FOLDER), args.end_penalty)


if __name__ == "__main__":
    main()
