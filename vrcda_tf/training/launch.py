"""Works out a run's settings from those given, its recipe's, its stored ones and its data."""

import contextlib
import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

from tfrecords_tools.io.errors import UserError, require
from tfrecords_tools.io.settings import distribute
from tfrecords_tools.io.terminal import log
from vrcda_tf.models import plugins
from vrcda_tf.models.config import ARCHITECTURE, ModelConfig
from vrcda_tf.runs import recipes
from vrcda_tf.runs.run import Run
from vrcda_tf.runs.settings import Training
from vrcda_tf.training import defaults, run_setup
from vrcda_tf.training.data import TrainingData
from vrcda_tf.training.run_setup import TrainingJob


def resolve(
    data_dirs: Sequence[str],
    path: str,
    recipe: str | None,
    weights: Sequence[float],
    given: Mapping[str, Any],
) -> TrainingJob:
    """Lays the given settings over the recipe's, and those over the stored ones or the defaults."""
    require(path, "Give --run_dir the folder to write.")
    from_recipe = recipes.read(recipe) if recipe else {}
    data = TrainingData.open(data_dirs, weights)
    resumed = run_setup.resumable(path)
    stored = resumed or (None if recipe or given else _unstarted(path))
    if stored:
        plugins.require_loaded(stored.plugins, path, training="reward" not in given)
    fingerprints = [folder.fingerprint for folder in data.folders]
    if stored and not weights and [source.fingerprint for source in stored.sources] == fingerprints:
        data = dataclasses.replace(data, weights=tuple(source.weight for source in stored.sources))
    if not (stored or recipe):
        recipe, from_recipe = defaults.choose_recipe(data, given)
    elif stored and recipe:  # The recipe may have changed since the run began.
        from_recipe = dict(stored.recipes.get(recipe, from_recipe))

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
        return TrainingJob(path, data, config, settings, stored.recipes if resumed else {}, resumed)

    chosen = {}
    if "batch_size" not in given and training.keys().isdisjoint(("captions_per_image", "all_captions")):
        chosen = defaults.without_padding([len(image.captions) for image in data.images], settings)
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
