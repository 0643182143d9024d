"""Puts runs or results files side by side, with 95% intervals and a paired bootstrap of each difference.

  vrcda compare runs/updown runs/vrcda
  vrcda compare theirs.json ours.json --references=captions_val2017.json --format=latex

A run gives the captions that `vrcda evaluate` left in it, and is evaluated first if there are none.
The name `shipped` stands for the shipped model, which captions the data folder of the references.
"""

import dataclasses
import json
import sys
from typing import Annotated, Literal

from absl import flags as absl_flags

from tfrecords_tools.io import files
from tfrecords_tools.io.errors import require
from tfrecords_tools.records.data_folder import DataFolder
from tfrecords_tools.text import tokenizers
from vrcda_tf.cli import options
from vrcda_tf.evaluation import bootstrap, comparison, results
from vrcda_tf.evaluation.references import Reading, References
from vrcda_tf.evaluation.results import Id
from vrcda_tf.evaluation.scoring import Scoring
from vrcda_tf.runs import shipped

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
    options.define(flags, Request, Scoring, Reading)


def run(flags: absl_flags.FlagValues, arguments: list[str]) -> None:
    request, scoring = options.read(flags, Request), options.read(flags, Scoring)
    names = request.names or arguments
    require(len(arguments) > 1, "Give two or more runs or results files.")
    require(len(names) == len(arguments), f"Give --names {len(arguments)} names, one for each system.")
    require(len(set(names)) == len(names), "Two systems have the same name. Tell them apart with --names.")
    bootstrap.check(request.resamples, request.seed)

    notes: list[str] = []
    own = {
        path: _run(path, request.split) if files.is_folder(path) else _System(results.read(path, notes))
        for path in arguments
        if shipped.resolve(path) != shipped.FOLDER
    }
    paths = request.references or [system.data_dir for system in own.values() if system.data_dir][:1]
    require(paths, "Results files hold no references. Give them with --references.")
    systems = [own.get(path) or _shipped(paths[0], request.split) for path in arguments]
    references = References.read(paths, **options.given(flags, Reading))
    sys.stderr.writelines(f"{note}\n" for note in [*notes, *references.notes])
    tokenizers = {system.tokenizer for system in systems if system.tokenizer}
    if scoring.tokenizer is None and len(tokenizers) == 1:
        scoring = dataclasses.replace(scoring, tokenizer=tokenizers.pop())

    scores = scoring.score({name: s.captions for name, s in zip(names, systems, strict=True)}, references)
    compared = comparison.compare(scores, resamples=request.resamples, seed=request.seed)
    print(json.dumps(compared.as_dict()) if request.json else compared.table(request.format))


@dataclasses.dataclass(frozen=True)
class _System:
    captions: dict[Id, str]
    data_dir: str | None = None
    tokenizer: tokenizers.Tokenizer | None = None


def _run(path: str, split: str) -> _System:
    """A run's captions, by file name if its data is at hand: data folders may number photos differently."""
    from vrcda_tf.evaluation.evaluate import evaluate  # Here, since results files need no model.
    from vrcda_tf.runs.run import Run

    run = Run.open(path)
    if not files.is_file(run.results_path(split)):
        print(f"Evaluating {path} on the {split} split.", file=sys.stderr)
        evaluate(path, split=split)
    captions = results.read(run.results_path(split))
    if files.is_folder(run.data_dir):
        names = {image.id: image.name for image in DataFolder.open(run.data_dir).images(split)}
        captions = {names.get(image, image): caption for image, caption in captions.items()}
    return _System(captions, run.data_dir, tokenizers.for_scores(run.vocabulary.tokenizer))


def _shipped(data_dir: str, split: str) -> _System:
    from vrcda_tf.decoding.options import Decoding
    from vrcda_tf.evaluation.evaluate import caption_split
    from vrcda_tf.inference.predictor import Predictor
    from vrcda_tf.runs.run import Run

    run = Run.open(shipped.FOLDER)
    data = run.open_data(data_dir)
    found = caption_split(Predictor.frozen([run], Decoding()), data, split)
    return _System({image.name: best for image, (best, *_) in zip(data.images(split), found, strict=True)})
