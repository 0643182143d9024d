"""Greedy CIDEr on the validation split, with its images shared among the replicas."""

import numpy as np
import tensorflow as tf

from tfrecords_tools.records import pipeline
from tfrecords_tools.records.data_folder import DataFolder
from tfrecords_tools.text.vocabulary import END, Vocabulary
from vrcda_tf.evaluation import tallies
from vrcda_tf.models.captioner import Captioner
from vrcda_tf.training import corpus
from vrcda_tf.training.devices import Devices

_IMAGES_A_REPLICA = 50


class Validation:
    def __init__(self, model: Captioner, vocabulary: Vocabulary, data: DataFolder, devices: Devices) -> None:
        self._vocabulary, self._data = vocabulary, data
        words = corpus.tokenize(data.images("val"), vocabulary.tokenizer)
        self._references = [[" ".join(caption) for caption in image] for image in words]
        self._size = devices.replicas * min(_IMAGES_A_REPLICA, len(words))

        def greedy(regions: tf.Tensor, mask: tf.Tensor) -> tf.Tensor:
            return model.greedy(model.prepare(regions, mask))

        self._greedy = devices.spread(devices.compile(greedy))

    def captions(self) -> list[str]:
        """Each image's words, in the split's order."""
        rows: list[np.ndarray] = []
        for batch in pipeline.in_order(self._data, "val", self._size):
            count = len(batch.mask)
            filled = np.arange(self._size) % count  # Shapes are static, so the last batch repeats itself.
            rows += [*self._greedy(batch.regions.numpy()[filled], batch.mask.numpy()[filled])[:count]]
        return [" ".join(self._vocabulary.words[i] for i in row if i != END) for row in rows]

    def __call__(self) -> float:
        pairs = zip(self.captions(), self._references, strict=True)
        return tallies.cider([(caption, truth) for caption, truth in pairs if truth]).score
