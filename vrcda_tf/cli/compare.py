"""Puts runs or results files side by side, with 95% intervals and a paired bootstrap of each difference.

  vrcda compare runs/updown runs/vrcda
  vrcda compare theirs.json ours.json --references=captions_val2017.json --format=latex

A run gives the captions that `vrcda evaluate` left in it, and is evaluated first if there are none.
"""

import dataclasses
import json
import sys
from typing import Annotated, Literal

from absl import flags as absl_flags

from tfrecords_tools.annotations import files
from tfrecords_tools.dataset import DataFolder
from tfrecords_tools.errors import require
from vrcda_tf.cli import options
from vrcda_tf.evaluation import bootstrap, comparison, results
from vrcda_tf.evaluation.evaluate import evaluate
from vrcda_tf.evaluation.references import References
from vrcda_tf.evaluation.results import Id
from vrcda_tf.evaluation.scoring import Scoring
from vrcda_tf.run import Run

TAKES_ARGUMENTS = True


@dataclasses.dataclass(frozen=True)
class Request:
    references: Annotated[
        tuple[str, ...], "Caption files in any format, or a data folder. By default, the first run's data."
    ] = ()
    split: Annotated[Literal["train", "val", "test"], "The split that runs are compared on."] = "test"
    names: Annotated[
        tuple[str, ...], "The systems' names, separated by commas. By default, their paths."
    ] = ()
    format: Annotated[Literal["text", "markdown", "latex"], "How to write the tables."] = "text"
    json: Annotated[bool, "Print one JSON object instead, with pycocoevalcap's keys and scale."] = False
    resamples: Annotated[int, "How many times to resample the images."] = 1000
    seed: Annotated[int, "Seed of the resamples."] = 0


def define(flags: absl_flags.FlagValues) -> None:
    options.define(flags, Request, Scoring)


def run(flags: absl_flags.FlagValues, arguments: list[str]) -> None:
    request, scoring = options.read(flags, Request), options.read(flags, Scoring)
    names = request.names or arguments
    require(len(arguments) > 1, "Give two or more runs or results files.")
    require(len(names) == len(arguments), f"Give --names {len(arguments)} names, one for each system.")
    require(len(set(names)) == len(names), "Two systems have the same name. Tell them apart with --names.")
    bootstrap.check(request.resamples, request.seed)

    runs = {path: Run.open(path) for path in arguments if files.is_folder(path)}
    captions = {path: results.read(path) for path in arguments if path not in runs}
    require(runs or request.references, "Results files hold no references. Give them with --references.")
    references = References.read(request.references or [next(iter(runs.values())).data_dir])
    captions |= {path: _captions(path, run, request.split) for path, run in runs.items()}
    tokenizers = {run.vocabulary.tokenizer for run in runs.values()}
    if scoring.tokenizer is None and len(tokenizers) == 1:
        scoring = dataclasses.replace(scoring, tokenizer=tokenizers.pop())

    systems = {name: captions[path] for name, path in zip(names, arguments, strict=True)}
    compared = comparison.compare(
        scoring.score(systems, references), resamples=request.resamples, seed=request.seed
    )
    print(json.dumps(compared.as_dict()) if request.json else compared.table(request.format))


def _captions(path: str, run: Run, split: str) -> dict[Id, str]:
    """A run's captions, by file name if its data is at hand: data folders may number photos differently."""
    if not files.is_file(run.results_path(split)):
        print(f"Evaluating {path} on the {split} split.", file=sys.stderr)
        evaluate(path, split=split)
    captions = results.read(run.results_path(split))
    if not files.is_folder(run.data_dir):
        return captions
    names = {image.id: image.name for image in DataFolder.open(run.data_dir).images(split)}
    return {names.get(image, image): caption for image, caption in captions.items()}
