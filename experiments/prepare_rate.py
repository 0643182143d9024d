"""How near `prepare` comes to the bare encoder's rate.

  python -m experiments.prepare_rate --annotations=captions.json --images=photos --out_dir=/tmp/rate

Takes the flags of `vrcda prepare`. The bare encoder gets pixels that are already in memory, before and
after `prepare`. `prepare` is timed from the moment its encoder is warm until the manifest is written.
"""

import os
import sys
import time
from unittest import mock

import tensorflow as tf
from absl import flags as absl_flags

from tfrecords_tools import encoders
from tfrecords_tools.annotations import Source
from tfrecords_tools.io.errors import require
from tfrecords_tools.prepare import Preparation, prepare
from vrcda_tf.cli import options


def bare_rate(encoder: encoders.Encoder, batch_size: int, batches: int) -> float:
    pixels = tf.random.uniform([batch_size, *encoder.size, 3], maxval=255)
    start = time.perf_counter()
    for _ in range(batches):
        encoder.encode(pixels)[0].numpy()
    return batches * batch_size / (time.perf_counter() - start)


def main() -> None:
    flags = absl_flags.FlagValues()
    options.define(flags, Source, Preparation)
    flags([sys.argv[0], "--batch_size=8", *sys.argv[1:]])
    source, settings = options.read(flags, Source), options.read(flags, Preparation)
    require(not os.path.exists(settings.out_dir), "Give --out_dir a new folder.")
    encoder = encoders.load(encoders.EncoderSpec.of(settings.encoder, settings.grid))
    bare_rate(encoder, flags.batch_size, batches=2)  # Warms up.
    encoder.decode.get_concrete_function()

    before = bare_rate(encoder, flags.batch_size, batches=6)
    start = time.perf_counter()
    with mock.patch.object(encoders, "load", return_value=encoder):
        data = prepare(source, settings)
    seconds = time.perf_counter() - start
    after = bare_rate(encoder, flags.batch_size, batches=6)

    assert data
    count = sum(sum(n) * (data.views if split == "train" else 1) for split, n in data.shard_lengths.items())
    print(f"bare encoder: {before:.1f} pictures/s before, {after:.1f} after")
    print(f"prepare: {count / seconds:.1f} pictures/s over {count}")
    print(f"share: {count / seconds / ((before + after) / 2):.0%}")


if __name__ == "__main__":
    main()
