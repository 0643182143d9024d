"""Batch sizes for data in which most images have fewer captions than a batch has room for."""

import math
import statistics
from collections.abc import Sequence
from typing import Any

from vrcda_tf.runs.settings import Training

_MIN_UPDATES_PER_EPOCH = 100


def without_padding(caption_counts: Sequence[int], settings: Training) -> dict[str, Any]:
    """Chooses sizes at which few of a batch's captions are padding, and an epoch covers every caption.

    An example gets as many captions as the median image has. The batch grows by a whole factor, until it
    holds about as many captions as the settings have room for. On small data it grows less: an epoch keeps
    100 updates, or about as many as it would have had.

    Args:
        caption_counts: How many captions each training image has.
        settings: The settings that would otherwise be used. SCST keeps their sizes.

    Returns:
        The settings to change, which may be none.
    """
    room, group = settings.captions_per_image, max(1, statistics.median_high(caption_counts))
    if group >= room:
        return {}
    examples = sum(math.ceil(count / group) for count in caption_counts)
    affordable = max(
        round(examples / len(caption_counts)), examples // (_MIN_UPDATES_PER_EPOCH * settings.batch_size)
    )
    factor = max(1, min(round(room / group), affordable))
    if factor == 1 and max(caption_counts) == group:
        return {}  # A batch is never wider than the image with the most captions.
    return {
        "captions_per_image": group,
        "batch_size": factor * settings.batch_size,
        "all_captions": True,
        "scst_samples": settings.samples,
        "scst_batch_size": settings.images_per_update("scst"),
    }
