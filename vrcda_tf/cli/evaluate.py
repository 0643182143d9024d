"""Captions a split with a run, and scores the captions.

  vrcda evaluate --run_dir=runs/first --split=test --beam_size=3 --results=results.json

Several runs that share a vocabulary, separated by commas, are an ensemble.
"""

import dataclasses
import json
from typing import Annotated, Literal

from absl import flags as absl_flags

from vrcda_tf.cli import options
from vrcda_tf.decoding.options import Decoding
from vrcda_tf.evaluation.evaluate import evaluate
from vrcda_tf.evaluation.scoring import Scoring
from vrcda_tf.runs.run import Checkpoint, Precision


@dataclasses.dataclass(frozen=True)
class Request:
    run_dir: Annotated[tuple[str, ...], "A run folder, or several for an ensemble."]
    data_dir: Annotated[str | None, "A data folder. By default, the one that the run was trained on."] = None
    split: Annotated[Literal["train", "val", "test"], "The split to caption."] = "test"
    checkpoint: Annotated[Checkpoint, "The best weights of all, those of one phase, or the latest."] = "best"
    precision: Annotated[Precision, "bfloat16 is faster on a CPU with AMX or AVX512-BF16."] = "float32"
    results: Annotated[str | None, "Also write the captions to this COCO results file."] = None
    json: Annotated[bool, "Print one JSON object, with pycocoevalcap's keys and scale."] = False


def define(flags: absl_flags.FlagValues) -> None:
    options.define(flags, Request, Decoding, Scoring)


def run(flags: absl_flags.FlagValues, arguments: list[str]) -> None:
    request = options.read(flags, Request)
    scores = evaluate(
        request.run_dir,
        data_dir=request.data_dir,
        split=request.split,
        options=options.read(flags, Decoding),
        checkpoint=request.checkpoint,
        precision=request.precision,
        scoring=options.read(flags, Scoring),
        results_path=request.results,
    )
    print(json.dumps(scores.as_dict()) if request.json else scores.table())
