"""Trains a run from wherever it stands: cross-entropy, then SCST from the best of that."""

import contextlib
import os
import sys
from collections.abc import Iterator

import keras
import numpy as np
import tensorflow as tf

from tfrecords_tools.io.errors import UserError, require
from tfrecords_tools.records import pipeline
from tfrecords_tools.records.data_folder import DataFolder
from vrcda_tf.models.captioner import Captioner
from vrcda_tf.models.config import ModelConfig
from vrcda_tf.runs import weights
from vrcda_tf.runs.run import Run
from vrcda_tf.runs.settings import PHASES, Training
from vrcda_tf.training import corpus, run_setup, signals
from vrcda_tf.training.devices import Devices, Hardware
from vrcda_tf.training.initialization import initial_weights
from vrcda_tf.training.loop import Loop
from vrcda_tf.training.objectives import make_objective
from vrcda_tf.training.optimizer import Optimizer
from vrcda_tf.training.progress import Progress
from vrcda_tf.training.run_writer import RunWriter
from vrcda_tf.training.steps import Steps
from vrcda_tf.training.validation import Validation


def train(
    data_dir: str | os.PathLike[str],
    run_dir: str | os.PathLike[str],
    config: ModelConfig = ModelConfig(),
    settings: Training = Training(),
    hardware: Hardware = Hardware(),
) -> Run:
    """Trains a new run, or resumes one."""
    devices, data = Devices(hardware), DataFolder.open(data_dir)
    require(
        settings.batch_size % (devices.replicas * hardware.accumulate) == 0,
        f"--batch_size={settings.batch_size} must be a multiple of the {devices.replicas} device(s) "
        f"times --accumulate={hardware.accumulate}.",
    )
    run, words = run_setup.plan(os.fspath(run_dir), data, config, settings)
    with devices.strategy.scope():
        keras.utils.set_random_seed(settings.seed)
        model = Captioner(config, len(run.vocabulary), data.channels, dtype=devices.policy)
    with _explaining_failures(run), pipeline.naming_damage(data), contextlib.ExitStack() as held:
        if devices.is_chief:
            held.enter_context(run_setup.claimed(run.path))
        writer = held.enter_context(contextlib.closing(RunWriter(run, devices.is_chief)))
        _train(run, data, corpus.encode(words, run.vocabulary), model, devices, writer)
    return run


def _train(
    run: Run,
    data: DataFolder,
    captions: tf.RaggedTensor,
    model: Captioner,
    devices: Devices,
    writer: RunWriter,
) -> None:
    settings, variables = run.training, weights.named(model)
    if run_setup.resumable(run.path):
        arrays, note = run.checkpoints.newest()
        progress = Progress(**note)
        _require_order(run, progress)
        _say(devices, f"Resuming {run.path} at {progress.phase} step {progress.step}.")
    else:
        arrays, progress = initial_weights(run, model, captions), Progress()
    require(
        devices.agree(progress.all_steps),
        f"The workers see different files in {run.path}. Share that folder.",
    )
    writer.begin(progress)
    weights.assign(variables, arrays)
    validate = Validation(model, run.vocabulary, data, devices) if "val" in data.splits else None

    for phase in (phase for phase in PHASES if not progress.is_over(phase, settings)):
        with devices.strategy.scope():
            optimizer = Optimizer(variables, settings)
            objective = make_objective(phase, model, settings, run.vocabulary, captions)
        if phase != progress.phase:
            devices.agree(0)  # The chief has written the best weights.
            weights.assign(variables, run.read_weights("xe") if progress.history else arrays)
            progress.phase, progress.step, progress.totals = phase, 0, {}
        elif progress.step:
            weights.assign(optimizer.variables, arrays)
        arrays = {}
        steps = Steps(objective, optimizer, devices, f"{settings.seed}/{phase}")
        batches = _batches(data, captions, settings, devices, progress)
        _say(devices, f"Compiling the {phase} step for {devices.replicas} device(s), in {devices.policy}.")
        with signals.caught() as received:
            epoch_steps = pipeline.steps_per_epoch(data, settings.batch_size)
            Loop(settings, devices, writer, validate, epoch_steps, received).run(
                progress, steps, optimizer, batches
            )
    devices.agree(0)  # No worker leaves while another may still need it.


def _require_order(run: Run, progress: Progress) -> None:
    before = Run.open(run.path).training.xe_epochs
    require(
        progress.phase == "xe" or run.training.xe_epochs <= max(before, len(progress.epochs("xe"))),
        f"{run.path} has gone on to SCST, so --xe_epochs cannot rise. Start a new run with --init_from.",
    )


def _batches(
    data: DataFolder, captions: tf.RaggedTensor, settings: Training, devices: Devices, progress: Progress
) -> Iterator[pipeline.Batch]:
    seed = 2 * settings.seed + PHASES.index(progress.phase)

    def own(context: tf.distribute.InputContext) -> tf.data.Dataset:
        parts = np.arange(devices.replicas).reshape(context.num_input_pipelines, -1)[
            context.input_pipeline_id
        ]
        return pipeline.shuffled(
            data, captions, settings.batch_size, seed, progress.step, devices.replicas, parts
        )

    return iter(devices.strategy.distribute_datasets_from_function(own))


@contextlib.contextmanager
def _explaining_failures(run: Run) -> Iterator[None]:
    try:
        yield
    except (tf.errors.ResourceExhaustedError, tf.errors.UnavailableError, tf.errors.AbortedError) as error:
        if not isinstance(error, tf.errors.ResourceExhaustedError):
            cause = "Lost another worker. Start all the workers again"
        elif run.path in error.message:
            reason = error.message.rpartition("; ")[2]
            cause = f"Could not write to {run.path} ({reason}). Make room, and run this again"
        else:
            cause = "Out of memory. Raise --accumulate, and run this again"
        kept = "".join(f": it resumes from {path}, which is intact" for path in run.checkpoints.paths()[:1])
        raise UserError(f"{cause}{kept}.") from None


def _say(devices: Devices, message: str) -> None:
    if devices.is_chief:
        print(message, file=sys.stderr)
