"""What a run folder of format 1 did not store."""

from typing import Any

from tfrecords_tools.records.data_folder import DataFolder
from tfrecords_tools.text.vocabulary import Vocabulary
from vrcda_tf.runs.settings import Training


def is_own_vocabulary(vocabulary: Vocabulary, training: Training, data: DataFolder) -> bool:
    """Checks a vocabulary that has no digest, by building it again from the run's data."""
    captions = vocabulary.tokenize([text for image in data.images("train") for text in image.captions])
    built = Vocabulary.build([*filter(None, captions)], training.min_count).words
    return set(built) <= set(vocabulary.words) if training.init_from else built == vocabulary.words


# Such a run resumes with its recipe as it was then.
FORMAT_1_RECIPES: dict[str, dict[str, Any]] = {
    "finetune": {"init_from": "shipped", "xe_epochs": 10, "scst_epochs": 0, "learning_rate": 0.0003},
    "flickr8k": {
        "width": 256,
        "max_words": 18,
        "dropout": 0.3,
        "output_dropout": 0.5,
        "min_count": 5,
        "batch_size": 16,
        "xe_epochs": 8,
        "scst_epochs": 2,
        "learning_rate": 0.002,
        "scst_learning_rate": 0.0002,
        "scst_temperature": 0.5,
        "schedule": "cosine",
        "weight_decay": 0.05,
        "label_smoothing": 0.1,
        "draft_loss": 0.3,
        "baseline": "mean",
    },
    "onlstm_paper": {
        "model": "onlstm",
        "tokenizer": "plain",
        "min_count": 1,
        "batch_size": 26,
        "captions_per_image": 5,
        "xe_epochs": 100,
        "scst_epochs": 0,
        "optimizer": "sgd",
        "momentum": 0,
        "learning_rate": 0.01,
        "schedule": "constant",
        "normalize": False,
        "warmup": 0,
        "weight_decay": 0,
        "label_smoothing": 0,
        "scst_temperature": 1,
        "width": 512,
        "chunk": 8,
        "max_words": 16,
        "dropout": 0.5,
        "output_dropout": 0.5,
        "clip_norm": 25,
        "patience": 10,
    },
    "scenes": {
        "model": "vrcda_onlstm",
        "width": 64,
        "max_words": 10,
        "captions_per_image": 3,
        "dropout": 0.1,
        "output_dropout": 0.1,
        "batch_size": 16,
        "xe_epochs": 8,
        "scst_epochs": 1,
        "learning_rate": 0.006,
    },
    "vrcda_paper": {
        "model": "vrcda",
        "width": 1024,
        "mu": 0.6,
        "batch_size": 20,
        "captions_per_image": 5,
        "xe_epochs": 50,
        "optimizer": "adam",
        "momentum": 0.9,
        "learning_rate": 0.0005,
        "schedule": "step",
        "decay_after": 10,
        "decay_every": 3,
        "decay_rate": 0.8,
        "baseline": "greedy",
        "scst_temperature": 1,
        "normalize": False,
        "warmup": 0,
        "weight_decay": 0,
        "label_smoothing": 0,
        "draft_loss": 0,
        "draft_dropout": 0,
        "max_words": 16,
        "min_count": 6,
        "dropout": 0.5,
        "output_dropout": 0.5,
        "l2": 1e-07,
        "scst_epochs": 20,
        "scst_learning_rate": 5e-05,
        "patience": 10,
    },
}
