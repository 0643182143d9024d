"""Turns captions with photos, or with precomputed features, into a data folder of TFRecords.

  vrcda prepare --annotations=captions.csv --images=photos --out_dir=data
  vrcda prepare --annotations=dataset_coco.json --features=trainval_36.tsv --out_dir=data

Run again, it resumes at the last whole shard, and writes anew any shard that was deleted.
Several jobs share the work with --jobs=N and --job=0, --job=1 and so on.
"""

from absl import flags as absl_flags

from tfrecords_tools.annotations import Source
from tfrecords_tools.prepare import Preparation, prepare
from vrcda_tf.cli import options


def define(flags: absl_flags.FlagValues) -> None:
    options.define(flags, Source, Preparation)


def run(flags: absl_flags.FlagValues, arguments: list[str]) -> None:
    data = prepare(options.read(flags, Source), options.read(flags, Preparation))
    if data:
        counts = ", ".join(f"{sum(lengths):,} {split}" for split, lengths in data.shard_lengths.items())
        print(f"{data.path}: {counts} images, with up to {data.regions} regions of width {data.channels}.")
        if data.skipped:
            lack = "a readable photo" if data.encoder else "features"
            print(f"Skipped {data.skipped:,} captioned image{'s' * (data.skipped > 1)} without {lack}.")
