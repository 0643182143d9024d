"""Trains a run from wherever it stands: cross-entropy, then SCST from the best weights of that."""

import contextlib
import dataclasses
import functools
from collections.abc import Callable, Iterator
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tfrecords_tools.devices import unused_gpu_warning
from tfrecords_tools.io import files, paths
from tfrecords_tools.io.errors import require
from tfrecords_tools.io.terminal import log, quantity
from tfrecords_tools.records import pipeline
from vrcda_tf.models.captioner import Captioner
from vrcda_tf.models.config import ModelConfig
from vrcda_tf.naming.retrieval import Retriever
from vrcda_tf.runs import photo_keys, weights
from vrcda_tf.runs.run import Run
from vrcda_tf.runs.settings import PHASES, Hardware, Training
from vrcda_tf.training import advice, checks, corpus, failures, signals
from vrcda_tf.training.devices import Devices
from vrcda_tf.training.initialization import initial_encoder_weights, initial_weights
from vrcda_tf.training.loop import Loop
from vrcda_tf.training.objectives import make_objective
from vrcda_tf.training.optimizer import Optimizer
from vrcda_tf.training.plan import Plan, plan
from vrcda_tf.training.progress import Progress
from vrcda_tf.training.run_writer import RunWriter, claimed
from vrcda_tf.training.steps import Steps
from vrcda_tf.training.tuning import Tuning
from vrcda_tf.training.validation import Validation

OnEpoch = Callable[[dict[str, Any]], object]

# SCST cuts a reference this many tokens past the longest sample, where the length penalty is under 1e-7.
_REFERENCE_MARGIN = 36
# It compares with this many references of an image, or with as many as a tenth of the images have.
_REFERENCES = 10


def train(
    data_dir: paths.Path,
    run_dir: paths.Path,
    config: ModelConfig = ModelConfig(),
    settings: Training = Training(),
    hardware: Hardware = Hardware(),
) -> Run:
    """Trains a new run, or resumes one, with every setting spelt out.

    `vrcda_tf.train` also takes recipes, keeps a run's stored settings, and chooses batch sizes.

    Args:
        data_dir: A data folder.
        run_dir: The run folder to write, or to resume.
        config: The model.
        settings: How it is trained.
        hardware: Where it is trained.

    Returns:
        The trained run.

    Raises:
        SystemExit: After Ctrl-C or SIGTERM, once a checkpoint is saved.
    """
    given = dataclasses.asdict(config) | dataclasses.asdict(settings)
    if settings.init_from:  # The config is the other run's, and these two follow from the data.
        del given["max_tokens"], given["styles"]
    with signals.exiting():
        return fit(
            plan(paths.split(getattr(data_dir, "path", data_dir)), paths.expand(run_dir), given), hardware
        )


def fit(planned: Plan, hardware: Hardware, on_epoch: OnEpoch | None = None) -> Run:
    """Carries out a plan. After a signal, it saves and raises `signals.Interrupted`."""
    devices = Devices(hardware)
    _require_even_shares(planned.settings, devices)
    run, stored = planned.run, planned.resumed
    trainer = Trainer(planned, devices, on_epoch)
    with (
        failures.explained(run, devices.several_workers),
        pipeline.report_corrupt_shards(*planned.data.folders),
        contextlib.ExitStack() as held,
    ):
        # These may still find a mistake in the settings, so they come before anything is written.
        arrays = {} if stored else trainer.initial_weights()
        is_recorded = stored and files.exists(run.file(photo_keys.FILE))
        photos = None if is_recorded else trainer.training_photos(is_new=not stored)
        if devices.is_chief:
            held.enter_context(claimed(run.path))

        progress = Progress()
        if stored:
            arrays, note = run.checkpoints.newest()
            progress = Progress(**note)
            checks.require_continuation(stored, run.training, progress)
        else:
            updates = trainer.training_set("xe").steps_per_epoch(run.training.batch_size)
            for warning in advice.before_training(run, planned.data, planned.text, updates):
                log.info(warning)
        log.info(_starting_message(planned, progress))
        require(
            devices.agree(progress.all_steps),
            f"The workers see different files in {run.path}. Share that folder.",
        )
        writer = held.enter_context(contextlib.closing(RunWriter(run, devices.is_chief)))
        writer.begin(progress, photos, None if stored else planned.text.lexicon)
        trainer.train(progress, arrays, writer)
        devices.barrier()  # No worker leaves while another may still need it.
    return run


