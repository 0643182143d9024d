"""The interface of every decoder. Losses, search, ensembles, the report and the exports know only this."""

import dataclasses
import pkgutil
from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple

import keras
import tensorflow as tf

from tfrecords_tools.text.vocabulary import END, UNKNOWN
from vrcda_tf.decoding import sampling, tokens
from vrcda_tf.decoding.tokens import Step, real_words
from vrcda_tf.layers import recurrence
from vrcda_tf.layers.copying import Candidates, CopyLayer, Names
from vrcda_tf.layers.linear import Linear
from vrcda_tf.layers.lstm import Details
from vrcda_tf.layers.randomness import RandomKey, dropout
from vrcda_tf.models import loops, plugins
from vrcda_tf.models.config import MODELS, ModelConfig
from vrcda_tf.models.output import WordLogits

_EMBEDDING_DEVIATION = 0.5

# From log-probabilities [..., V] and the words [...] that came, to one number [...] for each word.
Score = Callable[[tf.Tensor, tf.Tensor], tf.Tensor]


def log_prob_of(log_probs: tf.Tensor, words: tf.Tensor) -> tf.Tensor:
    """The plain `Score`: each word's log-probability."""
    return tf.reduce_sum(tf.one_hot(words, log_probs.shape[-1]) * log_probs, -1)


class Conditioning(NamedTuple):
    """What a decoder is given besides the regions. It keeps this in its memory, as `given`."""

    start: tf.Tensor | None = None  # [B, 1, D]: what each image's style adds to the start token.
    names: Names | None = None

    @property
    def summary(self) -> tf.Tensor | float:
        return self.names.summary if self.names else 0.0


