"""From regions to captions as text: models, a vocabulary and decoding options in one graph of core ops."""

import dataclasses
import functools
import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import tensorflow as tf

from tfrecords_tools.io.errors import require
from tfrecords_tools.records import pipeline
from tfrecords_tools.records.data_folder import DataFolder
from tfrecords_tools.text.vocabulary import END, Vocabulary
from vrcda_tf.decoding import words
from vrcda_tf.decoding.beam import beam_search
from vrcda_tf.decoding.options import Decoding
from vrcda_tf.decoding.prefix import Prefix
from vrcda_tf.decoding.rules import make_rule
from vrcda_tf.decoding.sampling import sample
from vrcda_tf.decoding.tokens import real_words
from vrcda_tf.inference import confidence
from vrcda_tf.models.captioner import Captioner, Score, log_prob_of
from vrcda_tf.models.config import ModelConfig
from vrcda_tf.naming.spelling import Spelling, as_token
from vrcda_tf.runs import names as run_names
from vrcda_tf.runs import tuned_encoder
from vrcda_tf.runs.run import Checkpoint, Precision, Run

Reader = Callable[[DataFolder, str, int], Iterable[pipeline.Images]]

_PIECES_PER_WORD = 3  # The room that is made for captions longer than those of training.
_LISTED_NAMES = 5


