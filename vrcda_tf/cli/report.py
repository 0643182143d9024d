"""Writes one HTML file with a run's scores, its training curves, and what it did at each word of each photo.

  vrcda report --run_dir=runs/vrcda --out=report.html
  vrcda report --run_dir=runs/updown,runs/vrcda --out=both.html

Two runs are set side by side.
"""

from absl import flags as absl_flags

from vrcda_tf.cli import options
from vrcda_tf.decoding.options import Decoding
from vrcda_tf.evaluation.scoring import Scoring
from vrcda_tf.report import page
from vrcda_tf.report.request import Request


def define(flags: absl_flags.FlagValues) -> None:
    options.define(flags, Request, Decoding, Scoring)


def run(flags: absl_flags.FlagValues, arguments: list[str]) -> None:
    print(
        page.write(options.read(flags, Request), options.read(flags, Decoding), options.read(flags, Scoring))
    )
