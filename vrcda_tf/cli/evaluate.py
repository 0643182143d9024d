"""Captions a split with a run, and scores the captions.

  vrcda evaluate --run_dir=runs/first --split=test --beam_size=3 --results=results.json

Several runs that share a vocabulary, separated by commas, are an ensemble.
"""

import dataclasses
import json
from typing import Annotated

from absl import flags as absl_flags

from vrcda_tf import api, options
from vrcda_tf.cli.score import Output
from vrcda_tf.decoding.options import Decoding
from vrcda_tf.evaluation.evaluate import Evaluation
from vrcda_tf.evaluation.scoring import Scoring


@dataclasses.dataclass(frozen=True)
class RunFlag:
    run_dir: Annotated[tuple[str, ...], "A run folder, or several for an ensemble."]


_SETTINGS = (RunFlag, Evaluation, Decoding, Scoring)


def define(flags: absl_flags.FlagValues) -> None:
    options.define(flags, *_SETTINGS, Output)


def run(flags: absl_flags.FlagValues, arguments: list[str]) -> None:
    scores = api.evaluate(**options.given(flags, *_SETTINGS))
    print(json.dumps(scores.as_dict()) if flags.json else scores.table())
