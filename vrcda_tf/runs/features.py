"""The words for which features a run takes, in messages about data that does not fit it."""

from typing import TYPE_CHECKING

from tfrecords_tools.records.data_folder import DataFolder
from vrcda_tf.runs import shipped

if TYPE_CHECKING:
    from vrcda_tf.runs.run import Run


def describe(folder: "Run | DataFolder") -> str:
    """A phrase such as "resnet50 features at --grid=6"."""
    if not folder.encoder:
        return f"imported features of width {folder.channels}"
    return f"{folder.encoder.name} features" + (f" at --grid={grid}" if (grid := folder.encoder.grid) else "")


def remedy(run: "Run") -> str:
    """How to prepare data that the run can caption."""
    if not run.encoder:
        return "Prepare the data with --features from the same extractor."
    grid = f"--grid={run.encoder.grid}" if run.encoder.grid else "no --grid"
    like = shipped.NAME if run.path == shipped.FOLDER else run.path
    encoder = run.encoder.file or run.encoder.name
    flags = f"--encoder={encoder}{' --store_pixels' * bool(run.tuned_blocks)} and {grid}"
    return f"Prepare the data with {flags}, or with --like={like}."