@keras.saving.register_keras_serializable("vrcda")
class Captioner(keras.Model):
    """A decoder from regions to words. `Captioner(config, ...)` gives the subclass that `config.model` names.

    A decoder defines `create_layers`, `prepare`, `initial_state` and `step`. It may also replace
    `teacher_force` and `sample`, which loop over `step`, with something faster. This class holds the layers
    that every decoder has: the regions' projection, the word embeddings and the output layer.

    Each method that takes `random` applies dropout when it is given a key, and none otherwise.

    Args:
        config: The model's settings.
        vocabulary_size: V.
        channels: The width C of a region's features.

    Attributes:
        retriever: Finds each image's candidate names, for a model that copies them. `Run.load_model` sets it.
    """

    stored_names: ClassVar = {"logits": "logits1"}
    step_options: tuple[str, ...] = ()  # The fields of `Decoding` that `step` takes as keywords.
    trainable: bool
    retriever: Any = None
    _has_fast_loop = False  # Whether `recurrence.scan` may replay `step`.

    def __new__(cls, config: Any = None, *args: Any, **kwargs: Any) -> "Captioner":
        return super().__new__(_family(config.model) if cls is Captioner else cls)

    def __init__(self, config: ModelConfig, vocabulary_size: int, channels: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.config, self.vocabulary_size, self.channels = config, vocabulary_size, channels
        self.project = Linear(config.width, dtype=self.dtype_policy)
        # A tied table starts at the small scale that logits need, and its rows are scaled up as inputs.
        deviation = config.width**-0.5 if config.tie_embeddings else _EMBEDDING_DEVIATION
        self._embedding_scale = _EMBEDDING_DEVIATION / deviation
        initializer = keras.initializers.RandomNormal(stddev=deviation)
        self.embedding = self.add_weight(
            (vocabulary_size, config.width), initializer, name="embedding", autocast=False
        )
        self.logits = self.make_output_layer()
        self.copier = CopyLayer(config.width, dtype=self.dtype_policy) if config.copy_names else None
        if (styles := len(config.style_names)) > 1:  # The first style starts with the plain token.
            self.styles = self.add_weight(
                (styles - 1, config.width), initializer, name="styles", autocast=False
            )
        self.create_layers()

        memory = self.prepare(tf.zeros([1, 1, channels]), tf.ones([1, 1], tf.bool))
        self.step(memory, tf.constant([[END]]), self.initial_state(memory, 1))  # This creates the weights.
        self._seeds = keras.random.SeedGenerator()
        for layer in self._flatten_layers():
            layer.built = True
        if not self.trainable:
            self.trainable = False  # Setting it reaches the inner layers.

    # What a decoder defines.

    def create_layers(self) -> None:
        """Makes the decoder's own layers, with `dtype=self.dtype_policy`."""
        raise NotImplementedError

    def prepare(self, features: tf.Tensor, mask: tf.Tensor, random: RandomKey | None = None) -> Any:
        """The memory: a nest of all that depends on the features [B, R, C] and their mask [B, R] alone.

        A decoder that learns styles or copies names also takes `style`, and passes it to `condition`.
        """
        raise NotImplementedError

    def initial_state(self, memory: Any, captions: int, steps: int | None = None) -> Any:
        """The state before the first word: a nest of tensors [B, S, ·] for S `captions` an image.

        At most `steps` steps follow. By default, that is the longest caption and its end.
        """
        raise NotImplementedError

    def step(
        self, memory: Any, words: tf.Tensor, state: Any, random: RandomKey | None = None
    ) -> tuple[tf.Tensor, Any, Details]:
        """Reads words [B, S]. Gives the next word's log-probabilities [B, S, V], a new state, and details.

        The details hold `attention` [B, S, R]. One named `*_log_probs` is a further distribution [B, S, V].
        """
        raise NotImplementedError

    # What it may replace.

    def teacher_force(
        self,
        memory: Any,
        captions: tf.Tensor,
        random: RandomKey | None = None,
        score: Score = log_prob_of,
        scheduled_sampling: tf.Tensor | None = None,
        **options: Any,
    ) -> Details:
        """Feeds the model captions [B, S, T], and scores each word given the words before it.

        Args:
            memory: What `prepare` returned.
            captions: Ids, padded with END.
            random: The key for dropout.
            score: What to keep of each step's distribution.
            scheduled_sampling: The chance that a step reads a word drawn from the model, not the caption's.
            options: Keywords for `step`.

        Returns:
            `log_prob` [B, S, T], a `*_log_prob` for each further distribution, and the other details
            [B, S, T, ·]. Values after a caption's first END mean nothing.
        """
        real, (_, count, steps) = real_words(captions), captions.shape

        def advance(memory: Any, previous: Any, t: tf.Tensor) -> tuple[Any, Details]:
            key, words = random and random.at(t), tf.gather(captions, t, axis=2)
            log_probs, state, details = self.step(memory, previous[0], previous[1], key, **options)
            outputs = {"log_prob": score(log_probs, words)}
            for name, value in details.items():
                outputs |= {name[:-1]: score(value, words)} if name.endswith("_log_probs") else {name: value}
            if key and scheduled_sampling is not None:
                own = key.uniform("own word", tf.shape(words)) < scheduled_sampling
                words = tf.where(own, _draw(log_probs, key), words)
            return (words, state), outputs

        def is_live(_: Any, t: tf.Tensor) -> tf.Tensor:
            return tf.gather(real, t, axis=2)

        return self._unroll(advance, is_live, memory, count, steps, training=random is not None)

    def sample(
        self, memory: Any, count: int, random: RandomKey, reshape: Callable[[tf.Tensor], tf.Tensor]
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """Draws `count` captions an image for SCST, from `reshape` of each step's log-probabilities.

        Returns:
            Ids [B, S, T], and the differentiable log-probability [B, S] that each was drawn with.
        """

        def is_live(previous: Any, t: tf.Tensor) -> tf.Tensor:
            return (t == 0) | (previous[0] != END)

        def advance(memory: Any, previous: Any, t: tf.Tensor) -> tuple[Any, Details]:
            log_probs, state, _ = self.step(memory, previous[0], previous[1], random.at(t))
            log_probs, live = reshape(log_probs), is_live(previous, t)
            words = tf.where(live, _draw(log_probs, random.at(t)), END)
            return (words, state), {
                "ids": words,
                "log_prob": tf.where(live, log_prob_of(log_probs, words), 0.0),
            }

        drawn = self._unroll(advance, is_live, memory, count, self.config.steps, training=True)
        return drawn["ids"], tf.reduce_sum(drawn["log_prob"], -1)

    def draft(self, memory: Any) -> tf.Tensor | None:
        """The ids [B, T] of a first caption that `prepare` wrote, if the decoder writes one."""
        return None

    def word_weights(self) -> list[tuple[keras.Variable, int]]:
        """Each weight with an entry for every word, and that axis. A growing vocabulary extends these."""
        return [
            (self.embedding, 0),
            *((weight, -1) for layer in self.output_layers for weight in layer.weights),
        ]

    def optimize_for_inference(self) -> None:
        """Rearranges the weights for faster decoding. The model can then be neither trained nor exported."""
        if self.variable_dtype == "bfloat16":
            for layer in self._flatten_layers():
                if isinstance(layer, Linear):
                    layer.optimize_for_inference()

    # What it is built from.

    def make_output_layer(self) -> WordLogits:
        return WordLogits(self.vocabulary_size, self.config.tie_embeddings, dtype=self.dtype_policy)

    @property
    def output_layers(self) -> list[WordLogits]:
        return [layer for layer in self._flatten_layers() if isinstance(layer, WordLogits)]

    def project_regions(self, features: tf.Tensor, mask: tf.Tensor) -> tf.Tensor:
        """Features [B, R, C] at the model's width, [B, R, D]. Whatever the padding holds is ignored."""
        features = tf.where(mask[..., None], tf.cast(features, tf.float32), 0.0)
        if self.config.normalize:
            mean, variance = tf.nn.moments(features, [-1], keepdims=True)
            features = (features - mean) * tf.math.rsqrt(variance + 1e-6)
        return tf.nn.relu(self.project(features))

    def condition(
        self, features: tf.Tensor, mask: tf.Tensor, random: RandomKey | None = None, style: Any = 0
    ) -> Conditioning:
        """The start of each image's style, which is a number or one for each image, and its names."""
        images, start, names = tf.shape(features)[0], None, None
        if len(self.config.style_names) > 1:
            chosen = tf.one_hot(tf.zeros([images], tf.int32) + style - 1, self.styles.shape[0])
            start = tf.matmul(chosen, self.styles)[:, None]
        if self.copier and (count := self.config.copy_names):
            if self.retriever:
                candidates = self.retriever(features, mask, count)
            else:
                candidates = Candidates.none(images, count, self.channels)
            names = self.copier.prepare(candidates, random)
        return Conditioning(start, names)

    def embed(
        self, words: tf.Tensor, random: RandomKey | None = None, given: Conditioning = Conditioning()
    ) -> tf.Tensor:
        """The embeddings [B, ·, D] of ids [B, ·], after dropout."""
        own = tf.where(words < self.vocabulary_size, words, UNKNOWN) if given.names else words
        rows = recurrence.product(lambda ids, table: tf.gather(table, ids), own, self.embedding)
        if given.start is not None:
            rows += tf.cast(words == END, rows.dtype)[..., None] * given.start
        rows = tf.cast(rows * self._embedding_scale, self.compute_dtype)
        if given.names:
            copied = tf.one_hot(words - self.vocabulary_size, given.names.inputs.shape[1], dtype=rows.dtype)
            rows = tf.where(words[..., None] < self.vocabulary_size, rows, copied @ given.names.inputs)
        return dropout(rows, self.config.dropout, random, "words")

    def next_word(
        self,
        hidden: tf.Tensor,
        random: RandomKey | None = None,
        logits: WordLogits | None = None,
        given: Conditioning = Conditioning(),
        bias: tf.Tensor | None = None,
    ) -> tf.Tensor:
        """log softmax(W h) in float32 [B, ..., V], after dropout. `logits` is another output layer to use.

        The tokens of the names that are `given` follow the vocabulary's, in the one softmax. `bias` is added
        to all the logits.
        """
        hidden = dropout(hidden, self.config.output_dropout, random, "h2" if logits is None else "h3")
        scores = tf.cast((logits or self.logits)(hidden, embedding=lambda: self.embedding), tf.float32)
        if self.copier and given.names:
            scores = tf.concat([scores, self.copier.logits(given.names, hidden)], -1)
        return tf.nn.log_softmax(scores if bias is None else scores + bias)

    # What every decoder gets.

    def prepare_in_style(
        self, features: tf.Tensor, mask: tf.Tensor, style: Any, random: RandomKey | None = None
    ) -> Any:
        """`prepare`, for a style's number, or for one an image [B]."""
        options = {"style": style} if len(self.config.style_names) > 1 else {}
        return self.prepare(features, mask, random, **options)

    def candidates(self, memory: Any) -> Candidates:
        """The names that the tokens past the vocabulary's end stand for, in a model that copies them."""
        return memory.given.names.candidates

    def stepper(self, memory: Any, **options: Any) -> Step:
        """`step` as the searches take it."""
        return lambda words, state: self.step(memory, words, state, **options)[:2]

    def greedy(self, memory: Any) -> tf.Tensor:
        """The likeliest word at each step: ids [B, T], padded with END."""
        state = self.initial_state(memory, 1)
        return sampling.greedy(self.stepper(memory), state, self.config.steps)[:, 0]

    def call(
        self, features: tf.Tensor, mask: tf.Tensor, captions: tf.Tensor, training: bool = False
    ) -> tf.Tensor:
        """The log-probability [B, S] of captions [B, S, T], up to and with their first END."""
        random = (
            RandomKey("call", keras.random.randint((), 0, 2**31 - 1, seed=self._seeds)) if training else None
        )
        mask, captions = tf.cast(mask, tf.bool), tf.cast(captions, tf.int32)
        log_probs = self.teacher_force(self.prepare(features, mask, random), captions, random)["log_prob"]
        return tf.reduce_sum(tf.where(real_words(captions), log_probs, 0.0), -1)

    def get_config(self) -> dict[str, Any]:
        sizes = {"vocabulary_size": self.vocabulary_size, "channels": self.channels}
        keras_config = {"name": self.name, "trainable": self.trainable, "dtype": self.dtype_policy.name}
        return {"config": dataclasses.asdict(self.config), **sizes, **keras_config}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> "Captioner":
        others = {key: value for key, value in config.items() if key != "config"}
        return cls(ModelConfig.from_stored(config["config"]), **others)

    def _unroll(
        self, advance: Any, is_live: Any, memory: Any, captions: int, steps: int, training: bool
    ) -> Details:
        """Loops `advance` from the first word and state, and puts the time axis third."""
        state = self.initial_state(memory, captions, steps)
        start = (tokens.first_words(state), state)
        if training and self._has_fast_loop and start[0].shape.is_fully_defined():
            outputs = recurrence.scan(advance, memory, start, steps, is_live)
        else:
            outputs = loops.scan(advance, memory, start, steps)
        return {name: keras.ops.moveaxis(value, 0, 2) for name, value in outputs.items()}


def _family(name: str) -> type[Captioner]:
    entry = plugins.find("model", name) or MODELS[name]
    if isinstance(entry, type):
        return entry
    return pkgutil.resolve_name(
        f"vrcda_tf.models.{entry if isinstance(entry, str) else 'updown:UpDownCaptioner'}"
    )


def _draw(log_probs: tf.Tensor, random: RandomKey) -> tf.Tensor:
    return recurrence.decide(lambda: sampling.draw(log_probs, random.uniform))
