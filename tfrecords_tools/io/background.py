"""What lies behind a transparent picture. `graph_pixels` repeats the rule in a SavedModel."""

import numpy as np

LEVELS = [255, 0, 128]  # White, black and grey, in the order of preference.
MIN_CONTRAST = 32  # A pixel whose luma is nearer than this to the background's is hidden by it.
TOLERATED_ONE_IN = 5
LUMA = [299, 587, 114]  # ITU-R 601's weights, in thousandths, so that both routes count in integers.
SAMPLE_SIDE = 1024  # A larger picture is judged by every nth row and column.


def choose(rgba: np.ndarray) -> int:
    """The first of `LEVELS` that hides at most a fifth of a picture, or else the one that hides the least."""
    pixels = rgba.reshape(-1, 4).astype(np.int32)
    luma, opacity = pixels[:, :3] @ LUMA // 1000, pixels[:, 3]
    hidden = [opacity[abs(luma - level) < MIN_CONTRAST].sum() for level in LEVELS]
    return LEVELS[np.maximum(hidden, opacity.sum() // TOLERATED_ONE_IN).argmin()]
