"""Trains a captioner: cross-entropy, then SCST.

  vrcda train --data_dir=data --run_dir=runs/first --recipe=flickr8k --model=vrcda

Run again, it resumes. A flag overrides the recipe, which overrides the settings that the run has stored.
"""

import dataclasses
from typing import Annotated

from absl import flags as absl_flags

from vrcda_tf.cli import options
from vrcda_tf.models.config import ModelConfig
from vrcda_tf.runs import recipes
from vrcda_tf.runs.run import Run, best_epoch
from vrcda_tf.runs.settings import Training
from vrcda_tf.training import run_setup, run_writer
from vrcda_tf.training.devices import Hardware
from vrcda_tf.training.trainer import train


@dataclasses.dataclass(frozen=True)
class Request:
    data_dir: Annotated[str, "A data folder from `vrcda prepare`."]
    run_dir: Annotated[str, "The run folder to write, or to resume."]
    recipe: Annotated[str | None, f"Start from the settings of one of {', '.join(recipes.NAMES)}."] = None


def define(flags: absl_flags.FlagValues) -> None:
    options.define(flags, Request, ModelConfig, Training, Hardware)


def run(flags: absl_flags.FlagValues, arguments: list[str]) -> None:
    request, recipe = options.read(flags, Request), absl_flags.FlagValues()
    options.define(recipe, ModelConfig, Training)
    recipe(["train", *([f"--flagfile={recipes.path(request.recipe)}"] if request.recipe else [])])
    model, training = (options.given(recipe, x) | options.given(flags, x) for x in (ModelConfig, Training))

    config, settings = ModelConfig(), Training()
    if stored := run_setup.resumable(request.run_dir):
        config, settings = stored.config, stored.training
    elif training.get("init_from"):
        config = Run.open(training["init_from"]).config
    config, settings = dataclasses.replace(config, **model), dataclasses.replace(settings, **training)
    trained = train(request.data_dir, request.run_dir, config, settings, options.read(flags, Hardware))
    if best := best_epoch(trained.history()):
        print(f"The best of {trained.path} is {run_writer.describe(best)}.")
