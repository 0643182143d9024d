"""The weights that a new run starts from."""

import sys

import numpy as np
import tensorflow as tf

from tfrecords_tools.io.errors import require
from tfrecords_tools.text import word_vectors
from tfrecords_tools.text.vocabulary import UNKNOWN
from vrcda_tf.models.captioner import Captioner
from vrcda_tf.runs import weights
from vrcda_tf.runs.run import Run
from vrcda_tf.training import corpus
from vrcda_tf.training.tuning import Tuning


def initial_weights(run: Run, model: Captioner, captions: tf.RaggedTensor) -> dict[str, np.ndarray]:
    """Random weights whose output biases are the words' frequencies, or the weights of --init_from."""
    variables = weights.by_key(model)
    key_of = {id(weight): key for key, weight in variables.items()}
    biases = [key_of[id(layer.bias)] for layer in model.output_layers]
    if run.training.init_from:
        source = Run.open(run.training.init_from)
        stored, known = source.read_weights(), len(source.vocabulary)
        if run.config.model != source.config.model:
            # A new context pass has random weights, but starts with the first pass's output layer.
            first, second = ([key_of[id(x)] for x in layer.weights] for layer in model.output_layers)
            copies = {key: stored[original] for key, original in zip(second, first, strict=True)}
            stored = {key: weight.numpy() for key, weight in variables.items()} | copies | stored
        arrays = {key: stored[key].astype(np.float32) for key in variables}
        # A new word starts as a copy of the unknown word, which stood for it, and shares its probability.
        ids = np.where(np.arange(len(run.vocabulary)) < known, np.arange(len(run.vocabulary)), UNKNOWN)
        for weight, axis in model.word_weights():
            arrays[key_of[id(weight)]] = arrays[key_of[id(weight)]].take(ids, axis)
        for key in biases:
            arrays[key][ids == UNKNOWN] -= np.log(np.sum(ids == UNKNOWN))
    else:
        arrays, known = {key: weight.numpy() for key, weight in variables.items()}, 0
        arrays |= dict.fromkeys(biases, corpus.log_frequencies(captions, run.vocabulary))
    if run.training.word_vectors:
        require(
            not known,
            "--word_vectors is for a run from nothing, and --init_from has its own. Give one of them.",
        )
        arrays["embedding"] = _with_word_vectors(arrays["embedding"], run.training.word_vectors, run)
    return arrays


def initial_encoder_weights(run: Run, tuning: Tuning) -> dict[str, np.ndarray]:
    """The pretrained weights of the blocks that a run owns, or those that --init_from has fine-tuned."""
    stored = Run.open(run.training.init_from).read_weights() if run.training.init_from else {}
    return {key: stored.get(key, variable.numpy()) for key, variable in tuning.variables.items()}


def _with_word_vectors(embedding: np.ndarray, path: str, run: Run) -> np.ndarray:
    """Replaces the rows of the words that the file has, at the scale of the other rows.

    Shorter vectors are padded with zeros. Longer ones are projected on their principal directions.
    """
    found = word_vectors.read(path, run.vocabulary.words)
    vectors, width = np.stack(list(found.values())), embedding.shape[1]
    if vectors.shape[1] > width:
        vectors = vectors @ np.linalg.svd(vectors, full_matrices=False)[2][:width].T
    vectors = np.pad(vectors, [(0, 0), (0, width - vectors.shape[1])])
    embedding = embedding.copy()
    embedding[run.vocabulary.encode(found)] = vectors * embedding.std() / (np.sqrt(np.mean(vectors**2)) or 1)
    print(
        f"{path} has {len(found):,} of the vocabulary's {len(run.vocabulary) - 2:,} words.", file=sys.stderr
    )
    return embedding