class Predictor:
    """Several models are an ensemble: their word probabilities are averaged.

    `captions` and `details` are `tf.function`s of regions (float16 [B, R, C]) and their mask (bool [B, R]).
    `read(data, split, batch_size)` gives a data folder's images in the features that the models take.
    `vocabulary` spells the results, so it also holds the names and the prefix. With a `calibration`, each
    caption gets a confidence.
    """

    def __init__(
        self,
        models: Sequence[Captioner],
        vocabulary: Vocabulary,
        options: Decoding,
        read: Reader = pipeline.in_order,
        calibration: Sequence[float] = (),
    ) -> None:
        self.models, self.options, self.read, self.calibration = models, options, read, calibration
        self.channels, self.retriever, config = models[0].channels, models[0].retriever, models[0].config
        self._style, self._prefix = config.style_number(options.style), Prefix.of(options.prefix, vocabulary)
        self.steps, max_words = _length([model.config for model in models], vocabulary, options)
        require(
            options.mu is None or any("mu" in model.step_options for model in models),
            f"--mu weighs the context pass, and {models[0].config.model} has none. Leave it out.",
        )
        self._spelling = Spelling.of(models[0], vocabulary)
        own = self._spelling.decoder_vocabulary if self._spelling else vocabulary
        self._rule = make_rule(dataclasses.replace(options, max_words=max_words), own, self.steps)
        typed = [as_token(word, vocabulary) for word in self._prefix.typed]
        self.vocabulary = (self._spelling.vocabulary if self._spelling else vocabulary).extended(typed)
        self._typed = self.vocabulary.encode(typed)
        signature = [
            tf.TensorSpec([None, None, self.channels], tf.float16),
            tf.TensorSpec([None, None], tf.bool),
        ]
        self.captions = tf.function(self._captions, input_signature=signature, autograph=False)
        self.details = tf.function(self._details, input_signature=signature, autograph=False)

    @classmethod
    def of(
        cls,
        runs: Sequence[Run],
        options: Decoding,
        checkpoint: Checkpoint = "best",
        names: str | None = None,
        precision: Precision = "float32",
    ) -> "Predictor":
        """One run or an ensemble. `names` is a user's file of them."""
        run, read = runs[0], functools.partial(tuned_encoder.in_order, runs[0], checkpoint)
        retriever = run_names.retriever(run.path, run.config, names)
        models = [member.load_model(checkpoint, precision, retriever) for member in runs]
        return cls(models, run.vocabulary, options, read, run.calibration if len(runs) == 1 else ())

    @classmethod
    def optimized(
        cls,
        runs: Sequence[Run],
        options: Decoding,
        checkpoint: Checkpoint = "best",
        precision: Precision = "float32",
        names: str | None = None,
    ) -> "Predictor":
        """For many images: it starts later, takes more memory, runs faster, and cannot be exported."""
        predictor = cls.of(runs, options, checkpoint, names, precision)
        for model in predictor.models:
            model.optimize_for_inference()
        return predictor

    def prepare(self, regions: tf.Tensor, mask: tf.Tensor) -> list[Any]:
        """Each model's memory."""
        return [model.prepare_in_style(regions, mask, self._style) for model in self.models]

    def search(self, regions: tf.Tensor, mask: tf.Tensor, memories: list[Any]) -> tuple[tf.Tensor, tf.Tensor]:
        """The models' own ids [B, n_best, T] and their log-probabilities [B, n_best]."""
        options, pairs = self.options, list(zip(self.models, memories, strict=True))
        steppers = [model.stepper(memory, **self._step_options(model)) for model, memory in pairs]

        def step(tokens: tf.Tensor, states: list[Any]) -> tuple[tf.Tensor, list[Any]]:
            results = [stepper(tokens, state) for stepper, state in zip(steppers, states, strict=True)]
            return _average([result[0] for result in results]), [result[1] for result in results]

        width = options.n_best if options.samples else options.beam_size
        states = [model.initial_state(memory, width, self.steps) for model, memory in pairs]
        if options.samples:
            draws = _draws(regions, mask, options.seed, [width, self.steps])
            shaping = (options.temperature or 1.0, options.top_k, options.top_p)
            return sample(step, states, draws, self._rule, *shaping)
        ranking = (options.n_best, options.length_penalty, options.groups, options.diversity)
        return beam_search(step, states, self.steps, self._rule, *ranking)

    def caption_ids(self, regions: tf.Tensor, mask: tf.Tensor) -> dict[str, tf.Tensor]:
        """As `captions`, with no strings: `ids` [B, n_best, T] and `name_ids` [B, 5] take their place."""
        return self._write(regions, mask, self.prepare(regions, mask))[0]

    def detail_ids(self, regions: tf.Tensor, mask: tf.Tensor) -> dict[str, tf.Tensor]:
        """As `details`, with no strings: `ids`, `name_ids` and `draft_ids` [B, T'] take their place."""
        model, memories = self.models[0], self.prepare(regions, mask)
        found, _, forced = self._write(regions, mask, memories)
        per_token = {
            name: self._after_prefix(value[:, 1:] if name == "distance" else value[:, :-1])
            for name, value in forced().items()
            if not name.endswith("_log_prob")
        }
        details = found | words.by_word(per_token, found["ids"][:, 0], self.vocabulary)
        details["word_log_probs"] = details.pop("log_prob")
        if (draft := model.draft(memories[0])) is None:
            return details
        if self._spelling:
            draft = self._spelling.substitute_names(draft[:, None], model.candidates(memories[0]))[:, 0]
        if "draft_attention" in details:
            members = tf.cast(words.membership(draft, self.vocabulary, with_end=True), tf.float32)
            details["draft_attention"] = tf.matmul(details["draft_attention"], members, transpose_b=True)
        return details | {"draft_ids": draft}

    def confidence_features(self, regions: tf.Tensor, mask: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """Each image's best caption [B], and the inputs [B, ·] that a `calibration` is fitted to."""
        found, features, _ = self._write(regions, mask, self.prepare(regions, mask))
        return self.vocabulary.decode(found["ids"][:, 0]), features()

    def _write(
        self, regions: tf.Tensor, mask: tf.Tensor, memories: list[Any]
    ) -> tuple[dict[str, Any], Any, Any]:
        """`caption_ids`' result, and functions for the best caption's confidence features and details."""
        own_ids, log_probs = self.search(regions, mask, memories)
        model, best, start = self.models[0], own_ids[:, 0], len(self._prefix.ids)
        ended = tf.pad(best, [[0, 0], [0, 1]], constant_values=END)  # One more step reads the last word.

        def forced(score: Score = log_prob_of) -> dict[str, tf.Tensor]:
            details = model.teacher_force(
                memories[0], ended[:, None], None, score, **self._step_options(model)
            )
            return {name: value[:, 0] for name, value in details.items()}

        def features() -> tf.Tensor:
            real = real_words(ended) & (tf.range(self.steps + 1) >= start)
            details, is_copied = forced(confidence.log_prob_and_entropy), ended >= model.vocabulary_size
            return confidence.confidence_features(details, real, is_copied, candidates, written, self._style)

        ids, found = own_ids, {"log_probs": log_probs}
        if self._spelling:
            candidates = model.candidates(memories[0])
            ids = self._spelling.substitute_names(own_ids, candidates, start)
            written = self._spelling.is_written(best, candidates)
            found |= _best_names(self._spelling.candidate_ids(candidates), candidates.logits, written)
        if self.calibration:
            found["confidence"] = confidence.confidence(features(), self.calibration)
        if self._typed:
            ids = tf.concat([tf.zeros_like(ids[..., :1]) + self._typed, ids[..., start:]], -1)
        return {"ids": ids, **found}, features, forced

    def _after_prefix(self, values: tf.Tensor) -> tf.Tensor:
        """Each token's values [B, T, ...], with zeros for the words of a prefix that is put in as typed."""
        if not self._typed:
            return values
        padding = [[0, 0], [len(self._typed), 0], *[[0, 0]] * (values.shape.rank - 2)]
        return tf.pad(values[:, len(self._prefix.ids) :], padding)

    def _step_options(self, model: Captioner) -> dict[str, Any]:
        return {name: getattr(self.options, name) for name in model.step_options}

    def _captions(self, regions: tf.Tensor, mask: tf.Tensor) -> dict[str, tf.Tensor]:
        """`captions` (string) and `log_probs` [B, n_best], and with a calibration `confidence` [B].

        A model that copies names adds the best of them: `names` (string), `name_scores` and
        `name_is_written`, each [B, 5].
        """
        return self._as_text(self.caption_ids(regions, mask))

    def _as_text(self, found: dict[str, tf.Tensor]) -> dict[str, tf.Tensor]:
        if "name_ids" in found:
            found["names"] = self.vocabulary.decode(found.pop("name_ids")[..., None])
        return {"captions": self.vocabulary.decode(found.pop("ids")), **found}

    def _details(self, regions: tf.Tensor, mask: tf.Tensor) -> dict[str, tf.Tensor]:
        """`captions` and `log_probs`, and what the first model did at each word of the best caption.

        Always: `words` (string [B, T], padded with ""), `word_log_probs` [B, T] and `attention` [B, T, R].
        With relevance attention: `beta` [B, T]. With ON-LSTM: `distance` [B, T].
        With a context pass: `draft` (string [B]), `draft_words` [B, T'] and `draft_attention` [B, T, T'].
        All numbers are 0 past the caption's end.
        """
        details, vocabulary = self.detail_ids(regions, mask), self.vocabulary
        details["words"] = words.detokenize(details["ids"][:, 0], vocabulary)
        if (draft := details.pop("draft_ids", None)) is not None:
            details |= {"draft": vocabulary.decode(draft), "draft_words": words.detokenize(draft, vocabulary)}
        return self._as_text(details)


def _length(
    configs: Sequence[ModelConfig], vocabulary: Vocabulary, options: Decoding
) -> tuple[int, int | None]:
    """The most tokens in a caption, and the most words if those are limited too."""
    steps = max(config.steps for config in configs)
    if not vocabulary.has_pieces:
        return options.max_words or steps, None
    if options.max_words:
        return max(steps, _PIECES_PER_WORD * options.max_words), options.max_words
    limits = [config.max_words or 0 for config in configs]
    return steps, max(limits) if all(limits) else None


def _best_names(ids: tf.Tensor, logits: tf.Tensor, is_written: tf.Tensor) -> dict[str, tf.Tensor]:
    """The candidates [B, K] that a caption holds and the best others, with their shares of a softmax."""
    shares, written = tf.nn.softmax(logits), tf.cast(is_written, tf.float32)
    kept = tf.math.top_k(shares + written, min(_LISTED_NAMES, ids.shape[1])).indices
    kept = -tf.math.top_k(-kept, kept.shape[1]).values
    outputs = {"name_ids": ids, "name_scores": shares, "name_is_written": written}
    return {name: tf.gather(value, kept, batch_dims=1) for name, value in outputs.items()}


def _average(log_probs: list[tf.Tensor]) -> tf.Tensor:
    if len(log_probs) == 1:
        return log_probs[0]
    return tf.reduce_logsumexp(tf.stack(log_probs), 0) - math.log(len(log_probs))


def _draws(regions: tf.Tensor, mask: tf.Tensor, seed: int, shape: list[int]) -> tf.Tensor:
    """Uniform numbers [B, *shape], keyed by each image's own features so that its neighbours don't matter.

    The key is three rounded means, which the rounding errors of another runtime seldom change.
    """
    sizes = tf.where(mask[..., None], tf.abs(tf.cast(regions, tf.float32)), 0.0)
    count = tf.reduce_sum(tf.cast(mask, tf.float32), 1, keepdims=True) * regions.shape[-1]
    means = tf.stack([tf.reduce_sum(sizes[..., n::3], [1, 2]) for n in range(3)], -1) / count
    bits = tf.cast(tf.bitcast(tf.cast(means, tf.float16), tf.int16), tf.int64)
    return tf.map_fn(
        lambda key: tf.random.stateless_uniform(shape, tf.stack([seed, key])),
        tf.reduce_sum(bits * tf.constant([1, 2**16, 2**32], tf.int64), 1),
        fn_output_signature=tf.TensorSpec(shape),
    )
