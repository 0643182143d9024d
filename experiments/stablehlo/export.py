"""Writes an encoder, and a run's training steps and captions, as a folder for `train`.

  python -m experiments.stablehlo.export --out_dir=programs --annotations=coco.json --recipe=coco44k

It takes the model's and the training's flags of `vrcda train`. Each annotation file stands for a data folder.
"""

import dataclasses
import itertools
import json
import pathlib
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Annotated, Any
from unittest import mock

import keras
import numpy as np
import tensorflow as tf
from absl import flags as absl_flags

from tfrecords_tools import annotations, encoders
from tfrecords_tools.records.pipeline import Batch
from tfrecords_tools.text.vocabulary import END, Vocabulary
from vrcda_tf.cli import options
from vrcda_tf.layers import packing
from vrcda_tf.models.captioner import Captioner
from vrcda_tf.models.config import ModelConfig
from vrcda_tf.runs import recipes, weights
from vrcda_tf.runs.settings import PHASES, Hardware, Training
from vrcda_tf.training import corpus
from vrcda_tf.training.devices import Devices
from vrcda_tf.training.objectives import Objective, make_objective
from vrcda_tf.training.optimizer import Optimizer
from vrcda_tf.training.steps import Steps

ENCODER_BATCH, VALIDATION_BATCH = 128, 500
REFERENCES, REFERENCE_WORDS = 7, 52  # The most that SCST sees of an image. COCO has no more.


def write_program(
    path: pathlib.Path,
    function: Callable[..., Mapping[str, tf.Tensor]],
    inputs: Sequence[tf.TensorSpec],
    state: Mapping[str, tf.Variable],
    updates_state: bool = False,
) -> None:
    """Writes `path.mlir`, the names of its arguments and results, and whatever else the function captures."""
    compiled = tf.function(function, jit_compile=True, autograph=False)
    with mock.patch.object(packing, "SMALLEST_WEIGHT", np.inf):  # Packing is for CPUs.
        concrete = compiled.get_concrete_function(*inputs)
        text = compiled.experimental_get_compiler_ir(*(tf.zeros(x.shape, x.dtype) for x in inputs))(
            "stablehlo"
        )
    names = {id(variable.handle): name for name, variable in state.items()}
    variables = {id(variable.handle): variable for variable in concrete.variables}
    captured, constants = [], {}
    for number, tensor in enumerate(concrete.captured_inputs):
        captured.append(names.get(id(tensor), f"constant {number}"))
        if id(tensor) not in names:
            constants[captured[-1]] = variables.get(id(tensor), tensor).numpy()
    updated = [name for name in captured if updates_state and name in state]
    signature = {"captured": captured, "outputs": sorted(concrete.structured_outputs), "updated": updated}
    path.parent.mkdir(parents=True, exist_ok=True)
    path.with_suffix(".mlir").write_text(text)
    path.with_suffix(".json").write_text(json.dumps(signature))
    np.savez(path.with_suffix(".npz"), **constants)


def write_step(
    path: pathlib.Path, model: Captioner, objective: Objective, settings: Training, batch: Sequence[Any]
) -> None:
    """One update, of a batch shaped like this one, a counter for the random key, and a learning rate."""
    optimizer = Optimizer(weights.named(model), settings)
    steps = Steps(objective, optimizer, Devices(Hardware()), path.name)

    def update(*arguments: tf.Tensor) -> dict[str, tf.Tensor]:
        *arrays, counter, rate = arguments
        gradients, totals = steps.gradients(Batch(*arrays), counter, tf.constant(0.0))
        finite = optimizer.apply(gradients, totals["captions"], rate)
        return totals | {"skipped": 1 - tf.cast(finite, tf.float32)}

    inputs = [
        *(tf.TensorSpec(x.shape, x.dtype) for x in batch),
        tf.TensorSpec([], tf.int32),
        tf.TensorSpec([]),
    ]
    write_program(path, update, inputs, {**optimizer.weights, **optimizer.variables}, updates_state=True)


def write_encoder(path: pathlib.Path, spec: encoders.EncoderSpec) -> None:
    """The encoder, from pixels to regions. Its weights are stored beside it."""
    encoder = encoders.load(spec)
    pixels = tf.TensorSpec([ENCODER_BATCH, *encoder.size, 3], tf.uint8)
    write_program(path, lambda rgb: {"regions": encoder.encode(tf.cast(rgb, tf.float32))[0]}, [pixels], {})


