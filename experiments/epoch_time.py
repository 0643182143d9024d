"""The time of a cross-entropy epoch on uneven captions: padded to five an image, and at the chosen sizes.

python -m experiments.epoch_time --data_dir=DATA [--models updown vrcda] [--seconds=8]
"""

import argparse
import dataclasses
import itertools
import time
from collections.abc import Callable

from vrcda_tf.models.config import ModelConfig
from vrcda_tf.runs.settings import Hardware, Training
from vrcda_tf.training import defaults
from vrcda_tf.training.data import TrainingData
from vrcda_tf.training.devices import Devices
from vrcda_tf.training.plan import Plan
from vrcda_tf.training.progress import Progress
from vrcda_tf.training.steps import Scheduled
from vrcda_tf.training.trainer import Trainer


def compiled(data: TrainingData, model: str, settings: Training) -> Callable[[float], str]:
    """Compiles a step. Returns a function that times it, with its input pipeline, for so many seconds."""
    planned = Plan("", data, ModelConfig(model, copy_names=0), settings, {}, None, None)
    trainer = Trainer(planned, Devices(Hardware()))
    examples, (steps, _) = trainer.training_set("xe"), trainer.steps("xe")
    batches, numbers = trainer.batches(examples, Progress()), itertools.count()

    def step() -> None:
        float(steps(batches, [Scheduled(next(numbers), 1e-3, 0.0)], False)["loss"])

    def measure(seconds: float) -> str:
        start, count = time.perf_counter(), 0
        while (elapsed := time.perf_counter() - start) < seconds:
            step()
            count += 1
        total = examples.steps_per_epoch(settings.batch_size)
        return (
            f"{model}, {settings.batch_size} images x {settings.captions_per_image} captions: "
            f"{total:,} steps of {1000 * elapsed / count:.0f} ms, {total * elapsed / count:.0f} s an epoch"
        )

    step()
    return measure


def padded_and_chosen(data: TrainingData) -> list[Training]:
    counts = [len(image.captions) for image in data.images]
    return [Training(), dataclasses.replace(Training(), **defaults.without_padding(counts, Training()))]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--data_dir", required=True)
    parser.add_argument("--models", nargs="+", default=["updown", "vrcda"])
    parser.add_argument("--seconds", type=float, default=8)
    args = parser.parse_args()

    data = TrainingData.open([args.data_dir])
    for model, settings in itertools.product(args.models, padded_and_chosen(data)):
        print(compiled(data, model, settings)(args.seconds))


if __name__ == "__main__":
    main()
