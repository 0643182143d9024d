"""The weights that a new run starts from."""

import numpy as np
import tensorflow as tf

from tfrecords_tools.text.vocabulary import UNKNOWN
from vrcda_tf.models.captioner import Captioner
from vrcda_tf.runs import weights
from vrcda_tf.runs.run import Run
from vrcda_tf.training import corpus


def initial_weights(run: Run, model: Captioner, captions: tf.RaggedTensor) -> dict[str, np.ndarray]:
    """Random weights that know how common each word is, or those of --init_from with room for new words."""
    arrays = {name: variable.numpy() for name, variable in weights.named(model).items()}
    if not run.training.init_from:
        prior = corpus.log_frequencies(captions, run.vocabulary)
        return arrays | {name: prior for name in ("logits1/bias", "logits2/bias") if name in arrays}
    source = Run.open(run.training.init_from)
    given, known = source.read_weights(), len(source.vocabulary)
    ids = np.where(np.arange(len(run.vocabulary)) < known, np.arange(len(run.vocabulary)), UNKNOWN)
    for name in arrays:  # A new word starts as the unknown word, which it was until now.
        axis = 0 if name == "embedding" else -1 if name.startswith("logits") else None
        arrays[name] = (given[name] if axis is None else given[name].take(ids, axis)).astype(np.float32)
        if name.startswith("logits") and name.endswith("bias"):
            arrays[name][ids == UNKNOWN] -= np.log(np.sum(ids == UNKNOWN))
    return arrays