class Trainer:
    """Builds a run's model, examples and steps, and takes it through its phases."""

    def __init__(self, planned: Plan, devices: Devices, on_epoch: OnEpoch | None = None) -> None:
        self.run, self.data, self.lexicon = planned.run, planned.data, planned.text.lexicon
        self.captions = corpus.encode(planned.text.tokens, self.run.vocabulary)  # Ids [image, caption, word].
        self.devices, self.on_epoch, self._has_warned = devices, on_epoch, False

    @functools.cached_property
    def model(self) -> Captioner:
        run = self.run
        with self.devices.strategy.scope():
            keras.utils.set_random_seed(run.training.seed)
            model = Captioner(run.config, len(run.vocabulary), run.channels, dtype=self.devices.policy)
            model.retriever = self.lexicon and Retriever(self.lexicon)
        return model

    @functools.cached_property
    def tuning(self) -> Tuning | None:
        """The encoder, if the run has fine-tuned weights for it. Otherwise the stored features are read."""
        with self.devices.strategy.scope():
            return Tuning(self.run, self.devices.policy) if self.run.tuned_blocks else None

    @property
    def variables(self) -> dict[str, tf.Variable]:
        """All the weights that the run stores."""
        return weights.named(self.model) | (self.tuning.variables if self.tuning else {})

    def initial_weights(self) -> dict[str, np.ndarray]:
        arrays = initial_weights(self.run, self.model, self.captions)
        return arrays | (initial_encoder_weights(self.run, self.tuning) if self.tuning else {})

    def training_photos(self, is_new: bool) -> np.ndarray:
        """The keys of the training photos. A new run adds those of the run that it starts from."""
        source = self.run.training.init_from
        inherited = photo_keys.of_run(Run.open(source)) if source and is_new else None
        return np.unique(np.concatenate([*self.data.photo_keys, *([] if inherited is None else [inherited])]))

    def training_set(self, phase: str) -> pipeline.TrainingSet:
        """A phase's examples. No one caption or image sets the shape of their batches."""
        settings, steps = self.run.training, self.run.config.steps
        folders, passes = zip(*self.data.trained, strict=True)
        photos: dict[str, Any] = {"pixels": True, "augment": self.tuning.augment} if self.tuning else {}
        styles = self.data.styles(self.run.config, folders)
        make = functools.partial(
            pipeline.TrainingSet, folders, self.captions, passes, styles=styles, **photos
        )
        if phase == "xe":
            return make(
                group_size=settings.captions_per_image,
                max_length=steps + 1,
                all_captions=settings.all_captions,
                min_size=settings.min_epoch_updates * settings.batch_size,
            )
        usual = int(np.percentile(self.captions.row_lengths(), 90, method="lower"))
        return make(
            group_size=max(_REFERENCES, usual),
            max_length=steps + _REFERENCE_MARGIN,
            min_captions=settings.scst_min_captions if settings.scst_min_captions > 1 else 0,
        )

    def train(self, progress: Progress, arrays: dict[str, np.ndarray], writer: RunWriter) -> None:
        """Runs the phases that are left, from the weights and the optimizer's state in `arrays`."""
        run, settings, devices = self.run, self.run.training, self.devices
        phases = _phases_left(progress, settings)
        if not phases:
            return
        if not devices.hardware.tpu and (warning := unused_gpu_warning()):
            log.info(warning)
        log.info(f"Training on {devices.describe()}.")
        variables = self.variables
        weights.assign(variables, arrays)
        validate = None
        if self.data.validated:
            validate = Validation(self.model, run.vocabulary, self.data, devices, self.tuning)

        with signals.caught() as received:
            for phase in phases:
                steps, optimizer = self.steps(phase)
                if phase != progress.phase:
                    devices.barrier()  # The chief has written the best weights.
                    weights.assign(variables, run.read_weights("xe") if progress.history else arrays)
                    progress.phase, progress.step, progress.totals = phase, 0, {}
                elif progress.step:
                    weights.assign(optimizer.variables, arrays)
                arrays.clear()
                examples = self.training_set(phase)
                epoch_steps = examples.steps_per_epoch(settings.images_per_update(phase))
                length = f"{quantity(settings.epochs(phase), 'epoch')} of {quantity(epoch_steps, 'step')}"
                log.info(f"Compiling the {phase} step, for {length}.")
                loop = Loop(settings, devices, writer, validate, epoch_steps, received, self._end_epoch)
                loop.run(progress, steps, optimizer, self.batches(examples, progress))

    def steps(self, phase: str) -> tuple[Steps, Optimizer]:
        """A phase's training step, and its new optimizer."""
        model, tuning, settings = self.model, self.tuning, self.run.training
        frozen = weights.frozen(model) | (tuning.frozen if tuning else set())
        with self.devices.strategy.scope():
            optimizer = Optimizer(self.variables, settings, frozen)
            objective = make_objective(phase, model, settings, self.run.vocabulary, self.captions)
        return Steps(objective, optimizer, self.devices, f"{settings.seed}/{phase}", tuning), optimizer

    def batches(self, examples: pipeline.TrainingSet, progress: Progress) -> Iterator[pipeline.Batch]:
        settings, replicas = self.run.training, self.devices.replicas
        seed, size = (
            2 * settings.seed + PHASES.index(progress.phase),
            settings.images_per_update(progress.phase),
        )

        def own(context: tf.distribute.InputContext) -> tf.data.Dataset:
            parts = np.arange(replicas).reshape(context.num_input_pipelines, -1)[context.input_pipeline_id]
            return examples.batches(size, seed, progress.step, replicas, parts.tolist())

        return iter(self.devices.strategy.distribute_datasets_from_function(own))

    def _end_epoch(self, row: dict[str, Any]) -> None:
        if not self._has_warned and (warning := advice.gate_collapse_warning(row, self.run.config)):
            log.info(warning)
            self._has_warned = True
        if self.on_epoch:
            self.on_epoch(row)


