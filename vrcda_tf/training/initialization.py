"""The weights that a new run starts from."""

import numpy as np
import tensorflow as tf

from tfrecords_tools.io.errors import require
from tfrecords_tools.io.terminal import log
from tfrecords_tools.text import word_vectors
from tfrecords_tools.text.vocabulary import UNKNOWN, Vocabulary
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
        stored = source.read_weights()
        if "styles" in variables:  # A style that the source lacks starts as a copy of its first.
            known = dict(zip(source.config.style_names[1:], stored.get("styles", ()), strict=True))
            zeros = np.zeros(run.config.width)
            stored["styles"] = np.stack([known.get(name, zeros) for name in run.config.style_names[1:]])
        if run.config.model != source.config.model:
            # A new context pass has random weights, but starts with the first pass's output layer.
            first, second = ([key_of[id(x)] for x in layer.weights] for layer in model.output_layers)
            copies = {key: stored[original] for key, original in zip(second, first, strict=True)}
            stored = copies | stored
        arrays = {
            key: stored.get(key, weight.numpy()).astype(np.float32) for key, weight in variables.items()
        }
        ids = _source_ids(run.vocabulary, source.vocabulary)
        for weight, axis in model.word_weights():
            arrays[key_of[id(weight)]] = arrays[key_of[id(weight)]].take(ids, axis)
        for key in biases:  # The copies of a token share its probability.
            arrays[key] -= np.log(np.bincount(ids)[ids])
    else:
        arrays = {key: weight.numpy() for key, weight in variables.items()}
        arrays |= dict.fromkeys(biases, corpus.log_frequencies(captions, run.vocabulary))
    if run.training.word_vectors:
        require(
            not run.training.init_from,
            "--word_vectors is for a run from nothing, and --init_from has its own. Give one of them.",
        )
        arrays["embedding"] = _with_word_vectors(arrays["embedding"], run.training.word_vectors, run)
    return arrays


def initial_encoder_weights(run: Run, tuning: Tuning) -> dict[str, np.ndarray]:
    """The pretrained weights of the blocks that a run owns, or those that --init_from has fine-tuned."""
    stored = Run.open(run.training.init_from).read_weights() if run.training.init_from else {}
    return {key: stored.get(key, variable.numpy()) for key, variable in tuning.variables.items()}


def _source_ids(vocabulary: Vocabulary, source: Vocabulary) -> np.ndarray:
    """The source's id that each token starts as a copy of: its own, its word's, or the unknown word's."""
    same = source.ids if source.has_pieces == vocabulary.has_pieces else {}
    of_word = dict(reversed(_whole_words(source)))
    alike = {number: of_word.get(word, UNKNOWN) for word, number in _whole_words(vocabulary)}
    return np.array([same.get(token, alike.get(n, UNKNOWN)) for n, token in enumerate(vocabulary.words)])


def _whole_words(vocabulary: Vocabulary) -> list[tuple[str, int]]:
    """The folded word and the id of each token that can be a word by itself."""
    return [(word, n) for n, word in enumerate(vocabulary.folded) if word and vocabulary.starts_word[n]]


def _with_word_vectors(embedding: np.ndarray, path: str, run: Run) -> np.ndarray:
    """Replaces the rows of the words that the file has, at the scale of the other rows.

    Shorter vectors are padded with zeros. Longer ones are projected on their principal directions.
    """
    words = _whole_words(run.vocabulary)[2:]
    found = word_vectors.read(path, [word for word, _ in words])
    rows = {number: found[word] for word, number in words if word in found}
    vectors, width = np.stack([*rows.values()]), embedding.shape[1]
    if vectors.shape[1] > width:
        vectors = vectors @ np.linalg.svd(vectors, full_matrices=False)[2][:width].T
    vectors = np.pad(vectors, [(0, 0), (0, width - vectors.shape[1])])
    embedding = embedding.copy()
    embedding[[*rows]] = vectors * embedding.std() / (np.sqrt(np.mean(vectors**2)) or 1)
    log.info(f"{path} has {len(rows):,} of the vocabulary's {len(words):,} words.")
    return embedding
