"""The commands that `inspect` ends with."""

import dataclasses
import shlex
from collections.abc import Sequence

from tfrecords_tools.annotations import Source
from tfrecords_tools.annotations.caption_stats import Counts
from vrcda_tf.training.recipe_choice import MANY_PHOTOS


def describe(
    source: Source, images: str | None, train: Counts | None, flags: Sequence[str] = ()
) -> list[str]:
    """Lines that say how to prepare the data and train on it.

    Args:
        source: The settings that read the captions, which `prepare` needs too.
        images: The value for --images, or None if the photos come with the captions.
        train: The training split's counts, if there is one.
        flags: The vocabulary's flags that the user gave.
    """
    if train is None:
        return ["There is no training split, so these captions serve as references for `vrcda score`."]
    prepare = [*_flags(source), *([f"--images={images}"] if images else []), "--out_dir=data"]
    plan = "train from scratch" if train.images >= MANY_PHOTOS else "fine-tune the shipped model"
    return [
        f"With {train.images:,} training photo{'s' * (train.images > 1)}, these commands {plan}:",
        f"  {shlex.join(['vrcda', 'prepare', *prepare])}",
        f"  {shlex.join(['vrcda', 'train', '--data_dir=data', '--run_dir=run', *flags])}",
    ]


def _flags(source: Source) -> list[str]:
    """The settings that differ from their defaults."""
    flags = []
    for field in dataclasses.fields(source):
        value = getattr(source, field.name)
        if value == field.default:
            continue
        if isinstance(value, bool):
            flags.append(f"--{'' if value else 'no'}{field.name}")
        else:
            flags.append(f"--{field.name}={','.join(value) if isinstance(value, tuple) else value}")
    return flags
