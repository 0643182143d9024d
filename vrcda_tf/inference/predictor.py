"""From regions to captions as text: models, a vocabulary and decoding options in one graph of core ops."""

import dataclasses
import functools
import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import tensorflow as tf

from tfrecords_tools.encoders import siglip_head
from tfrecords_tools.io.errors import require
from tfrecords_tools.records import pipeline
from tfrecords_tools.records.data_folder import DataFolder
from tfrecords_tools.text.vocabulary import END, Vocabulary
from vrcda_tf.decoding import words
from vrcda_tf.decoding.beam import beam_search
from vrcda_tf.decoding.options import Decoding
from vrcda_tf.decoding.rules import make_rule
from vrcda_tf.decoding.sampling import sample
from vrcda_tf.models.captioner import Captioner, Score, log_prob_of
from vrcda_tf.models.config import ModelConfig
from vrcda_tf.naming.lexicon import Lexicon
from vrcda_tf.naming.namer import Choice, Namer
from vrcda_tf.runs import names as run_names
from vrcda_tf.runs import tuned_encoder
from vrcda_tf.runs.run import Checkpoint, Precision, Run

Reader = Callable[[DataFolder, str, int], Iterable[pipeline.Images]]

_PIECES_PER_WORD = 3  # The room that is made for captions longer than those of training.


