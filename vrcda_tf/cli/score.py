"""Scores a results file against references, as pycocoevalcap does.

  vrcda score --results=results.json --references=captions_val2017.json

Results name their images by id or by file name. docs/scores.md has the details.
"""

import dataclasses
import json
from typing import Annotated

from absl import flags as absl_flags

from vrcda_tf import api, options
from vrcda_tf.evaluation.references import Reading
from vrcda_tf.evaluation.results import ResultsFormat
from vrcda_tf.evaluation.scoring import Scoring


@dataclasses.dataclass(frozen=True)
class ScoreFlags:
    results: Annotated[str, "One caption an image: a COCO results file, or captions in any other format."]
    references: Annotated[
        tuple[str, ...], "Caption files in any format, separated by commas, or a data folder."
    ]


@dataclasses.dataclass(frozen=True)
class Output:
    json: Annotated[bool, "Print one JSON object, with pycocoevalcap's keys and scale."] = False


_SETTINGS = (ScoreFlags, Scoring, Reading, ResultsFormat)


def define(flags: absl_flags.FlagValues) -> None:
    options.define(flags, *_SETTINGS, Output)


def run(flags: absl_flags.FlagValues, arguments: list[str]) -> None:
    scores = api.score(**options.given(flags, *_SETTINGS))
    print(json.dumps(scores.as_dict()) if flags.json else scores.table())
