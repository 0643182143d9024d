"""What a new run chooses from its data, unless it is told: its recipe, names, styles and batch sizes."""

import dataclasses
import math
import statistics
from collections.abc import Mapping, Sequence
from typing import Any

from tfrecords_tools.encoders import EncoderSpec
from tfrecords_tools.io.errors import require
from tfrecords_tools.io.terminal import log, quantity
from vrcda_tf.models.config import ARCHITECTURE, COPIED_NAMES, MODELS, ModelConfig
from vrcda_tf.runs import recipes, shipped
from vrcda_tf.runs.run import Run
from vrcda_tf.runs.settings import Training
from vrcda_tf.training.data import TrainingData

MANY_PHOTOS = 20_000  # A rule of thumb: from here on, the shipped model has learnt from little more.
_MIN_UPDATES_PER_EPOCH = 100
_IMAGE_COST = 1 / 3  # Preparing an image's regions, as a fraction of the work on one of its captions.


def choose_recipe(data: TrainingData, given: Mapping[str, Any]) -> tuple[str | None, dict[str, Any]]:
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
    photos = quantity(len(data.images), "training photo")
    if own := [name for name in (*ARCHITECTURE, "word_vectors") if name in given]:
        return "scratch", f"--{own[0]} asks for a model of your own."
    if not fits_shipped(data):
        return "scratch", "the shipped model takes other features than this data's."
    if len(data.images) >= MANY_PHOTOS:
        return "scratch", f"{photos} are enough to learn from."
    return "finetune", (
        f"{photos} are few, and then fine-tuning the shipped model usually works better than training from "
        "scratch. The run inherits its non-commercial terms. --recipe=scratch trains from nothing."
    )


def with_conditioning(
    config: ModelConfig, data: TrainingData, settings: Training, source: Run | None
) -> ModelConfig:
    """Settles a new run's names and styles. A plugin's decoder gets them only if they are asked for."""
    is_built_in, encoder = config.model in MODELS, data.main.encoder
    on_siglip = bool(encoder and encoder.network == "siglip_base")
    require(on_siglip or not config.copy_names, "--copy_names needs data from the siglip_base encoder.")
    if config.copy_names is None:
        is_frozen = not (settings.tune_encoder or (source and source.tuned_blocks))
        can_learn = is_built_in and on_siglip and is_frozen and settings.xe_epochs
        config = dataclasses.replace(config, copy_names=COPIED_NAMES if can_learn else 0)
    trained = [folder for folder, _ in data.trained]
    if not config.styles and is_built_in and len(trained) > 1:
        owners = (folder if folder in trained else trained[0] for folder in data.folders)
        config = dataclasses.replace(config, styles=tuple(map(data.name, owners)))
    require(
        len(config.styles) in (0, len(data.folders)),
        f"--styles needs a name for each of the {len(data.folders)} data folders.",
    )
    require(
        len(set(data.styles(config, trained))) >= len(config.style_names),
        "One of --styles has only folders of weight 0, so it would never be learnt. Rename it to another.",
    )
    return config


def without_padding(caption_counts: Sequence[int], settings: Training) -> dict[str, Any]:
    """Chooses sizes at which few of a batch's captions are padding, and an epoch covers every caption.

    An example gets the number of captions that makes an epoch cheapest. The batch grows by a whole factor,
    until it holds about as many captions as the settings have room for. On small data it grows less: an
    epoch keeps 100 updates, or at least half of those that it would have had.

    Args:
        caption_counts: How many captions each training image has.
        settings: The settings that would otherwise be used. SCST keeps their sizes.

    Returns:
        The settings to change, which may be none.
    """
    room = settings.captions_per_image
    if not 0 < statistics.median_high(caption_counts) < room:
        return {}

    def examples(group: int) -> int:
        return sum(math.ceil(count / group) for count in caption_counts)

    groups = range(1, min(room, max(caption_counts)) + 1)
    group = min(groups, key=lambda group: examples(group) * (group + _IMAGE_COST))
    affordable = max(
        math.ceil(examples(group) / len(caption_counts)),
        examples(group) // (_MIN_UPDATES_PER_EPOCH * settings.batch_size),
    )
    factor = min(round(room / group), affordable)
    if factor == 1 and group == groups[-1]:
        return {}  # No padding is saved, since a batch is never wider than the image with the most captions.
    return {
        "captions_per_image": group,
        "batch_size": factor * settings.batch_size,
        "all_captions": True,
        "scst_samples": settings.samples,
        "scst_batch_size": settings.images_per_update("scst"),
    }