class Predictor:
    """Several models are an ensemble: their word probabilities are averaged.

    `captions` and `details` are `tf.function`s of regions (float16 [B, R, C]) and their mask (bool [B, R]).
    `read(data, split, batch_size)` gives a data folder's images in the features that the models take.
    With a `lexicon`, a `namer` takes part in the search, and `vocabulary` holds its names too. SigLIP's
    pooling `head` is downloaded unless it is given.
    """

    def __init__(
        self,
        models: Sequence[Captioner],
        vocabulary: Vocabulary,
        options: Decoding,
        read: Reader = pipeline.in_order,
        lexicon: Lexicon | None = None,
        head: siglip_head.Arrays | None = None,
    ) -> None:
        self.models, self.vocabulary, self.options, self.read = models, vocabulary, options, read
        self.channels = models[0].channels
        self.steps, max_words = _length([model.config for model in models], vocabulary, options)
        require(
            options.mu is None or any("mu" in model.step_options for model in models),
            f"--mu weighs the context pass, and {models[0].config.model} has none. Leave it out.",
        )
        self._rule = make_rule(dataclasses.replace(options, max_words=max_words), vocabulary, self.steps)
        self.namer: Namer | None = None
        if lexicon:
            start = len(vocabulary.tokenize([options.prefix])[0]) if options.prefix else 0
            self.namer = Namer(lexicon, vocabulary, head or siglip_head.weights(), start)
            self.vocabulary = self.namer.tables.vocabulary
        signature = [
            tf.TensorSpec([None, None, self.channels], tf.float16),
            tf.TensorSpec([None, None], tf.bool),
        ]
        self.captions = tf.function(self._captions, input_signature=signature, autograph=False)
        self.details = tf.function(self._details, input_signature=signature, autograph=False)

    @classmethod
    def of(
        cls, runs: Sequence[Run], options: Decoding, checkpoint: Checkpoint = "best", names: str | None = None
    ) -> "Predictor":
        """One run or an ensemble. `names` is a user's file of them."""
        lexicon = run_names.of_run(runs[0], names)
        models = [run.load_model(checkpoint) for run in runs]
        return cls(models, runs[0].vocabulary, options, _reader(runs[0], checkpoint), lexicon)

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
        lexicon = run_names.of_run(runs[0], names)
        models = [run.load_model(checkpoint, precision) for run in runs]
        for model in models:
            model.optimize_for_inference()
        return cls(models, runs[0].vocabulary, options, _reader(runs[0], checkpoint), lexicon)

    def search(
        self, regions: tf.Tensor, mask: tf.Tensor, memories: list[Any], choice: Choice | None = None
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """The models' own ids [B, n_best, T] and their log-probabilities [B, n_best]."""
        options, pairs = self.options, list(zip(self.models, memories, strict=True))
        steppers = [model.stepper(memory, **self._step_options(model)) for model, memory in pairs]

        def step(tokens: tf.Tensor, states: list[Any]) -> tuple[tf.Tensor, list[Any]]:
            results = [stepper(tokens, state) for stepper, state in zip(steppers, states, strict=True)]
            return _average([result[0] for result in results]), [result[1] for result in results]

        def rule(log_probs: tf.Tensor, captions: tf.Tensor, position: tf.Tensor) -> tf.Tensor:
            if self.namer and choice:
                log_probs = self.namer.steer(choice, log_probs, captions, position)
            return self._rule(log_probs, captions, position)

        width = options.n_best if options.samples else options.beam_size
        states = [model.initial_state(memory, width, self.steps) for model, memory in pairs]
        if options.samples:
            draws = _draws(regions, mask, options.seed, [width, self.steps])
            shaping = (options.temperature or 1.0, options.top_k, options.top_p)
            return sample(step, states, draws, rule, *shaping)
        ranking = (options.n_best, options.length_penalty, options.groups, options.diversity)
        return beam_search(step, states, self.steps, rule, *ranking)

    def caption_ids(self, regions: tf.Tensor, mask: tf.Tensor) -> dict[str, tf.Tensor]:
        """As `captions`, with no strings: `ids` [B, n_best, T] takes their place."""
        return self._write(regions, mask, [model.prepare(regions, mask) for model in self.models])[0]

    def detail_ids(self, regions: tf.Tensor, mask: tf.Tensor) -> dict[str, tf.Tensor]:
        """As `details`, with no strings: `ids` [B, n_best, T] and `draft_ids` [B, T'] take their place."""
        model, memories = self.models[0], [model.prepare(regions, mask) for model in self.models]
        found, best, score = self._write(regions, mask, memories)
        ended = tf.pad(best, [[0, 0], [0, 1]], constant_values=END)  # One more step reads the last word.
        forced = model.teacher_force(memories[0], ended[:, None], score=score, **self._step_options(model))
        per_token = {
            name: value[:, 0, 1:] if name == "distance" else value[:, 0, :-1]
            for name, value in forced.items()
            if not name.endswith("_log_prob")
        }
        details = found | words.by_word(per_token, best, self.vocabulary)
        details["word_log_probs"] = details.pop("log_prob")
        if (draft := model.draft(memories[0])) is None:
            return details
        if "draft_attention" in details:
            members = tf.cast(words.membership(draft, self.vocabulary, with_end=True), tf.float32)
            details["draft_attention"] = tf.matmul(details["draft_attention"], members, transpose_b=True)
        return details | {"draft_ids": draft}

    def search_with_name(
        self, regions: tf.Tensor, mask: tf.Tensor, memories: list[Any]
    ) -> tuple[tf.Tensor, tf.Tensor, Choice]:
        """As `search`, and then again if the namer chooses a name. It also returns that choice."""
        assert self.namer
        unaided = self.search(regions, mask, memories)
        choice = self.namer.choose(regions, mask, *(found[:, 0] for found in unaided))
        ids, log_probs = tf.cond(
            tf.reduce_any(choice.is_named),
            lambda: self.search(regions, mask, memories, choice),
            lambda: unaided,
        )
        is_named = self.namer.is_written(choice, ids[:, 0])
        return (
            tf.where(is_named[:, None, None], ids, unaided[0]),
            tf.where(is_named[:, None], log_probs, unaided[1]),
            choice._replace(is_named=is_named),
        )

    def _write(
        self, regions: tf.Tensor, mask: tf.Tensor, memories: list[Any]
    ) -> tuple[dict[str, tf.Tensor], tf.Tensor, Score]:
        """What `caption_ids` returns, the best caption in the models' own ids, and how to score its words."""
        if not (namer := self.namer):
            ids, log_probs = self.search(regions, mask, memories)
            return {"ids": ids, "log_probs": log_probs}, ids[:, 0], log_prob_of
        ids, log_probs, choice = self.search_with_name(regions, mask, memories)
        found = {"ids": namer.spell(choice, ids), "log_probs": log_probs}
        if namer.lexicon.calibration:
            found["confidence"] = namer.confidence(namer.evidence(choice, ids[:, 0], log_probs[:, 0]))
        return found, ids[:, 0], functools.partial(namer.word_log_probs, choice)

    def _step_options(self, model: Captioner) -> dict[str, Any]:
        return {name: getattr(self.options, name) for name in model.step_options}

    def _captions(self, regions: tf.Tensor, mask: tf.Tensor) -> dict[str, tf.Tensor]:
        """`captions` (string) and `log_probs` [B, n_best], and with a calibrated lexicon `confidence` [B]."""
        found = self.caption_ids(regions, mask)
        return {"captions": self.vocabulary.decode(found.pop("ids")), **found}

    def _details(self, regions: tf.Tensor, mask: tf.Tensor) -> dict[str, tf.Tensor]:
        """`captions` and `log_probs`, and what the first model did at each word of the best caption.

        Always: `words` (string [B, T], padded with ""), `word_log_probs` [B, T] and `attention` [B, T, R].
        With relevance attention: `beta` [B, T]. With ON-LSTM: `distance` [B, T].
        With a context pass: `draft` (string [B]), `draft_words` [B, T'] and `draft_attention` [B, T, T'].
        All numbers are 0 past the caption's end.
        """
        details, vocabulary = self.detail_ids(regions, mask), self.vocabulary
        ids = details.pop("ids")
        if (draft := details.pop("draft_ids", None)) is not None:
            details |= {"draft": vocabulary.decode(draft), "draft_words": words.spell(draft, vocabulary)}
        return details | {"captions": vocabulary.decode(ids), "words": words.spell(ids[:, 0], vocabulary)}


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


def _reader(run: Run, checkpoint: Checkpoint) -> Reader:
    return functools.partial(tuned_encoder.in_order, run, checkpoint)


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
