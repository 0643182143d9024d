"""Shows what is understood of a caption file, before any time is spent on it.

  vrcda inspect --annotations=captions.csv --images=photos
  vrcda inspect --annotations=captions.csv --dump

It ends with the commands that suit the data's size. docs/formats.md lists the formats.
"""

import dataclasses
import shlex
import sys
from collections.abc import Sequence
from typing import Annotated

from absl import flags as absl_flags

from tfrecords_tools import annotations
from tfrecords_tools.annotations import Source, splits
from tfrecords_tools.annotations.caption_stats import CaptionStats, Counts
from tfrecords_tools.io.errors import UserError, require
from tfrecords_tools.io.settings import Size, as_flags, check_types
from tfrecords_tools.io.terminal import json_line, printable, quantity
from tfrecords_tools.text.vocabulary import TokenizerChoice
from vrcda_tf import options
from vrcda_tf.evaluation import tables
from vrcda_tf.training.defaults import MANY_PHOTOS

_SHOWN = 10  # Photos named for each kind of fault.


@dataclasses.dataclass(frozen=True)
class InspectFlags:
    images: Annotated[str | None, "The folder of photos, to check for missing and copied ones."] = None
    dump: Annotated[bool, "Print one JSON line an image, with its split and its captions as typed."] = False
    tokenizer: Annotated[TokenizerChoice | None, "As for `vrcda train`. By default, sentencepiece."] = None
    min_count: Annotated[Size | None, "As for `vrcda train`. By default 1, 2 or 5, by size."] = None

    def __post_init__(self) -> None:
        check_types(self)


def define(flags: absl_flags.FlagValues) -> None:
    options.define(flags, annotations.Source, InspectFlags)


def run(flags: absl_flags.FlagValues, arguments: list[str]) -> None:
    request, source = options.read(flags, InspectFlags), options.read(flags, annotations.Source)
    read = annotations.read(source, request.images)
    require(read.images, "No image is left to use.")
    findings = _photos(read, request)
    if request.dump:
        for image in read.images:
            print(json_line({"image": image.name, "split": image.split, "captions": image.captions}))
        if findings:
            print(_lines(findings), file=sys.stderr)
        return
    if warning := splits.validation_warning(read.images):
        findings.append(warning)
    first = read.images[0]
    heading = [f"Format: {read.format}", f"First caption: {first.name}: {first.captions[0][:200]}"]
    stats = CaptionStats.of(read.images, request.tokenizer, request.min_count)
    steps = _next_steps(source, request, read.has_photos, stats.splits.get("train"))
    print(_lines(heading), _words(stats), _lines(findings), _lines(steps), sep="\n\n")


def _lines(lines: Sequence[str]) -> str:
    return "\n".join(map(printable, lines))


def _words(stats: CaptionStats) -> str:
    rows = [["Split", "Images", "Captions", "Shortest", "Median", "95%", "Longest", "Unknown words"]]
    for split, counts in stats.splits.items():
        numbers = [counts.images, counts.captions, *counts.lengths]
        rows.append([split, *(f"{number:,}" for number in numbers), f"{counts.unknown_rate:.1%}"])
    return (
        f"{tables.table(rows, 'text')}\n\nCaption lengths are in words. Vocabulary: {stats.tokens:,} tokens "
        f"(--tokenizer={stats.tokenizer}, --min_count={stats.min_count})."
    )


def _photos(read: annotations.Annotations, request: InspectFlags) -> list[str]:
    if not request.images and request.dump:
        return []
    if not request.images and not read.has_photos:
        return ["Photos are not checked. Give --images to check them."]
    read.folder(request.images)  # A wrong folder is one mistake, not one for each photo.
    missing = []
    for image in read.images:
        try:
            read.locate(image, request.images)
        except UserError as error:
            missing.append(str(error))
    copies = [
        " = ".join(f"{image.name} ({image.split})" for image in group[:5])
        for group in read.copies(read.images, request.images)
        if len({image.split for image in group}) > 1
    ]
    return [
        *_listed(f"Missing photos: {len(missing):,} of {len(read.images):,}", missing),
        *_listed(f"Photos copied into two splits under other names: {len(copies):,}", copies),
    ]


def _listed(heading: str, lines: Sequence[str]) -> list[str]:
    rest = [f"and {len(lines) - _SHOWN:,} more"] if len(lines) > _SHOWN else []
    return [heading, *(f"  {line}" for line in [*lines[:_SHOWN], *rest])]


def _next_steps(source: Source, request: InspectFlags, has_photos: bool, train: Counts | None) -> list[str]:
    """Lines that say how to prepare the data and train on it, with the flags that the user gave."""
    if train is None:
        return ["There is no training split, so these captions serve as references for `vrcda score`."]
    images = request.images or (None if has_photos else "PHOTO_FOLDER")
    defaults = {field.name: field.default for field in dataclasses.fields(source)}
    prepare = as_flags({**vars(source), "images": images, "out_dir": "data"}, defaults)
    flags = as_flags({"tokenizer": request.tokenizer, "min_count": request.min_count}, {})
    plan = "train from scratch" if train.images >= MANY_PHOTOS else "fine-tune the shipped model"
    return [
        f"With {quantity(train.images, 'training photo')}, these commands {plan}:",
        f"  {shlex.join(['vrcda', 'prepare', *prepare])}",
        f"  {shlex.join(['vrcda', 'train', '--data_dir=data', '--run_dir=run', *flags])}",
    ]