def write_run(
    folder: pathlib.Path,
    sources: Mapping[str, Sequence[annotations.CaptionedImage]],
    config: ModelConfig,
    settings: Training,
    regions: tuple[int, int],
    known: Vocabulary | None = None,
    programs: Sequence[str] = (*PHASES, "greedy"),
) -> None:
    """Writes the steps, the greedy decoder, the vocabulary, the captions as ids, and the weights' shapes.

    `known` is the vocabulary of a run that this one starts from.
    """
    training = [
        (name, image) for name, images in sources.items() for image in images if image.split == "train"
    ]
    words = corpus.tokenize([image for _, image in training], "ptb")
    vocabulary = Vocabulary.build([*itertools.chain(*words)], settings.min_count)
    vocabulary = known.extended(vocabulary.words) if known else vocabulary
    captions = corpus.encode(words, vocabulary)
    keras.utils.set_random_seed(settings.seed)
    model = Captioner(config, len(vocabulary), regions[1])
    for layer in model.output_layers:
        layer.bias.assign(corpus.log_frequencies(captions, vocabulary))

    def images(count: int) -> list[tf.TensorSpec]:
        return [tf.TensorSpec([count, *regions], tf.float16), tf.TensorSpec([count, regions[0]], tf.bool)]

    shapes = {
        "xe": (settings.batch_size, settings.captions_per_image, config.max_words + 1),
        "scst": (settings.scst_batch_size or settings.batch_size, REFERENCES, REFERENCE_WORDS),
    }
    for phase in (phase for phase in PHASES if phase in programs):
        batch = [*images(shapes[phase][0]), *(tf.TensorSpec(shapes[phase], x) for x in (tf.int32, tf.bool))]
        objective = make_objective(phase, model, settings, vocabulary, captions)
        write_step(folder / phase, model, objective, settings, batch)

    def greedy(features: tf.Tensor, mask: tf.Tensor) -> dict[str, tf.Tensor]:
        memory = model.prepare(features, mask)
        ids = model.greedy(memory)
        details = model.teacher_force(memory, ids[:, None])
        return {"ids": ids} | ({"beta": details["beta"][:, 0]} if "beta" in details else {})

    if "greedy" in programs:
        write_program(folder / "greedy", greedy, images(VALIDATION_BATCH), weights.named(model))

    validation = {
        name: [image for image in images if image.split == "val"] for name, images in sources.items()
    }
    ids = vocabulary.extended(word for image in words for caption in image for word in caption)
    plan = {
        "model": dataclasses.asdict(config),
        "training": dataclasses.asdict(settings),
        "shapes": shapes | {"greedy": [VALIDATION_BATCH]},
        "weights": {name: list(weight.shape) for name, weight in weights.named(model).items()},
        "embedding_deviation": float(model.embedding.numpy().std()),
        "train": [
            [name, image.name, [[*ids.encode(caption), END] for caption in own]]
            for (name, image), own in zip(training, words, strict=True)
        ],
        "val": {
            name: {x.name: [" ".join(row) for row in vocabulary.tokenize(x.captions)] for x in images}
            for name, images in validation.items()
            if images
        },
    }
    (folder / "plan.json").write_text(json.dumps(plan))
    vocabulary.save(str(folder / "vocabulary.json"))
    np.savez(
        folder / "vectors.npz", **{k: x.numpy() for k, x in weights.named(model).items() if x.shape.rank == 1}
    )


@dataclasses.dataclass(frozen=True)
class Request:
    out_dir: Annotated[str, "The folder to write."]
    annotations: Annotated[tuple[str, ...], "Caption files with splits, one for each data folder."]
    recipe: Annotated[str, "The recipe whose settings the other flags override."]
    encoder: Annotated[str, "The encoder."] = "siglip_base"
    grid: Annotated[int, "The side of its pooled grid."] = 7


def settings_of(recipe: str, *arguments: str) -> tuple[ModelConfig, Training]:
    flags = absl_flags.FlagValues()
    options.define(flags, ModelConfig, Training)
    flags(["export", f"--flagfile={recipes.path(recipe)}", *arguments])
    return options.read(flags, ModelConfig), options.read(flags, Training)


def main() -> None:
    flags = absl_flags.FlagValues()
    options.define(flags, Request)
    _, *others = flags(sys.argv, known_only=True)
    request = options.read(flags, Request)
    folder, spec = pathlib.Path(request.out_dir), encoders.EncoderSpec.of(request.encoder, request.grid)
    write_encoder(folder / "encoder", spec)
    sources = {
        pathlib.Path(path).stem: annotations.read(annotations.Source((path,), val_fraction=0)).images
        for path in request.annotations
    }
    regions = request.grid**2, encoders.load(spec).channels
    write_run(folder, sources, *settings_of(request.recipe, *others), regions)


if __name__ == "__main__":
    main()