def _phases_left(progress: Progress, settings: Training) -> list[str]:
    return [phase for phase in PHASES if not progress.is_over(phase, settings)]


def _starting_message(planned: Plan, progress: Progress) -> str:
    run, captions = planned.run, sum(map(len, planned.text.tokens))
    if not _phases_left(progress, run.training):
        flags = "--scst_epochs" if progress.phase == "scst" else "--xe_epochs or --scst_epochs"
        patience = ", and --patience if that ended it" if run.training.patience else ""
        return f"{run.path} is finished: no steps are left. To train it for longer, raise {flags}{patience}."
    if planned.resumed:
        return f"Resuming {run.path} at {progress.phase} step {progress.step}."
    if Run.exists(run.path):
        origin = f" from {run.training.init_from} as it is now" if run.training.init_from else ""
        return f"{run.path} was stopped before its first checkpoint, so it starts again{origin}."
    styles = f", in the styles {', '.join(run.config.style_names)}" if run.config.styles else ""
    return (
        f"{run.config.model} at width {run.config.width} will learn "
        f"{quantity(len(run.vocabulary), 'token')} from {quantity(captions, 'caption')}{styles}: "
        f"{run.training.xe_epochs} cross-entropy and {quantity(run.training.scst_epochs, 'SCST epoch')}."
    )


def _require_even_shares(settings: Training, devices: Devices) -> None:
    passes = devices.hardware.accumulate
    scst_size = settings.scst_batch_size if settings.scst_epochs else None
    for flag, size in {"batch_size": settings.batch_size, "scst_batch_size": scst_size or 0}.items():
        require(
            size % (devices.replicas * passes) == 0,
            f"--{flag}={size} must be a multiple of the {quantity(devices.replicas, 'device')} "
            f"times --accumulate={passes}.",
        )
