"""Turns captions with photos, or with precomputed features, into a data folder of TFRecords.

  vrcda prepare --annotations=captions.csv --images=photos --out_dir=data
  vrcda prepare --annotations=captions.csv --images=photos --encoder=resnet50 --out_dir=data
  vrcda prepare --annotations=dataset_coco.json --features=trainval_36.tsv --out_dir=data

Run again, it resumes at the last whole shard, and rewrites those that are gone or whose photos changed.
Several jobs share the work with --jobs=N and --job=0, --job=1 and so on.
"""

from absl import flags as absl_flags

from tfrecords_tools.annotations import Source
from tfrecords_tools.io.terminal import printable, quantity
from tfrecords_tools.prepare import Preparation
from vrcda_tf import api, options


def define(flags: absl_flags.FlagValues) -> None:
    options.define(flags, Source, Preparation)
    absl_flags.DEFINE_string(
        "like", None, "Take the encoder and grid of a run folder, a data folder, or `shipped`.", flags
    )


def run(flags: absl_flags.FlagValues, arguments: list[str]) -> None:
    data = api.prepare(like=flags.like, **options.given(flags, Source, Preparation))
    if data:
        counts = ", ".join(f"{sum(lengths):,} {split}" for split, lengths in data.shard_lengths.items())
        shape = f"up to {data.regions} regions of width {data.channels}"
        print(f"{printable(data.path)}: {counts} images, with {shape}.")
        if data.skipped:
            lack = "a readable photo" if data.encoder else "features"
            print(f"Skipped {quantity(data.skipped, 'captioned image')} without {lack}.")
