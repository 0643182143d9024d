"""Starts a run folder, or checks that a command may resume one."""

import contextlib
import dataclasses
import itertools
import os
from collections.abc import Iterator

import filelock
import tensorflow as tf

from tfrecords_tools.io import storage
from tfrecords_tools.io.errors import UserError, require
from tfrecords_tools.records.data_folder import DataFolder
from tfrecords_tools.text import tokenizers
from tfrecords_tools.text.vocabulary import Vocabulary
from vrcda_tf.models.config import ARCHITECTURE, ModelConfig
from vrcda_tf.runs.run import Run
from vrcda_tf.runs.settings import Training
from vrcda_tf.training import corpus

LOCK = "train.lock"
STARTED = "started"  # Written first, so that a start that was cut off is known as ours.
_FIXED = ("batch_size", "seed", "init_from", "tokenizer", "min_count", "optimizer")


def resumable(path: str) -> Run | None:
    """The run in a folder, if it has anything to resume."""
    run = Run.open(path) if Run.exists(path) else None
    return run if run and (run.checkpoints.paths() or run.history()) else None


def plan(path: str, data: DataFolder, config: ModelConfig, settings: Training) -> tuple[Run, corpus.Words]:
    """The run that these settings describe, and its training captions. Nothing is written."""
    images = data.images("train")
    stored = resumable(path)
    source = Run.open(settings.init_from) if settings.init_from and not stored else None
    if stored:
        _require_resumable(stored, data, config, settings)
    elif source:
        require(
            os.path.normpath(path) != settings.init_from,
            f"--run_dir and --init_from both say {path}. Give a new --run_dir.",
        )
        source.require_same_features(data)
        _require_same(source, source.config, config, ARCHITECTURE, "Leave that flag out")
        require(
            settings.tokenizer in (None, source.vocabulary.tokenizer),
            f"{source.path} splits words by --tokenizer={source.vocabulary.tokenizer}. Leave that flag out.",
        )
    require(
        settings.xe_epochs or settings.init_from or (stored and stored.history()),
        "SCST needs cross-entropy training before it. Raise --xe_epochs, or give a run as --init_from.",
    )

    earlier = stored or source
    suited = settings.tokenizer or tokenizers.detect(
        [caption for image in images for caption in image.captions]
    )
    tokenizer = earlier.vocabulary.tokenizer if earlier else suited
    require(
        not source or suited != "characters" or tokenizer == suited,
        "These captions have no spaces between words, and the model of --init_from splits at spaces. "
        f"Leave that flag out, or insist with --tokenizer={tokenizer}.",
    )
    words = corpus.tokenize(images, tokenizer)
    if stored:
        vocabulary = stored.vocabulary
    else:
        vocabulary = Vocabulary.build([*itertools.chain(*words)], settings.min_count, tokenizer)
        require(
            len(vocabulary) > 2, "No word of the training captions is frequent enough. Lower --min_count."
        )
        vocabulary = source.vocabulary.extended(vocabulary.words) if source else vocabulary
    data_dir = data.path if _is_remote(data.path) else os.path.abspath(data.path)
    facts = (data.encoder, data.regions, data.channels, data_dir, data.fingerprint)
    return Run(path, config, settings, vocabulary, *facts), words


@contextlib.contextmanager
def claimed(path: str) -> Iterator[None]:
    """Makes the folder a run's. While inside, no other trainer can take it, if it is local."""
    if not Run.exists(path) and not tf.io.gfile.exists(os.path.join(path, STARTED)):
        storage.require_empty(path, "--run_dir")
        storage.write_bytes(os.path.join(path, STARTED), b"")
    with contextlib.ExitStack() as held:
        if not _is_remote(path):
            try:
                held.enter_context(filelock.FileLock(os.path.join(path, LOCK), blocking=False))
            except filelock.Timeout:
                raise UserError(
                    f"Another trainer is using {path}. Stop it, or give another --run_dir."
                ) from None
        yield


def _require_resumable(run: Run, data: DataFolder, config: ModelConfig, settings: Training) -> None:
    remedy = f"train into a new --run_dir, perhaps with --init_from={run.path}"
    require(
        data.fingerprint == run.fingerprint,
        f"{run.path} was trained on other data ({run.data_dir}). Give that, or {remedy}.",
    )
    names = tuple(field.name for field in dataclasses.fields(config))
    _require_same(run, run.config, config, names, f"Leave that flag out, or {remedy}")
    _require_same(run, run.training, settings, _FIXED, f"Leave that flag out, or {remedy}")


def _require_same(run: Run, old: object, new: object, names: tuple[str, ...], remedy: str) -> None:
    for name in names:
        was, now = getattr(old, name), getattr(new, name)
        require(was == now, f"{run.path} was trained with --{name}={was}, not {now}. {remedy}.")


def _is_remote(path: str) -> bool:
    return "://" in path
