"""Run folders with random weights: made in a moment, and each photo gets another caption."""

import numpy as np

from tests import tiny
from tfrecords_tools.io import storage
from tfrecords_tools.text.vocabulary import Vocabulary
from vrcda_tf.runs import weights
from vrcda_tf.runs.run import Run
from vrcda_tf.runs.settings import Training

ENGLISH = Vocabulary.build(
    [["a", "large", "small", "red", "green", "circle", "square", "and", "with", "near", "café"]]
)


def untrained(folder, encoder, model="vrcda_onlstm", seed=0, regions=9, channels=12, vocabulary=ENGLISH):
    """`encoder` is an `EncoderSpec`, or None for a model of imported features."""
    captioner = tiny.make_model(model, len(vocabulary), channels, width=16, normalize=False)
    random = np.random.default_rng(seed + 1)
    for name, weight in weights.named(captioner).items():  # A bias would drown the photo.
        weight.assign(random.normal(0, 0 if "bias" in name else 1, weight.shape))
    run = Run(str(folder), captioner.config, Training(), vocabulary, encoder, regions, channels, "gone", "")
    weights.write(run.best_path("xe"), weights.named(captioner))
    storage.write_json(run.file("history.json"), [{"phase": "xe", "epoch": 1, "CIDEr": 0.5}])
    run.save()
    return Run.open(folder)
