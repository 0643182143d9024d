"""Plans a run: its settings from those given, its recipe's, its stored ones and its data."""

import contextlib
import dataclasses
import functools
import os
from collections.abc import Mapping, Sequence
from typing import Any

from tfrecords_tools.io import files, paths, storage
from tfrecords_tools.io.errors import UserError, require
from tfrecords_tools.io.settings import split_kwargs
from tfrecords_tools.io.terminal import log
from vrcda_tf.models import plugins
from vrcda_tf.models.config import ARCHITECTURE, ModelConfig
from vrcda_tf.runs import from_hub, recipes
from vrcda_tf.runs.checkpoints import Checkpoints
from vrcda_tf.runs.run import HISTORY, Recipes, Run
from vrcda_tf.runs.settings import PHASES, Training
from vrcda_tf.training import checks, defaults
from vrcda_tf.training.data import TrainingData
from vrcda_tf.training.text_setup import TrainingText


@dataclasses.dataclass(frozen=True)
class Plan:
    """What to train. `text` and `run` may start TensorFlow, so they are read once its devices are set up."""

    path: str
    data: TrainingData
    config: ModelConfig
    settings: Training
    recipes: Recipes
    resumed: Run | None  # The run as it is stored, if this goes on with it.
    source: Run | None  # The run that a new one starts from.

    @functools.cached_property
    def text(self) -> TrainingText:
        if self.resumed:
            return TrainingText.of_stored_run(self.data, self.resumed)
        return TrainingText.of_new_run(self.data, self.config, self.settings, self.source)

    @functools.cached_property
    def run(self) -> Run:
        settings, main, earlier = self.settings, self.data.main, self.resumed or self.source
        require(
            not settings.scst_epochs or max(map(len, self.text.tokens)) >= settings.scst_min_captions,
            f"No training image has --scst_min_captions={settings.scst_min_captions} captions. Lower it.",
        )
        inherited = self.source.all_epochs() if self.source else {}
        run = Run(
            self.path,
            self.text.config,
            settings,
            self.text.vocabulary,
            main.encoder,
            max(folder.regions for folder in self.data.folders),
            main.channels,
            paths.absolute(main.path),
            main.fingerprint,
            self.data.sources,
            self.recipes,
            plugins=tuple(plugins.needed(self.config, settings.reward)),
            tuned_blocks=max(settings.tune_encoder, earlier.tuned_blocks if earlier else 0),
            earlier_epochs=self.resumed.earlier_epochs if self.resumed else inherited,
        )
        checks.require_tunable(run, self.data)
        return run


def plan(
    data_dirs: Sequence[str],
    path: str,
    given: Mapping[str, Any],
    recipe: str | None = None,
    weights: Sequence[float] = (),
) -> Plan:
    """Lays the given settings over the recipe's, and those over the stored ones or the defaults.

    Nothing is written, and TensorFlow is not imported.
    """
    require(path, "Give --run_dir the folder to write.")
    from_recipe = recipes.read(recipe) if recipe else {}
    data = TrainingData.open(data_dirs, weights)
    resumed = _resumable(path)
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

    model, training = split_kwargs(from_recipe | dict(given), ModelConfig, Training)
    settings = dataclasses.replace(stored.training if stored else Training(), **training)
    if settings.init_from:
        recorded = resumed.training.init_from if resumed else None
        settings = dataclasses.replace(settings, init_from=from_hub.pinned(settings.init_from, recorded))
    config = stored.config if stored else ModelConfig()
    source = Run.open(settings.init_from) if settings.init_from and not resumed else None
    if source:
        plugins.require_loaded(source.plugins, source.path)
        kept = {name: getattr(source.config, name) for name in ARCHITECTURE}
        config = (
            dataclasses.replace(config, **kept)
            if stored
            else dataclasses.replace(source.config, max_words=None, max_tokens=None, styles=())
        )
        if source.tuned_blocks and "augment" not in training and not stored:
            settings = dataclasses.replace(settings, augment=source.training.augment)
    config = dataclasses.replace(config, **model)
    if stored:
        used = stored.recipes if resumed else {}
    else:
        chosen = _batch_sizes(data, settings, given, training)
        settings = dataclasses.replace(settings, **chosen)
        used = {recipe: {name: chosen.get(name, x) for name, x in from_recipe.items()}} if recipe else {}

    if resumed:
        checks.require_resumable(resumed, data, config, settings)
    elif source:
        checks.require_starting_point(source, data, config, path, paths.expand(settings.init_from or ""))
    require(
        settings.xe_epochs or settings.init_from or (resumed and resumed.history()),
        "SCST needs cross-entropy training before it. Raise --xe_epochs, or give a run as --init_from.",
    )
    plugins.require_known("reward", settings.reward)
    if not resumed:
        config = defaults.with_conditioning(config, data, settings, source)
    return Plan(path, data, config, settings, used, resumed, source)


def _batch_sizes(
    data: TrainingData, settings: Training, given: Mapping[str, Any], training: Mapping[str, Any]
) -> dict[str, Any]:
    if "batch_size" in given or not training.keys().isdisjoint(("captions_per_image", "all_captions")):
        return {}
    if chosen := defaults.without_padding([len(image.captions) for image in data.images], settings):
        log.info(
            f"Most images have fewer than {settings.captions_per_image} captions, so this run uses "
            f"--all_captions --captions_per_image={chosen['captions_per_image']} "
            f"--batch_size={chosen['batch_size']}. Give either number yourself to override that."
        )
    return chosen


def _resumable(path: str) -> Run | None:
    """The run in a folder, if it has come as far as its first checkpoint."""
    if not Run.exists(path):
        return None
    history = os.path.join(path, HISTORY)
    if files.exists(history):
        has_epochs = bool(storage.read_json(history))
    else:
        has_epochs = any(files.exists(os.path.join(path, f"best-{phase}.npz")) for phase in PHASES)
    return Run.open(path) if has_epochs or Checkpoints(os.path.join(path, "checkpoints")).paths() else None


def _unstarted(path: str) -> Run | None:
    """A run that was stopped before its first checkpoint, of which only the settings are of use."""
    with contextlib.suppress(UserError):
        return Run.open(path) if Run.exists(path) else None
    return None
