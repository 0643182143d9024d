"""What a run was trained on, as far as that bears on its scores."""

import os

from tfrecords_tools.io import files
from tfrecords_tools.io.errors import UserError, require
from tfrecords_tools.io.names import some
from tfrecords_tools.records.data_folder import DataFolder
from vrcda_tf.runs import photo_keys
from vrcda_tf.runs.run import Run


def check_held_out(run: Run, data: DataFolder, split: str, allow_overlap: bool = False) -> list[str]:
    """Checks that a run was not trained on the photos that it is to be scored on.

    Args:
        run: The run.
        data: The data folder that it is to caption.
        split: The split to caption. `train` is not checked.
        allow_overlap: Whether the user named the folder. If not, a run's own folder that was prepared again
            is refused, unless its split is known to hold no training photo.

    Returns:
        Notes to go with the scores.
    """
    if split == "train":
        return []
    seen = photo_keys.trained_on(run, data, split)
    prepared_again = _is_same_path(data.path, run.data_dir) and data.fingerprint != run.fingerprint
    if seen:
        problem = f"{run.path} was trained on photos of the {split} split of {data.path}: {some(seen)}."
    elif seen is None and prepared_again:
        problem = f"Its {split} split may now hold photos that {run.path} was trained on."
    else:
        return []
    if prepared_again:
        problem = f"{data.path} was prepared again after training. {problem}"
        require(
            allow_overlap,
            f"{problem} Prepare it with the splits that it had, or train again. To score it as it is, give "
            f"--data_dir={data.path}.",
        )
    return [f"{problem} Scores on training photos are too high."]


def training_captions(run: Run) -> list[str] | None:
    """The captions that a run was trained on. None if one of its data folders is gone or has changed."""
    captions = []
    for source in (source for source in run.sources if source.weight):
        try:
            data = DataFolder.open(source.path)
        except UserError:
            return None
        if data.fingerprint != source.fingerprint:
            return None
        captions += [caption for image in data.images("train") for caption in image.captions]
    return captions or None


def _is_same_path(*paths: str) -> bool:
    return len({p.rstrip("/") if files.is_remote(p) else p and os.path.realpath(p) for p in paths}) == 1
