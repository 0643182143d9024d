"""The Up-Down family: the decoder of Anderson et al. (2018), VRCDA and the ON-LSTM captioner."""

import math
import pkgutil
from typing import Any, ClassVar, NamedTuple

import keras
import tensorflow as tf

from tfrecords_tools.text.vocabulary import UNKNOWN
from vrcda_tf.decoding.tokens import real_words
from vrcda_tf.layers import ContextCell, LSTMCell, ONLSTMCell, RelevanceAttention, UpDownCell, VisualAttention
from vrcda_tf.layers.attention import Items
from vrcda_tf.layers.context import ContextState
from vrcda_tf.layers.lstm import Details
from vrcda_tf.layers.randomness import RandomKey, dropout
from vrcda_tf.layers.repetition import RepeatGate, mark_written
from vrcda_tf.layers.updown import UpDownState
from vrcda_tf.models import plugins
from vrcda_tf.models.captioner import Captioner, Conditioning
from vrcda_tf.models.config import ATTENTIONS, LANGUAGE_CELLS, MODELS

# The first pass's state, the context pass's, and for the repeat gate a mask [B, S, V] of the written tokens.
State = tuple[UpDownState | ContextState | tf.Tensor, ...]


class Memory(NamedTuple):
    image: Any
    given: Conditioning = Conditioning()
    draft: tf.Tensor | None = None  # Ids [B, T].
    context: Items | None = None  # Without it, a step is the first pass alone.


@keras.saving.register_keras_serializable("vrcda")
class UpDownCaptioner(Captioner):
    """Two LSTMs with a visual attention between them, and perhaps a context pass that reads a draft."""

    stored_names: ClassVar = Captioner.stored_names | {"context_logits": "logits2"}

    def create_layers(self) -> None:
        config, dtype = self.config, self.dtype_policy
        entry: Any = MODELS.get(config.model, MODELS["updown"])  # A plugin's subclass starts as updown.
        attention, language, has_context = entry
        attention = _cell_class("attention", config.attention, ATTENTIONS, attention)
        language = _cell_class("language_cell", config.language_cell, LANGUAGE_CELLS, language)
        gate = {config.beta: True} if attention is RelevanceAttention and config.beta != "softmax" else {}
        levels = {"chunk": config.chunk} if issubclass(language, ONLSTMCell) else {}
        self.updown = UpDownCell(
            attention(config.width, **gate, dtype=dtype),
            language(config.width, **levels, dtype=dtype),
            dtype=dtype,
        )
        self.context: Any = ContextCell(config.width, dtype=dtype) if has_context else None
        self.context_logits = self.make_output_layer() if has_context else None
        self.repeat_gate: Any = RepeatGate(dtype=dtype) if config.repeat_gate else None
        self.step_options = ("mu",) if has_context else ()
        built_in = {UpDownCaptioner, VisualAttention, RelevanceAttention, LSTMCell, ONLSTMCell}
        self._has_fast_loop = {type(self), attention, language} <= built_in

    def prepare(
        self,
        features: tf.Tensor,
        mask: tf.Tensor,
        random: RandomKey | None = None,
        draft: tf.Tensor | None = None,
        style: Any = 0,
    ) -> Memory:
        """With a context pass, the first pass writes the draft, with no dropout, unless one is given."""
        regions = self.project_regions(features, mask)

        def first_pass(random: RandomKey | None) -> Memory:
            given = self.condition(features, mask, random, style)
            shown = dropout(regions, self.config.dropout, random, "regions")
            return Memory(self.updown.prepare(shown, mask, given.summary), given)

        memory = first_pass(random)
        if self.context is None:
            return memory
        if draft is None and not self.built:
            draft = tf.zeros([1, 1], tf.int32)  # Any draft creates the weights.
        elif draft is None:
            draft = self.greedy(memory if random is None else first_pass(None))
        shown = draft
        if random is not None:
            shown = tf.where(
                random.uniform("draft", tf.shape(draft)) < self.config.draft_dropout, UNKNOWN, draft
            )
        context, real = self.embed(shown, given=memory.given), real_words(draft)
        if names := memory.given.names:  # The context pass reads them beside the draft.
            context = tf.concat([context, names.embeddings], 1)
            real = tf.concat([real, names.candidates.indices >= 0], 1)
        return memory._replace(draft=draft, context=self.context.prepare(context, real))

    def initial_state(self, memory: Memory, captions: int, steps: int | None = None) -> State:
        images = tf.shape(memory.image[0])[0]
        zeros = tf.zeros([images, captions, self.config.width], self.compute_dtype)
        second = [] if memory.context is None else [ContextState(*[zeros] * 3)]
        tokens = self.vocabulary_size + 2 * (self.config.copy_names or 0)
        written = [tf.zeros([images, captions, tokens], tf.bool)] if self.repeat_gate else []
        return (UpDownState(*[zeros] * 5), *second, *written)

    def step(
        self,
        memory: Memory,
        words: tf.Tensor,
        state: Any,
        random: RandomKey | None = None,
        mu: float | None = None,
    ) -> tuple[tf.Tensor, State, Details]:
        """p1 = softmax(W_1 h2)  (6);    p2 = softmax(W_2 h3)  (7);    p = (p1 + μ p2) / (1 + μ)   (8)"""
        x = self.embed(words, random, memory.given)
        h2, first, details = self.updown(memory.image, words, x, state[0], training=random is not None)
        written = [mark_written(state[-1], words, self.vocabulary_size)] if self.repeat_gate else []
        bias = self.repeat_gate(h2, *written) if written else None
        log_p1 = self.next_word(h2, random, given=memory.given, bias=bias)
        if memory.context is None:
            return log_p1, (first, *written), details
        h3, second, context_details = self.context(memory.context, h2, state[1])
        if names := memory.given.names:
            context_details = {
                name: x[..., : -names.embeddings.shape[1]] for name, x in context_details.items()
            }
        log_p2 = self.next_word(h3, random, self.context_logits, memory.given, bias)
        mu = self.config.mu if mu is None else mu
        log_p = log_p1 + tf.nn.softplus(log_p2 + math.log(mu) - log_p1) - math.log1p(mu) if mu else log_p1
        return log_p, (first, second, *written), details | context_details | {"first_pass_log_probs": log_p1}

    def draft(self, memory: Memory) -> tf.Tensor | None:
        return memory.draft

    def optimize_for_inference(self) -> None:
        super().optimize_for_inference()
        if not (self.copier or self.config.styles):  # Then a token has one embedding for all images.
            self.updown.tabulate(self.embed(tf.range(self.vocabulary_size)))


def _cell_class(kind: plugins.Kind, name: str | None, built_in: dict[str, str], default: str) -> Any:
    """The class that a setting names, or the model's own if it names none."""
    registered = plugins.find(kind, name) if name else None
    return registered or pkgutil.resolve_name(f"vrcda_tf.layers.{built_in[name] if name else default}")
