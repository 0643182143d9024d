"""`vrcda train` as a function: works out a run's settings, and then trains it."""

import contextlib
import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from tfrecords_tools.io import paths
from tfrecords_tools.io.errors import UserError, require
from tfrecords_tools.io.settings import converted, distribute
from tfrecords_tools.io.terminal import log
from vrcda_tf.models import plugins
from vrcda_tf.models.config import ARCHITECTURE, ModelConfig
from vrcda_tf.runs import recipes, upgrade
from vrcda_tf.runs.run import Run
from vrcda_tf.runs.settings import Hardware, Training
from vrcda_tf.training import batch_sizes, recipe_choice, run_setup
from vrcda_tf.training.data import DataDirs, TrainingData
from vrcda_tf.training.run_setup import TrainingJob


def train(
    data_dir: DataDirs,
    run_dir: paths.Path,
    *,
    recipe: str | None = None,
    data_weights: Sequence[float] = (),
    on_epoch: Callable[[dict[str, Any]], object] | None = None,
    **settings: Any,
) -> Run:
    """Trains a captioner by cross-entropy and then by SCST, or resumes training it.

    A keyword overrides the recipe, which overrides the settings that the run has stored.

    Args:
        data_dir: A data folder, or several that share an encoder. The first that has a validation split
            chooses the best weights.
        run_dir: The run folder to write, or to resume.
        recipe: The name of a set of settings to start from, such as "finetune". By default, one that suits
            the data.
        data_weights: For each data folder, how many passes an epoch makes over it. By default, 1.
        on_epoch: Called with each epoch's row of the history, once the epoch's checkpoint is saved.
        **settings: Any other flag of `vrcda train`, such as `model="transformer"` or `xe_epochs=5`.

    Returns:
        The trained run.

    Raises:
        UserError: A setting or a folder is wrong. Nothing has been written.
        KeyboardInterrupt: After Ctrl-C or SIGTERM, once a checkpoint is saved. The same call resumes.

    Example:
        run = vrcda_tf.train("data", "run", recipe="finetune", on_epoch=lambda row: print(row["CIDEr"]))
    """
    require(on_epoch is None or callable(on_epoch), "on_epoch must be a function that takes an epoch's row.")
    model, training, hardware = distribute(settings, ModelConfig, Training, Hardware)
    machine, path = Hardware(**hardware), paths.expand(converted("run_dir", run_dir, str))
    request = _resolve(data_dir, path, recipe, data_weights, model | training)

    from vrcda_tf.training import trainer

    return trainer.fit(request, machine, on_epoch)


def _resolve(
    data_dir: DataDirs, path: str, recipe: str | None, weights: Sequence[float], given: Mapping[str, Any]
) -> TrainingJob:
    """Lays the given settings over the recipe's, and those over the stored ones or the defaults."""
    require(path, "Give --run_dir the folder to write.")
    from_recipe = recipes.read(recipe) if recipe else {}
    weights = converted("data_weights", () if weights is None else weights, tuple[float, ...])
    data = TrainingData.open(data_dir, weights)
    resumed = run_setup.resumable(path)
    stored = resumed or (None if recipe or given else _unstarted(path))
    if stored:
        plugins.require_loaded(stored.plugins, path, training="reward" not in given)
    if (
        stored
        and not weights
        and [s.fingerprint for s in stored.sources] == [d.fingerprint for d in data.folders]
    ):
        data = dataclasses.replace(data, weights=tuple(source.weight for source in stored.sources))
    if not (stored or recipe):
        recipe, from_recipe = recipe_choice.choose(data, given)
    elif stored and recipe:  # The recipe may have changed since the run began.
        known = upgrade.FORMAT_1_RECIPES if stored.recipes is None else stored.recipes
        from_recipe = dict(known.get(recipe, from_recipe))

    model, training = distribute(from_recipe | dict(given), ModelConfig, Training)
    settings = dataclasses.replace(stored.training if stored else Training(), **training)
    config = stored.config if stored else ModelConfig()
    if settings.init_from and not resumed:
        source = Run.open(settings.init_from)
        plugins.require_loaded(source.plugins, source.path)
        kept = {name: getattr(source.config, name) for name in ARCHITECTURE}
        config = (
            dataclasses.replace(config, **kept)
            if stored
            else dataclasses.replace(source.config, max_words=None)
        )
        if source.tuned_blocks and "augment" not in training and not stored:
            settings = dataclasses.replace(settings, augment=source.training.augment)
    config = dataclasses.replace(config, **model)
    if stored:
        return TrainingJob(path, data, config, settings, stored.recipes if resumed else {})

    chosen = {}
    if "batch_size" not in given and training.keys().isdisjoint(("captions_per_image", "all_captions")):
        chosen = batch_sizes.without_padding([len(image.captions) for image in data.images], settings)
    if chosen:
        log.info(
            f"Most images have fewer than {settings.captions_per_image} captions, so this run uses "
            f"--all_captions --captions_per_image={chosen['captions_per_image']} "
            f"--batch_size={chosen['batch_size']}. Give either number yourself to override that."
        )
    as_used = {name: chosen.get(name, value) for name, value in from_recipe.items()}
    return TrainingJob(
        path, data, config, dataclasses.replace(settings, **chosen), {recipe: as_used} if recipe else {}
    )


def _unstarted(path: str) -> Run | None:
    """A run that was stopped before its first checkpoint, of which only the settings are of use."""
    with contextlib.suppress(UserError):
        return Run.open(path) if Run.exists(path) else None
    return None
