"""Whether a run's vocabulary and data folder are still those that it was trained with."""

import json
import os
from typing import TYPE_CHECKING

from tfrecords_tools.io import files
from tfrecords_tools.io.digests import short_digest
from tfrecords_tools.io.errors import require
from tfrecords_tools.records.data_folder import MANIFEST, DataFolder
from tfrecords_tools.text.vocabulary import Vocabulary

if TYPE_CHECKING:
    from vrcda_tf.runs.run import Run


def digest(vocabulary: Vocabulary) -> str:
    return short_digest(json.dumps(vocabulary.words).encode())


def require_vocabulary_digest(run: "Run", stored: str | None) -> None:
    require(stored in (None, digest(run.vocabulary)), _other_vocabulary(run))


def require_own_vocabulary(run: "Run") -> None:
    """Checks the vocabulary of a version 0.1 run, which stored no digest, against its data folder."""
    data = None if run.vocabulary_is_verified else unchanged_local_data(run)
    if data:
        captions = run.vocabulary.tokenize([c for image in data.images("train") for c in image.captions])
        built = Vocabulary.build([*filter(None, captions)], run.training.min_count).words
        words = run.vocabulary.words
        fits = set(built) <= set(words) if run.training.init_from else built == words
        require(fits, _other_vocabulary(run))


def unchanged_local_data(run: "Run") -> DataFolder | None:
    """The run's one data folder, if it is on this machine as it was in training."""
    manifest = os.path.join(run.data_dir, MANIFEST)
    if len(run.sources) != 1 or files.is_remote(manifest) or not files.exists(manifest):
        return None
    data = DataFolder.open(run.data_dir)
    return data if data.fingerprint == run.fingerprint else None


def _other_vocabulary(run: "Run") -> str:
    return f"{run.file('vocabulary.json')} is not the one that this run was trained with. Restore its own."
