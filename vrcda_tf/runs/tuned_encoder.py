"""A run's fine-tuned encoder: its weights, and the features that it makes of a data folder's photos."""

from collections.abc import Iterator

import numpy as np
import tensorflow as tf

from tfrecords_tools.encoders import encoder
from tfrecords_tools.io.errors import require
from tfrecords_tools.records import pipeline
from tfrecords_tools.records.data_folder import DataFolder
from vrcda_tf.runs.run import Run
from vrcda_tf.runs.settings import Checkpoint

PREFIX = "image_encoder/"  # Of its keys in a weights file, beside the decoder's.


def weights(run: Run, checkpoint: Checkpoint) -> dict[str, np.ndarray]:
    """The arrays that `encoders.load` takes as `tuned`. A run with a frozen encoder has none."""
    if not run.tuned_blocks:
        return {}
    stored = run.read_weights(checkpoint)
    arrays = {key.removeprefix(PREFIX): array for key, array in stored.items() if key.startswith(PREFIX)}
    require(
        len({key.partition("/")[0] for key in arrays}) == run.tuned_blocks,
        f"The weights in {run.path} do not fit its run.json, which names a fine-tuned encoder. "
        "Restore the run's own.",
    )
    return arrays


def in_order(
    run: Run, checkpoint: Checkpoint, data: DataFolder, split: str, batch_size: int
) -> Iterator[pipeline.Images]:
    """A split's images as a run sees them: the stored features, or else the stored pixels, encoded now."""
    if not (run.encoder and run.tuned_blocks):
        yield from pipeline.in_order(data, split, batch_size)
        return
    run.require_pixels(data)
    tuned = encoder.load(run.encoder, tuned=weights(run, checkpoint))
    for rgb in pipeline.pixels_in_order(data, split, batch_size):
        regions, boxes = tuned.encode(rgb)
        yield pipeline.Images(regions, tf.ones(regions.shape[:2], tf.bool), boxes)
