"""Makes a run the package's shipped model: its best weights in float16, with no tie to another folder.

python -m experiments.ship --run_dir=RUN [--end_penalty=2] [--average_with=RUN --share=0.5]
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


def ship(
    run: Run, folder: pathlib.Path, end_penalty: float = 0.0, earlier: Run | None = None, share: float = 0.5
) -> None:
    """Writes the run into a folder.

    Args:
        run: The run whose best weights and settings are shipped.
        folder: Where they go.
        end_penalty: Taken off the end token's logit, since beam search favours short captions.
        earlier: A run that this one descends from, whose best weights are averaged in.
        share: The earlier run's share of that average.
    """
    history, arrays = run.history(), run.read_weights()
    if earlier:
        require(earlier.vocabulary == run.vocabulary, "Runs with different vocabularies cannot be averaged.")
        others = earlier.read_weights()
        arrays = {name: share * others[name] + (1 - share) * x for name, x in arrays.items()}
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
    parser.add_argument("--average_with", type=Run.open, help="a run that --run_dir descends from")
    parser.add_argument("--share", type=float, default=0.5, help="of that run in the average")
    args = parser.parse_args()
    folder = pathlib.Path(shipped.FOLDER)
    ship(Run.open(args.run_dir), folder, args.end_penalty, args.average_with, args.share)


if __name__ == "__main__":
    main()
