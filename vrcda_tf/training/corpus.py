"""Captions as tokens and as ids. Only the functions that give tensors import TensorFlow."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from tfrecords_tools.annotations import CaptionedImage
from tfrecords_tools.text.vocabulary import END, UNKNOWN, Vocabulary

if TYPE_CHECKING:
    import tensorflow as tf

Words = list[list[list[str]]]  # [image, caption, token]


def tokenize(images: Sequence[CaptionedImage], vocabulary: Vocabulary) -> Words:
    """Each image's captions as tokens. A caption with none is left out."""
    words = iter(vocabulary.tokenize([caption for image in images for caption in image.captions]))
    return [[*filter(None, itertools.islice(words, len(image.captions)))] for image in images]


def encode(words: Words, vocabulary: Vocabulary) -> tf.RaggedTensor:
    """Ids [image, caption, token], with END after each caption.

    A word outside the vocabulary gets an id of its own past the vocabulary's end. Cross-entropy reads all of
    those as the unknown word, while the reward tells them apart as the metric does.
    """
    import tensorflow as tf

    captions = [*itertools.chain(*words)]
    ids = vocabulary.extended(itertools.chain(*captions)).ids
    flat = np.fromiter(itertools.chain(*([*map(ids.get, caption), END] for caption in captions)), np.int32)
    lengths = [len(image) for image in words], [len(caption) + 1 for caption in captions]
    return tf.RaggedTensor.from_nested_row_lengths(flat, lengths)


def log_frequencies(captions: tf.RaggedTensor, vocabulary: Vocabulary) -> np.ndarray:
    """Each word's log-probability with no context, where the output biases start."""
    counts = np.bincount(known(captions.flat_values, len(vocabulary)), minlength=len(vocabulary)) + 1
    return np.log(counts / counts.sum()).astype(np.float32)


def known(ids: tf.Tensor, vocabulary_size: int) -> tf.Tensor:
    """The ids as the model knows them."""
    import tensorflow as tf

    return tf.where(ids < vocabulary_size, ids, UNKNOWN)
