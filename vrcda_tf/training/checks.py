"""Refuses to resume a run, or to start from one, with settings or data that do not fit it."""

import dataclasses
import os
from collections.abc import Sequence

from tfrecords_tools.io.errors import UserError, require
from vrcda_tf.models.config import ARCHITECTURE, ModelConfig, adds_context_pass
from vrcda_tf.runs.run import Run
from vrcda_tf.runs.settings import Training
from vrcda_tf.training.data import TrainingData
from vrcda_tf.training.progress import Progress

_FIXED = (
    *("batch_size", "all_captions", "min_epoch_updates", "seed", "init_from"),
    *("tokenizer", "min_count", "optimizer", "tune_encoder", "all_names"),
)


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


def require_tunable(run: Run, data: TrainingData) -> None:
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


def require_starting_point(
    source: Run, data: TrainingData, config: ModelConfig, path: str, init_from: str
) -> None:
    require(
        os.path.abspath(path) not in (os.path.abspath(source.path), os.path.abspath(init_from)),
        f"--run_dir and --init_from both say {path}. Give a new --run_dir.",
    )
    try:
        source.require_same_features(data.main)
    except UserError as error:
        raise UserError(
            f"{error} That needs a new --out_dir. To train on the data as it is, leave out --init_from and "
            "--recipe=finetune."
        ) from None
    may_grow = adds_context_pass(source.config.model, config.model)
    kept = [name for name in ARCHITECTURE if not (name == "model" and may_grow)]
    _require_same(source, source.config, config, kept, "Leave that flag out")


def require_resumable(run: Run, data: TrainingData, config: ModelConfig, settings: Training) -> None:
    remedy = f"train into a new --run_dir, perhaps with --init_from={run.path}"
    require(
        [folder.fingerprint for folder in data.folders] == [source.fingerprint for source in run.sources],
        f"{run.path} was trained on other data ({','.join(source.path for source in run.sources)}). "
        f"Give that, or {remedy}.",
    )
    remedy = f"Leave that flag out, or {remedy}"
    weights = tuple(source.weight for source in run.sources)
    require(
        data.weights == weights,
        f"{run.path} was trained with --data_weights={','.join(f'{w:g}' for w in weights)}. {remedy}.",
    )
    chosen = ("max_tokens", "max_words", "copy_names", "styles")  # By the run itself, unless they are given.
    names = [
        name for name, x in dataclasses.asdict(config).items() if name not in chosen or x not in (None, ())
    ]
    _require_same(run, run.config, config, names, remedy)
    grouping = ["captions_per_image"] if run.training.all_captions else []  # It sets the length of an epoch.
    _require_same(run, run.training, settings, [*_FIXED, *grouping], remedy)
    run.require_own_vocabulary()


def _require_same(run: Run, old: object, new: object, names: Sequence[str], remedy: str) -> None:
    for name in names:
        was, now = getattr(old, name), getattr(new, name)
        require(was == now, f"{run.path} was trained with --{name}={was}, not {now}. {remedy}.")
