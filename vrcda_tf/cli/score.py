"""Scores a results file against references, as pycocoevalcap does.

  vrcda score --results=results.json --references=captions_val2017.json

Results name their images by id or by file name. docs/scores.md has the details.
"""

import dataclasses
import json
import sys
from typing import Annotated

from absl import flags as absl_flags

from tfrecords_tools.io.errors import require
from vrcda_tf.cli import options
from vrcda_tf.evaluation import results
from vrcda_tf.evaluation.references import Reading, References
from vrcda_tf.evaluation.scoring import Scoring


@dataclasses.dataclass(frozen=True)
class Request:
    results: Annotated[str, "A COCO results file, or the output of `vrcda caption --json`."]
    references: Annotated[
        tuple[str, ...], "Caption files in any format, separated by commas, or a data folder."
    ]
    json: Annotated[bool, "Print one JSON object, with pycocoevalcap's keys and scale."] = False


def define(flags: absl_flags.FlagValues) -> None:
    options.define(flags, Request, Scoring, Reading)


def run(flags: absl_flags.FlagValues, arguments: list[str]) -> None:
    request = options.read(flags, Request)
    require(request.results, "Give --results a results file.")
    notes: list[str] = []
    systems = {request.results: results.read(request.results, notes)}
    references = References.read(request.references, **options.given(flags, Reading))
    sys.stderr.writelines(f"{note}\n" for note in [*notes, *references.notes])
    [scores] = options.read(flags, Scoring).score(systems, references).values()
    print(json.dumps(scores.as_dict()) if request.json else scores.table())
