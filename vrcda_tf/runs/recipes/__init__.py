"""Named training settings, as absl flagfiles. Each file says what it is for."""

import pathlib
from typing import Any

from absl import flags as absl_flags

from tfrecords_tools.io.errors import require
from vrcda_tf import options
from vrcda_tf.models.config import ModelConfig
from vrcda_tf.runs.settings import Training

NAMES = tuple(sorted(path.stem for path in pathlib.Path(__file__).parent.glob("*.flags")))


def read(name: str) -> dict[str, Any]:
    """A recipe's settings by name."""
    require(
        name in NAMES, f"No recipe is named {name!r}. Choose from {', '.join(NAMES)}, or give --flagfile."
    )
    options.define(flags := absl_flags.FlagValues(), ModelConfig, Training)
    flags(["train", f"--flagfile={pathlib.Path(__file__).with_name(f'{name}.flags')}"])
    return options.given(flags, ModelConfig, Training)
