"""Which lexicon a run or an export writes names from."""

import dataclasses
import os

from tfrecords_tools.encoders import EncoderSpec
from tfrecords_tools.io import files
from tfrecords_tools.io.errors import require
from vrcda_tf.naming import lexicon
from vrcda_tf.naming.lexicon import Lexicon
from vrcda_tf.runs import shipped
from vrcda_tf.runs.run import Run


def of_run(run: Run, names: str | None = None) -> Lexicon | None:
    """A run's own lexicon, if it has one, with the names in a user's file."""
    return read(run.path, None if run.tuned_blocks else run.encoder, names)


def read(folder: str, frozen_encoder: EncoderSpec | None, names: str | None) -> Lexicon | None:
    """The lexicon in a folder, if there is one, with the names in a user's file."""
    path = os.path.join(folder, lexicon.FILE)
    own = Lexicon.read(path) if files.exists(path) else None
    if names is None:
        return own
    require(
        frozen_encoder and frozen_encoder.network == "siglip_base",
        "--names needs a model on the siglip_base encoder, not fine-tuned, whose text tower finds the names. "
        "Leave it out, or train on data from `vrcda prepare --like=shipped`.",
    )
    nouns = lexicon.read_names(names)
    if not own:
        # The shipped names tell which of the model's words are nouns, and what else a photo may show.
        general = Lexicon.read(os.path.join(shipped.FOLDER, lexicon.FILE))
        own = dataclasses.replace(general, calibration=(), unwritten=len(general.names))
    return own.with_own_names(nouns)
