"""Named training settings, as absl flagfiles. Each file says what it is for."""

import pathlib

from tfrecords_tools.io.errors import require

NAMES = tuple(sorted(path.stem for path in pathlib.Path(__file__).parent.glob("*.flags")))


def path(name: str) -> pathlib.Path:
    require(
        name in NAMES, f"No recipe is named {name!r}. Choose from {', '.join(NAMES)}, or give --flagfile."
    )
    return pathlib.Path(__file__).with_name(f"{name}.flags")
