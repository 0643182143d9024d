"""Writes one HTML file with a run's scores, its training curves, and what it did at each word of each photo.

  vrcda report --run_dir=runs/vrcda --out=report.html
  vrcda report --run_dir=runs/updown,runs/vrcda --out=both.html

Two runs are shown side by side. The name `shipped` stands for the shipped model, which captions the other
run's data.
"""

from absl import flags as absl_flags

from vrcda_tf import options
from vrcda_tf.decoding.options import Decoding
from vrcda_tf.evaluation.scoring import Scoring
from vrcda_tf.report.request import Request


def define(flags: absl_flags.FlagValues) -> None:
    options.define(flags, Request, Decoding, Scoring)


def run(flags: absl_flags.FlagValues, arguments: list[str]) -> None:
    settings = options.read(flags, Request), options.read(flags, Decoding), options.read(flags, Scoring)
    from vrcda_tf.report import page

    print(page.write(*settings))
