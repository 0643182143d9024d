"""The recipe of a new run that names none."""

from collections.abc import Mapping
from typing import Any

from tfrecords_tools.encoders import EncoderSpec
from tfrecords_tools.io.terminal import log
from vrcda_tf.models.config import ARCHITECTURE
from vrcda_tf.runs import recipes, shipped
from vrcda_tf.training.data import TrainingData

MANY_PHOTOS = 20_000  # A rule of thumb: from here on, the shipped model has learnt from little more.


def choose(data: TrainingData, given: Mapping[str, Any]) -> tuple[str | None, dict[str, Any]]:
    """Chooses a recipe, and says why.

    Args:
        data: The data folders.
        given: The settings that the user gave.

    Returns:
        The recipe's name, or None for a run that starts from another, and its settings.
    """
    if given.get("init_from"):
        recipe, settings = None, {"min_epoch_updates": recipes.read("finetune")["min_epoch_updates"]}
    else:
        recipe, reason = _suited(data, given)
        settings = recipes.read(recipe)
        log.info(f"This run uses --recipe={recipe}, since {reason}")
    if "xe_epochs" in given and recipe != "finetune":  # The user has chosen how long to train.
        del settings["min_epoch_updates"]
    return recipe, settings


def fits_shipped(data: TrainingData) -> bool:
    return data.main.encoder == EncoderSpec.read(shipped.FOLDER)


def _suited(data: TrainingData, given: Mapping[str, Any]) -> tuple[str, str]:
    photos = f"{len(data.images):,} training photo{'s' * (len(data.images) > 1)}"
    if own := [name for name in (*ARCHITECTURE, "word_vectors") if name in given]:
        return "scratch", f"--{own[0]} asks for a model of your own."
    if not fits_shipped(data):
        return "scratch", "the shipped model takes other features than this data's."
    if len(data.images) >= MANY_PHOTOS:
        return "scratch", f"{photos} are enough to learn from."
    return "finetune", (
        f"{photos} are few. Starting from the shipped model gains much on everyday photos, and nothing on "
        "aerial ones. The run inherits its non-commercial terms. --recipe=scratch trains from nothing."
    )
