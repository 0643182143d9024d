"""Warnings about a run that will not give what its user hopes for."""

import itertools
from collections.abc import Iterator, Mapping
from typing import Any

from tfrecords_tools.encoders import EncoderSpec
from tfrecords_tools.io.terminal import printable
from tfrecords_tools.text import is_english
from vrcda_tf.models.config import ModelConfig
from vrcda_tf.runs import photo_keys, shipped
from vrcda_tf.runs.run import Run
from vrcda_tf.training.corpus import Words
from vrcda_tf.training.data import TrainingData

# Rules of thumb for training from scratch. Templated captions, with few distinct words, need a fifth.
MIN_CAPTIONS, MIN_UPDATES, _FEW_WORDS = 5_000, 1_000, 100
MIN_VALIDATION_PHOTOS = 50
SHUT_GATE = 1e-3


def before_training(run: Run, data: TrainingData, words: Words, updates_per_epoch: int) -> list[str]:
    """The warnings for a new run.

    Args:
        run: The run that is about to start.
        data: Its data folders.
        words: Its training captions.
        updates_per_epoch: Of cross-entropy training.
    """
    found = [] if run.training.init_from else [*_too_small(run, words, updates_per_epoch)]
    return [f"Warning: {text}" for text in (*found, *_weak_validation(data), *_leaks(data))]


def shut_gate(row: Mapping[str, Any], config: ModelConfig) -> str | None:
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


def _too_small(run: Run, words: Words, updates_per_epoch: int) -> Iterator[str]:
    captions = [*itertools.chain(*words)]
    scale = 5 if len(set(itertools.chain(*captions))) < _FEW_WORDS else 1
    updates, needed = updates_per_epoch * run.training.xe_epochs, MIN_UPDATES // scale
    better = _fine_tuning(run, captions)
    epochs = f"--xe_epochs={-(-needed // updates_per_epoch)}"
    if len(captions) < MIN_CAPTIONS // scale:
        settings = [*[epochs] * (updates < needed), *["--scst_epochs=0"] * bool(run.training.scst_epochs)]
        yield (
            f"{len(captions):,} captions and {updates:,} updates are too few to train from scratch, and the "
            f"captions will probably be garbled. {better}"
            + (f" To stay with this data, try {' '.join(settings)}." if settings else "")
        )
    elif updates < needed:
        yield (f"{updates:,} updates are too few to train from scratch. Give {epochs} or more. {better}")


def _fine_tuning(run: Run, captions: list[list[str]]) -> str:
    if not is_english([" ".join(caption) for caption in captions]):
        return "Caption more photos, or fine-tune a run in the same language with --init_from."
    fits = run.encoder == EncoderSpec.read(shipped.FOLDER)
    prepare = "" if fits else "encode the photos with `vrcda prepare --like=shipped`, and "
    return f"Fine-tune the shipped model instead: {prepare}train with --recipe=finetune."


def _weak_validation(data: TrainingData) -> Iterator[str]:
    photos = sum(data.main.shard_lengths.get("val", ()))
    if not photos:
        yield "there is no validation split, so overfitting goes unseen and the last weights are kept."
    elif photos < MIN_VALIDATION_PHOTOS:
        yield (
            f"CIDEr on {photos} validation photo(s) is mostly noise, so the best weights are chosen partly "
            f"by chance. It needs {MIN_VALIDATION_PHOTOS} or more: caption more photos, or raise "
            "`vrcda prepare --val_fraction`."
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
                    f"{len(names):,} photo(s) of the {split} split of {other.path} are trained on in "
                    f"{trained.path}, such as {printable(names[0])}. Scores on that split will be too high."
                )
