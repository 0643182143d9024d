"""Puts runs or results files side by side, with 95% intervals and a paired bootstrap of each difference.

  vrcda compare runs/updown runs/vrcda
  vrcda compare runs/updown-0,runs/updown-1 runs/vrcda-0,runs/vrcda-1 --labels=updown,vrcda
  vrcda compare theirs.json ours.json --references=captions_val2017.json --format=latex

Paths joined by commas are the seeds of one system, and their scores are averaged. `shipped` is the shipped
model. All runs are decoded alike, as the flags say.
"""

import json
from typing import get_args

from absl import flags as absl_flags

from vrcda_tf import api, options
from vrcda_tf.cli.score import Output
from vrcda_tf.decoding.options import Decoding
from vrcda_tf.evaluation import tables
from vrcda_tf.evaluation.compare import CompareSettings
from vrcda_tf.evaluation.references import Reading
from vrcda_tf.evaluation.results import ResultsFormat
from vrcda_tf.evaluation.scoring import Scoring

TAKES_ARGUMENTS = True
_SETTINGS = (CompareSettings, Scoring, Reading, ResultsFormat)


def define(flags: absl_flags.FlagValues) -> None:
    options.define(flags, *_SETTINGS, Output)
    absl_flags.DEFINE_enum("format", "text", get_args(tables.Style), "How to write the tables.", flags)
    options.define(flags, Decoding, without=["seed"])


def run(flags: absl_flags.FlagValues, arguments: list[str]) -> None:
    compared = api.compare(*arguments, **options.given(flags, *_SETTINGS, Decoding))
    print(json.dumps(compared.as_dict()) if flags.json else compared.table(flags.format))
