"""The commands that `inspect` ends with, chosen by the data's size and language."""

import dataclasses
import shlex
from collections.abc import Sequence

from tfrecords_tools.annotations import Source
from tfrecords_tools.annotations.census import Counts
from vrcda_tf.runs import recipes
from vrcda_tf.runs.run import Run

# Rules of thumb, in training photos.
FEW, MANY = 2_000, 20_000
_MOST_WORDS = 100


def describe(
    source: Source, images: str | None, train: Counts | None, english: bool, flags: Sequence[str] = ()
) -> list[str]:
    """Lines that say why, and then how, to prepare the data and train on it.

    Args:
        source: The settings that read the captions, which `prepare` needs too.
        images: The value for --images, or None if the photos come with the captions.
        train: The training split's counts, if there is one.
        english: Whether the captions are in English.
        flags: The vocabulary's flags that the user gave.
    """
    if train is None:
        return ["There is no training split, so these captions serve as references for `vrcda score`."]
    prepare = [*_flags(source), *([f"--images={images}"] if images else []), "--like=shipped"]
    size = f"{train.images:,} training photo{'s' * (train.images > 1)}"
    changes = []
    if train.images >= MANY:
        reason = f"With {size}, train from scratch. On a GPU, leave out --encoder_precision:"
        recipe, prepare = "coco44k", [*prepare, "--encoder_precision=int8"]
    elif train.images >= FEW:
        reason, recipe = f"With {size}, train from scratch:", "flickr8k"
    elif english:
        reason, recipe = f"With {size} in English, fine-tune the shipped model:", "finetune"
        flags = [flag for flag in flags if not flag.startswith("--tokenizer")]  # The model has its own.
    else:
        reason = (
            "The shipped model knows only English, so train from scratch. "
            f"With {size}, expect poor captions: that needs thousands."
        )
        recipe, changes = "flickr8k", ["--min_count=1", "--scst_epochs=0"]
    if (most := train.lengths[2]) > _max_words(recipe):
        changes.append(f"--max_words={min(most, _MOST_WORDS)}")
    training = ["--data_dir=data", "--run_dir=run", f"--recipe={recipe}", *changes, *flags]
    return [
        reason,
        f"  {shlex.join(['vrcda', 'prepare', *prepare, '--out_dir=data'])}",
        f"  {shlex.join(['vrcda', 'train', *training])}",
    ]


def _max_words(recipe: str) -> int:
    """Where a recipe cuts captions. One that fine-tunes a model keeps that model's limit."""
    settings = recipes.read(recipe)
    return settings.get("max_words") or Run.open(settings["init_from"]).config.max_words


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
