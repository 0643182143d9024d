"""Batch sizes for data in which most images have fewer captions than a batch has room for."""

import math
import statistics
from collections.abc import Sequence
from typing import Any

from vrcda_tf.runs.settings import Training

_MIN_UPDATES_PER_EPOCH = 100
_IMAGE_COST = 1 / 3  # Preparing an image's regions, as a fraction of the work on one of its captions.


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
