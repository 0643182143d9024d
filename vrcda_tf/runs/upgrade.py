"""What earlier releases did not store in a run folder."""

from typing import Any

from tfrecords_tools.records.data_folder import DataFolder
from tfrecords_tools.text.vocabulary import Vocabulary
from vrcda_tf.runs.settings import Training

# Such a run has stored its recipe's values among its settings, so naming the recipe again changes nothing.
_FORMAT_1_RECIPES = ("finetune", "flickr8k", "onlstm_paper", "scenes", "vrcda_paper")


def manifest(stored: dict[str, Any]) -> dict[str, Any]:
    """Format 1 has no digest of its vocabulary, and does not say which recipe it began with."""
    absent = {"sources": (), "plugins": (), "tuned_blocks": 0, "earlier_epochs": {}, "calibration": ()}
    recipes = {name: {} for name in _FORMAT_1_RECIPES} if stored.get("recipes") is None else stored["recipes"]
    return absent | {"vocabulary_digest": None} | stored | {"recipes": recipes}


def is_own_vocabulary(vocabulary: Vocabulary, training: Training, data: DataFolder) -> bool:
    """Checks a vocabulary that has no digest, by building it again from the run's data."""
    captions = vocabulary.tokenize([text for image in data.images("train") for text in image.captions])
    built = Vocabulary.build([*filter(None, captions)], training.min_count).words
    return set(built) <= set(vocabulary.words) if training.init_from else built == vocabulary.words
