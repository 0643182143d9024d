"""Greedy CIDEr and the loss on validation splits, with their images shared among the replicas."""

import dataclasses
from collections.abc import Iterator
from typing import Any

import numpy as np
import tensorflow as tf

from tfrecords_tools.annotations import CaptionedImage
from tfrecords_tools.records import pipeline
from tfrecords_tools.records.data_folder import DataFolder
from tfrecords_tools.text import tokenizers
from tfrecords_tools.text.vocabulary import END, Vocabulary
from vrcda_tf.evaluation import metrics, statistics, tallies
from vrcda_tf.models.captioner import Captioner
from vrcda_tf.naming.spelling import Spelling
from vrcda_tf.training import corpus
from vrcda_tf.training.data import TrainingData
from vrcda_tf.training.devices import Devices
from vrcda_tf.training.tuning import Tuning

_IMAGES_PER_REPLICA = 50
_PHOTOS_PER_REPLICA = 16  # Through the encoder, each takes far more memory.
_LOSS_CAPTIONS = 5  # The loss is taken over the first so many of each image.
_SAMPLES = 5


@dataclasses.dataclass(frozen=True)
class Result:
    scores: dict[str, Any]  # What the epoch's row of the history gains.
    samples: str  # A few captions, each with its photo's name and a reference.


class Validation:
    """Validates a model on each data folder that has a validation split."""

    def __init__(
        self,
        model: Captioner,
        vocabulary: Vocabulary,
        data: TrainingData,
        devices: Devices,
        tuning: Tuning | None = None,
    ) -> None:
        self._reads_pixels = tuning is not None
        self._vocabulary, self._length = vocabulary, model.config.steps + 1
        spelling = Spelling.of(model, vocabulary)
        self._with_names = spelling.vocabulary if spelling else vocabulary
        styled = zip(data.validated, data.styles(model.config, data.validated), strict=True)
        self._splits = {data.name(folder): _Split.read(folder, style, vocabulary) for folder, style in styled}
        images = [references for split in self._splits.values() for references in split.references]
        most = _PHOTOS_PER_REPLICA if tuning else _IMAGES_PER_REPLICA
        self._batch_size = devices.replicas * min(most, -(-len(images) // devices.replicas))
        self._captions = min(_LOSS_CAPTIONS, max(1, *map(len, images)))

        @devices.compile
        def decode(
            regions: tf.Tensor, mask: tf.Tensor, style: tf.Tensor, targets: tf.Tensor, real: tf.Tensor
        ) -> tuple[tf.Tensor, ...]:
            """The greedy ids [B, T], and the references' summed log-probability and tokens [B]."""
            memory = model.prepare_in_style(regions, mask, style)
            ids = model.greedy(memory)
            if spelling:
                ids = spelling.substitute_names(ids[:, None], model.candidates(memory))[:, 0]
                targets, real = spelling.to_targets(targets, real, model.candidates(memory))
            log_probs = tf.where(real, model.teacher_force(memory, targets)["log_prob"], 0.0)
            return ids, tf.reduce_sum(log_probs, [1, 2]), tf.reduce_sum(tf.cast(real, tf.int32), [1, 2])

        def forward(images: tf.Tensor, *rest: tf.Tensor) -> tuple[tf.Tensor, ...]:
            return decode(tuning.regions(images) if tuning else images, *rest)

        self.forward = devices.distribute(forward)

    def __call__(self) -> Result:
        """The first folder's scores, and if there are more folders, each one's under `folders`."""
        results = {name: self._validate(split) for name, split in self._splits.items()}
        first = next(iter(results.values()))
        each = {"folders": {name: own.scores for name, own in results.items()}} if len(results) > 1 else {}
        return Result(first.scores | each, "\n".join(own.samples for own in results.values()))

    def _validate(self, split: "_Split") -> Result:
        written: list[list[int]] = []
        loss = words = 0.0
        for images, mask in self._batches(split.data):
            count = len(mask)
            targets, real = self._targets(split.references[len(written) : len(written) + count])
            # Shapes are static, so the last batch repeats itself.
            filled = np.arange(self._batch_size) % count
            inputs = images, mask, np.full(count, split.style, np.int32), targets, real
            ids, log_probs, tokens = self.forward(*(np.asarray(x)[filled] for x in inputs))
            written += ids[:count].tolist()
            loss, words = loss - float(log_probs[:count].sum()), words + int(tokens[:count].sum())

        captions = [self._with_names.text(row) for row in written]
        if self._vocabulary.has_pieces:
            scored = tokenizers.tokenize_for_scores(captions, split.scorer)
        else:
            scored = [self._with_names.whole_words(row) for row in written]
        pairs = zip(map(" ".join, scored), split.scored_references, strict=True)
        scores = {
            "CIDEr": tallies.cider([pair for pair in pairs if pair[1]]).score,
            "exact_match": statistics.exact_match(captions, [image.captions for image in split.images]),
            "validation_loss": loss / max(words, 1),
        }
        shown = [*zip(split.images, captions, strict=True)][:: -(-len(captions) // _SAMPLES)]
        samples = [f"{image.name}: {text}\n  reference: {image.captions[0]}" for image, text in shown]
        return Result(scores, "\n".join(samples))

    def _batches(self, data: DataFolder) -> Iterator[tuple[tf.Tensor, tf.Tensor]]:
        """The regions or the pixels, each with the regions' mask."""
        if not self._reads_pixels:
            return (batch[:2] for batch in pipeline.in_order(data, "val", self._batch_size))
        photos = pipeline.pixels_in_order(data, "val", self._batch_size)
        return ((rgb, tf.ones([len(rgb), data.regions], tf.bool)) for rgb in photos)

    def _targets(self, references: corpus.Words) -> tuple[np.ndarray, np.ndarray]:
        """Ids [B, S, T], and their mask."""
        ids = np.full((len(references), self._captions, self._length), -1, np.int32)
        for image, captions in zip(ids, references, strict=True):
            for row, caption in zip(image, captions, strict=False):
                own = [*self._vocabulary.encode(caption), END][: self._length]
                row[: len(own)] = own
        return np.maximum(ids, END), ids >= 0


@dataclasses.dataclass(frozen=True)
class _Split:
    data: DataFolder
    style: int
    images: list[CaptionedImage]
    references: corpus.Words  # In the model's tokens.
    scorer: tokenizers.ScoringTokenizer  # CIDEr counts words, also for a model that writes pieces.
    scored_references: list[list[str]]

    @classmethod
    def read(cls, data: DataFolder, style: int, vocabulary: Vocabulary) -> "_Split":
        images = data.images("val")
        scorer = metrics.choose_tokenizer([caption for image in images for caption in image.captions])
        references = corpus.tokenize(images, vocabulary)
        words = references
        if vocabulary.has_pieces:
            words = [tokenizers.tokenize_for_scores(image.captions, scorer) for image in images]
        return cls(
            data, style, images, references, scorer, [[" ".join(x) for x in image if x] for image in words]
        )
