"""Warnings about a run that will not give what its user hopes for."""

import itertools
from collections.abc import Iterator, Mapping
from typing import Any

from tfrecords_tools.annotations.splits import MIN_VALIDATION_PHOTOS
from tfrecords_tools.io.names import some
from tfrecords_tools.io.terminal import printable, quantity
from vrcda_tf.models.config import ModelConfig
from vrcda_tf.runs import photo_keys
from vrcda_tf.runs.run import Run
from vrcda_tf.training import defaults
from vrcda_tf.training.data import TrainingData
from vrcda_tf.training.text_setup import TrainingText

# Rules of thumb for training from scratch. Templated captions, with few distinct words, need a fifth.
MIN_CAPTIONS, MIN_UPDATES, _FEW_WORDS = 5_000, 1_000, 100
SHUT_GATE = 1e-3


def before_training(run: Run, data: TrainingData, text: TrainingText, updates_per_epoch: int) -> list[str]:
    """The warnings for a new run.

    Args:
        run: The run that is about to start.
        data: Its data folders.
        text: Its training captions.
        updates_per_epoch: Of cross-entropy training.
    """
    small = [] if run.training.init_from else [*_too_small(run, data, text, updates_per_epoch)]
    lines = *_lengths(text), *small, *_weak_validation(data), *_leaks(data), *_inherited_leaks(run, data)
    return [f"Warning: {line}" for line in lines]


def gate_collapse_warning(row: Mapping[str, Any], config: ModelConfig) -> str | None:
    """A warning if an epoch's row shows that the sentinel gate has shut."""
    if row.get("beta", 1) >= SHUT_GATE:
        return None
    default = ModelConfig().beta
    remedy = "a lower --learning_rate or another --beta" if config.beta == default else f"--beta={default}"
    return (
        f"Warning: the gate has shut: mean beta was {row['beta']:.1g} in this epoch. The model still "
        "learns, but it looks at the image for every word, and beta shows nothing. For a working gate, start "
        f"a new run with {remedy}."
    )


def _lengths(text: TrainingText) -> Iterator[str]:
    if text.outliers:
        yield (
            f"training leaves out {quantity(len(text.outliers), 'caption')} for being far longer than the "
            f"others, of these images: {printable(some(text.outliers))}."
        )
    if cut := text.count_cut():
        yield (
            f"--max_words={text.config.max_words} cuts {cut:,} of the {sum(map(len, text.tokens)):,} "
            "training captions."
        )


def _too_small(run: Run, data: TrainingData, text: TrainingText, updates_per_epoch: int) -> Iterator[str]:
    """Each remedy here ends its own warning."""
    captions = [*itertools.chain(*text.tokens)]
    scale = 5 if len(set(itertools.chain(*captions))) < _FEW_WORDS else 1
    updates, needed = updates_per_epoch * run.training.xe_epochs, MIN_UPDATES // scale
    if updates < needed:
        epochs = -(-needed // updates_per_epoch)
        yield (
            f"training from scratch needs more than {quantity(updates, 'update')}. "
            f"Give --xe_epochs={epochs} or more."
        )
    if len(captions) < MIN_CAPTIONS // scale:
        again = "run `vrcda prepare --like=shipped` with a new --out_dir, and "
        yield (
            f"{len(captions):,} captions are few to train from scratch, so the model may only repeat them. "
            f"To fine-tune the shipped model instead, {'' if defaults.fits_shipped(data) else again}"
            "train a new run with --recipe=finetune."
        )


def _weak_validation(data: TrainingData) -> Iterator[str]:
    photos = sum(data.main.shard_lengths.get("val", ()))
    if not photos:
        yield "there is no validation split, so overfitting goes unseen and the last weights are kept."
    elif photos < MIN_VALIDATION_PHOTOS:
        yield (
            f"CIDEr on {quantity(photos, 'validation photo')} is mostly noise, so the best weights are "
            f"chosen partly by chance. It needs {MIN_VALIDATION_PHOTOS} or more: caption more photos, or "
            "raise `vrcda prepare --val_fraction`."
        )


def _inherited_leaks(run: Run, data: TrainingData) -> Iterator[str]:
    """Held-out photos that the run to start from has trained on."""
    keys = photo_keys.of_run(Run.open(run.training.init_from)) if run.training.init_from else None
    for folder, split in itertools.product(data.folders, ("val", "test")):
        if keys is not None and split in folder.splits and (names := photo_keys.matches(keys, folder, split)):
            harm = (
                "The best weights will be chosen on seen photos"
                if split == "val"
                else "Its scores will be too high"
            )
            yield (
                f"{run.training.init_from} was trained on {quantity(len(names), 'photo')} of "
                f"the {split} split of {folder.path}, such as {printable(names[0])}. {harm}. "
                "Hold out other photos."
            )


def _leaks(data: TrainingData) -> Iterator[str]:
    """Photos that one folder holds out and another trains on."""
    for (trained, _), keys in zip(data.trained, data.photo_keys, strict=True):
        for other, split in itertools.product(data.folders, ("val", "test")):
            if (
                other is not trained
                and split in other.splits
                and (names := photo_keys.matches(keys, other, split))
            ):
                yield (
                    f"{trained.path} trains on {quantity(len(names), 'photo')} of the {split} split of "
                    f"{other.path}, such as {printable(names[0])}. Scores on that split will be too high."
                )
