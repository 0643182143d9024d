"""Starts a run folder, or checks that a command may resume one."""

import contextlib
import dataclasses
import os
from collections.abc import Iterator, Sequence

import filelock

from tfrecords_tools.io import files, paths, storage
from tfrecords_tools.io.errors import UserError, require
from vrcda_tf.models import plugins
from vrcda_tf.models.config import ARCHITECTURE, ModelConfig, adds_context_pass
from vrcda_tf.runs.checkpoints import Checkpoints
from vrcda_tf.runs.run import HISTORY, Recipes, Run
from vrcda_tf.runs.settings import PHASES, Training
from vrcda_tf.training.data import TrainingData
from vrcda_tf.training.progress import Progress
from vrcda_tf.training.text_setup import TrainingText

LOCK = "train.lock"
STARTED = "started"  # Written first, so that a start that was cut off is known as ours.
_FIXED = (
    *("batch_size", "all_captions", "min_epoch_updates", "seed", "init_from"),
    *("tokenizer", "min_count", "optimizer", "tune_encoder"),
)


@dataclasses.dataclass(frozen=True)
class TrainingJob:
    """What to train, with every setting worked out."""

    path: str
    data: TrainingData
    config: ModelConfig
    settings: Training
    recipes: Recipes
    stored: Run | None = None  # The run that it resumes.


def resumable(path: str) -> Run | None:
    """The run in a folder, if it has come as far as its first checkpoint."""
    if not Run.exists(path):
        return None
    history = os.path.join(path, HISTORY)
    if files.exists(history):
        has_epochs = bool(storage.read_json(history))
    else:
        has_epochs = any(files.exists(os.path.join(path, f"best-{phase}.npz")) for phase in PHASES)
    return Run.open(path) if has_epochs or Checkpoints(os.path.join(path, "checkpoints")).paths() else None


def plan(job: TrainingJob) -> tuple[Run, TrainingText]:
    """The run that a job describes, and its training captions. Nothing is written."""
    data, settings, stored = job.data, job.settings, job.stored
    source = Run.open(settings.init_from) if settings.init_from and not stored else None
    if stored:
        _require_resumable(stored, job)
    elif source:
        _require_starting_point(source, job)
    require(
        settings.xe_epochs or settings.init_from or (stored and stored.history()),
        "SCST needs cross-entropy training before it. Raise --xe_epochs, or give a run as --init_from.",
    )
    plugins.require_known("reward", settings.reward)

    earlier = stored or source
    if stored:
        text = TrainingText.of_stored_run(data, stored)
    else:
        text = TrainingText.of_new_run(data, job.config, settings, source)
    require(
        not settings.scst_epochs or max(map(len, text.tokens)) >= settings.scst_min_captions,
        f"No training image has --scst_min_captions={settings.scst_min_captions} captions. Lower it.",
    )
    main, regions = data.main, max(folder.regions for folder in data.folders)
    facts = (main.encoder, regions, main.channels, paths.absolute(main.path), main.fingerprint, data.sources)
    needed = tuple(plugins.needed(job.config, settings.reward))
    run = Run(job.path, text.config, settings, text.vocabulary, *facts, job.recipes, needed)
    if earlier:
        epochs = earlier.earlier_epochs if stored else earlier.all_epochs()
        run = dataclasses.replace(run, tuned_blocks=earlier.tuned_blocks, earlier_epochs=epochs)
    run = dataclasses.replace(run, tuned_blocks=max(settings.tune_encoder, run.tuned_blocks))
    _require_tunable(run, data)
    return run, text


def require_continuation(stored: Run, settings: Training, progress: Progress) -> None:
    """Refuses a change of settings that comes too late for where the run stands."""
    if progress.phase == "xe":
        return
    before, remedy = stored.training, "Start a new run with --init_from"
    require(
        settings.xe_epochs <= max(before.xe_epochs, len(progress.epochs("xe"))),
        f"{stored.path} has gone on to SCST, so --xe_epochs cannot rise. {remedy}.",
    )
    before, settings = (
        dataclasses.replace(x, scst_batch_size=x.images_per_update("scst")) for x in (before, settings)
    )
    _require_same(stored, before, settings, ("scst_batch_size", "scst_min_captions"), remedy)


@contextlib.contextmanager
def claimed(path: str) -> Iterator[None]:
    """Makes the folder a run's. While inside, no other trainer can take it, if it is local."""
    if not Run.exists(path) and not files.exists(os.path.join(path, STARTED)):
        storage.require_empty(path, "--run_dir")
        storage.write_bytes(os.path.join(path, STARTED), b"")
    with contextlib.ExitStack() as held:
        if not files.is_remote(path):
            try:
                held.enter_context(filelock.FileLock(os.path.join(path, LOCK), timeout=0))
            except filelock.Timeout:
                raise UserError(
                    f"Another trainer is using {path}. Stop it, or give another --run_dir."
                ) from None
        yield


def _require_tunable(run: Run, data: TrainingData) -> None:
    if not run.tuned_blocks:
        return
    if not run.encoder:
        raise UserError(
            f"{data.main.path} holds imported features, so there is no encoder to fine-tune. "
            "Prepare the photos with --images and --store_pixels."
        )
    require(
        run.encoder.network != "detr",
        "detr cannot be fine-tuned, since its boxes come from the layers that would change. "
        "Prepare the photos with another --encoder, such as resnet50, and --store_pixels.",
    )
    for folder in data.folders:
        run.require_pixels(folder)


def _require_starting_point(source: Run, job: TrainingJob) -> None:
    settings = job.settings
    require(
        os.path.abspath(job.path) != os.path.abspath(paths.expand(settings.init_from or "")),
        f"--run_dir and --init_from both say {job.path}. Give a new --run_dir.",
    )
    try:
        source.require_same_features(job.data.main)
    except UserError as error:
        raise UserError(
            f"{error} That needs a new --out_dir. To train on the data as it is, leave out --init_from and "
            "--recipe=finetune."
        ) from None
    may_grow = adds_context_pass(source.config.model, job.config.model)
    kept = [name for name in ARCHITECTURE if not (name == "model" and may_grow)]
    _require_same(source, source.config, job.config, kept, "Leave that flag out")


def _require_resumable(run: Run, job: TrainingJob) -> None:
    remedy = f"train into a new --run_dir, perhaps with --init_from={run.path}"
    require(
        [data.fingerprint for data in job.data.folders] == [source.fingerprint for source in run.sources],
        f"{run.path} was trained on other data ({','.join(source.path for source in run.sources)}). "
        f"Give that, or {remedy}.",
    )
    remedy = f"Leave that flag out, or {remedy}"
    weights = tuple(source.weight for source in run.sources)
    require(
        job.data.weights == weights,
        f"{run.path} was trained with --data_weights={','.join(f'{w:g}' for w in weights)}. {remedy}.",
    )
    from_captions = ["max_tokens"] if job.config.max_words else ["max_tokens", "max_words"]
    names = [field.name for field in dataclasses.fields(run.config) if field.name not in from_captions]
    _require_same(run, run.config, job.config, names, remedy)
    grouping = ["captions_per_image"] if run.training.all_captions else []  # It sets the length of an epoch.
    _require_same(run, run.training, job.settings, [*_FIXED, *grouping], remedy)
    run.require_own_vocabulary()


def _require_same(run: Run, old: object, new: object, names: Sequence[str], remedy: str) -> None:
    for name in names:
        was, now = getattr(old, name), getattr(new, name)
        require(was == now, f"{run.path} was trained with --{name}={was}, not {now}. {remedy}.")
