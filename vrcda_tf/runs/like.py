"""`prepare --like`: the encoder settings of an existing model."""

import os
from collections.abc import Mapping
from typing import Any

from tfrecords_tools.encoders.spec import SPEC_FILE, EncoderSpec
from tfrecords_tools.io import files, paths
from tfrecords_tools.io.errors import require
from vrcda_tf.runs import shipped
from vrcda_tf.runs.run import Run


def with_encoder_of(like: paths.Path | None, settings: Mapping[str, Any]) -> dict[str, Any]:
    """Completes the settings of `prepare`, so that a model can run on the new data or be fine-tuned on it.

    Args:
        like: "shipped", a run folder or a data folder. With None, the settings are returned as they are.
        settings: The fields of `Preparation` that the user gave.

    Returns:
        The settings, with that folder's `encoder`, `grid` and `image_size`. A run with a fine-tuned encoder
        also needs `store_pixels`.
    """
    if like is None:
        return dict(settings)
    for name in ("encoder", "grid", "image_size", "features"):
        require(settings.get(name) is None, f"--like chooses the encoder. Leave out --{name}.")
    remedy = f"Give --like a run folder, a data folder, or {shipped.NAME}."
    require(like, remedy)
    folder = shipped.resolve(paths.expand(like))
    require(files.exists(folder), f"{folder} does not exist. {remedy}")
    require(
        files.is_file(os.path.join(folder, SPEC_FILE)),
        f"{folder} names no encoder. {remedy} For a model that was trained on imported features, "
        "give --features from the same extractor instead.",
    )
    spec = EncoderSpec.read(folder)
    is_tuned = Run.exists(folder) and Run.open(folder).tuned_blocks
    return {
        **({"store_pixels": True} if is_tuned else {}),
        **settings,
        "encoder": spec.file or spec.network,
        "grid": spec.grid,
        "image_size": spec.image_size,
    }
