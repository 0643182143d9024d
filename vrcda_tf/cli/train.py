"""Trains a captioner: cross-entropy, then SCST.

  vrcda train --data_dir=data --run_dir=runs/first
  vrcda train --data_dir=coco,flickr --data_weights=1,0.5 --run_dir=runs/both

Run again, it resumes. A flag overrides the recipe, which overrides the settings that the run has stored.
"""

import dataclasses
from typing import Annotated

from absl import flags as absl_flags

from vrcda_tf import api, options
from vrcda_tf.models.config import ModelConfig
from vrcda_tf.runs import recipes
from vrcda_tf.runs.run import best_epoch
from vrcda_tf.runs.settings import Hardware, Training
from vrcda_tf.training import progress, signals


@dataclasses.dataclass(frozen=True)
class TrainFlags:
    data_dir: Annotated[
        str,
        "A data folder from `vrcda prepare`, or several with commas between them. The first that has a "
        "validation split chooses the best weights.",
    ]
    run_dir: Annotated[str, "The run folder to write, or to resume."]
    recipe: Annotated[
        str | None,
        f"Start from the settings of one of {', '.join(recipes.NAMES)}. By default, finetune or scratch, "
        "whichever suits the data.",
    ] = None
    data_weights: Annotated[
        tuple[str, ...],
        "How many passes an epoch makes over each data folder, such as 1,0.5. 0 only validates on it.",
    ] = ()


def define(flags: absl_flags.FlagValues) -> None:
    options.define(flags, TrainFlags, ModelConfig, Training, Hardware)


def run(flags: absl_flags.FlagValues, arguments: list[str]) -> None:
    with signals.exiting():
        trained = api.train(**options.given(flags, TrainFlags, ModelConfig, Training, Hardware))
    if best := best_epoch(trained.history()):
        print(f"The best of {trained.path} is {progress.describe(best)}.")
