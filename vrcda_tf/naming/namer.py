"""Lets a decoder write a name that it has never seen, where SigLIP finds one that its caption lacks.

1. `choose` scores every name against the photo, and takes the best if it clearly beats the caption's nouns.
2. In a second search, `steer` gives that name the probability of the first noun that the decoder would write,
   and then keeps the decoder from adding things that SigLIP does not see. The name is held by its stand-in, a
   noun of the vocabulary, so the decoder goes on from a word that it knows.
3. `spell` puts the name in its stand-in's place, after the right article.
"""

from typing import NamedTuple

import numpy as np
import tensorflow as tf

from tfrecords_tools.encoders import siglip_head
from tfrecords_tools.text.vocabulary import END, Vocabulary
from vrcda_tf.decoding.tokens import NEVER
from vrcda_tf.naming.lexicon import OWN_PRIOR, Lexicon
from vrcda_tf.naming.tables import KINDS, Tables

# In logits, chosen on validation photos.
MARGIN = 6.0  # By which a name must beat the best noun of a caption whose log-probability is USUAL.
USUAL = -6.0
DOUBT = 1.5  # What the margin falls by for each unit that the log-probability is lower.
FLOOR = -8.0  # Below this, a name is not written.
SUPPORT = 20.0  # What a name gains if all other likely names mean the same, so that "tick" beats "itch mite".
NOBODY = -12.0  # If no word for a person scores higher, the photo shows none.
UNSEEN = -11.0  # Beside a name, another noun loses what it scores below this.
ENDING = 3.0  # What the end of the caption gains, once the name is written.

_UNLIKELY = -30.0  # Added to all but a picture's own caption. It is not NEVER, since a rule may force a word.


class Choice(NamedTuple):
    """What `choose` finds for B photos."""

    logits: tf.Tensor  # [B, N]
    name: tf.Tensor  # [B]: the best name's index.
    is_named: tf.Tensor  # [B]: whether it is to be written.
    shows_nobody: tf.Tensor  # [B]


class Namer:
    """A lexicon and SigLIP's pooling head, for the decoder of one vocabulary.

    Args:
        lexicon: The names.
        vocabulary: The decoder's.
        head: What `siglip_head.weights` returns.
        start: How many tokens of each caption are a user's prefix, and stay as they are.
    """

    def __init__(
        self, lexicon: Lexicon, vocabulary: Vocabulary, head: siglip_head.Arrays, start: int = 0
    ) -> None:
        self.lexicon, self.tables, self._start = lexicon, Tables.of(lexicon, vocabulary), start
        arrays = {**head, "vectors": lexicon.vectors}
        self.variables = {key: tf.Variable(array, trainable=False) for key, array in arrays.items()}
        self._tokens = np.arange(len(vocabulary), dtype=np.int32)

    def choose(self, regions: tf.Tensor, mask: tf.Tensor, caption: tf.Tensor, log_prob: tf.Tensor) -> Choice:
        """Finds the name of each photo [B, R, C], given the caption [B, T] that the decoder wrote unaided."""
        logits = siglip_head.logits(self.variables, regions, mask, self.variables["vectors"])
        scores, vectors = self._scores(logits), self.variables["vectors"]
        support = SUPPORT * tf.matmul(tf.nn.softmax(scores / 2) @ vectors, vectors, transpose_b=True)
        name = tf.argmax(scores + support, -1, tf.int32)
        is_there = (tf.gather(logits, name, batch_dims=1) > FLOOR) | self._is_picture(name)
        gap = tf.reduce_max(scores + support, -1) - tf.reduce_max(
            self._of_nouns_in(caption, logits + support), -1
        )
        margin = tf.where(
            tf.gather(self.tables.is_own, name) > 0, OWN_PRIOR, MARGIN + DOUBT * (log_prob - USUAL)
        )
        is_missed = (gap > margin) | self._is_picture(name)
        shows_nobody = (
            tf.reduce_max(tf.where(self.tables.kinds == KINDS.index("person"), logits, NEVER), -1) < NOBODY
        )
        return Choice(logits, name, is_there & is_missed & (name >= self.lexicon.unwritten), shows_nobody)

    def steer(
        self, choice: Choice, log_probs: tf.Tensor, captions: tf.Tensor, position: tf.Tensor
    ) -> tf.Tensor:
        """Changes the log-probabilities [B, S, V] of the token at a position of captions [B, S, T]."""
        places = tf.range(captions.shape[-1])
        is_name = self._is_stand_in(choice, captions) & (places >= self._start)
        is_last = places == position - 1
        is_after_name = tf.reduce_any(is_name & is_last, -1, keepdims=True)
        blocked = self._is_stand_in(choice, self._tokens) | (is_after_name & ~self.tables.may_follow)
        previous = tf.reduce_sum(tf.where(is_last, captions, 0), -1)
        steered = tf.where(
            tf.reduce_any(is_name, -1, keepdims=True),
            tf.where(blocked, NEVER, self._grounded(choice, log_probs, previous)),
            self._moved_to_name(choice, log_probs, previous),
        )
        if not self._start:  # A picture's kind is its whole caption: "a screenshot".
            singular = tf.gather(self.tables.stand_ins[:, 0], choice.name)[:, None, None]
            wanted = tf.where(
                position == 0, self.tables.articles[0][0], tf.where(position == 1, singular, END)
            )
            alone = tf.where(wanted == self._tokens, 0.0, log_probs + _UNLIKELY)
            steered = tf.where(self._is_picture(choice.name)[:, None, None], alone, steered)
        return tf.where(choice.is_named[:, None, None] & (position >= self._start), steered, log_probs)

    def is_written(self, choice: Choice, ids: tf.Tensor) -> tf.Tensor:
        """Whether each caption [B, T] that `steer` led to holds its name. It may have found no place."""
        is_name = self._is_stand_in(choice, ids[:, None]) & (tf.range(ids.shape[-1]) >= self._start)
        return choice.is_named & tf.reduce_any(is_name, [1, 2])

    def word_log_probs(self, choice: Choice, log_probs: tf.Tensor, words: tf.Tensor) -> tf.Tensor:
        """The log-probability of each word [B, ...]. A name has that of the nouns that it replaces."""
        flat = tf.reshape(log_probs, [tf.shape(words)[0], -1, len(self._tokens)])
        ids, is_named = tf.reshape(words, tf.shape(flat)[:2])[..., None], choice.is_named[:, None, None]
        moved = self._moved_to_name(choice, flat, tf.zeros_like(ids[..., 0]))
        flat = tf.where(is_named & self._is_stand_in(choice, ids), moved, flat)
        if not self._start:
            flat = tf.where(is_named & self._is_picture(choice.name)[:, None, None], 0.0, flat)
        return tf.reshape(tf.reduce_sum(tf.where(ids == self._tokens, flat, 0.0), -1), tf.shape(words))

    def spell(self, choice: Choice, ids: tf.Tensor) -> tf.Tensor:
        """Captions [B, S, T] in `tables.vocabulary`, with the name in place of its stand-in."""
        tables = self.tables
        is_free = choice.is_named[:, None, None] & (tf.range(ids.shape[-1]) >= self._start)
        stand_ins, forms = (
            tf.gather(x, choice.name)[:, None, None] for x in (tables.stand_ins, tables.forms)
        )
        is_singular, is_plural = (is_free & (ids == stand_ins[..., number]) for number in (0, 1))
        is_before_name = tf.pad(tf.cast(is_singular[..., 1:], tf.int32), [[0, 0], [0, 0], [0, 1]]) > 0
        for a, an in tables.articles:
            article = tf.gather([a, an], tf.gather(tables.takes_an, choice.name))[:, None, None]
            ids = tf.where(is_before_name & ((ids == a) | (ids == an)), article, ids)
        return tf.where(is_singular, forms[..., 0], tf.where(is_plural, forms[..., 1], ids))

    def evidence(self, choice: Choice, ids: tf.Tensor, log_prob: tf.Tensor) -> tf.Tensor:
        """What speaks for each caption [B, T] that `steer` led to, as five numbers [B, 5].

        They are its best noun's mean likeness to the names that SigLIP finds, that noun's prior, whether it
        is the chosen name, the likeness again if so, and the caption's log-probability.
        """
        scores, vectors = self._scores(choice.logits), self.variables["vectors"]
        held = self._of_nouns_in(ids, scores)
        best = tf.where(
            choice.is_named, choice.name, tf.gather(self.tables.known, tf.argmax(held, -1, tf.int32))
        )
        has_noun = choice.is_named | (tf.reduce_max(held, -1) > NEVER / 2)
        centred = tf.math.l2_normalize(vectors - tf.reduce_mean(vectors, 0), -1)
        likeness = tf.reduce_sum((tf.nn.softmax(scores) @ centred) * tf.gather(centred, best), -1)
        likeness, is_named = tf.where(has_noun, likeness, 0.0), tf.cast(choice.is_named, tf.float32)
        prior = tf.where(has_noun, tf.gather(self.tables.priors, best), 0.0)
        return tf.stack([likeness, prior, is_named, likeness * is_named, log_prob], -1)

    def confidence(self, evidence: tf.Tensor) -> tf.Tensor:
        """The chance [B] that a caption names the thing in its photo, by logistic regression."""
        *weights, bias = self.lexicon.calibration
        return tf.sigmoid(tf.reduce_sum(evidence * weights, -1) + bias)

    def _moved_to_name(self, choice: Choice, log_probs: tf.Tensor, previous: tf.Tensor) -> tf.Tensor:
        """Gives each form of the name the probability [B, S, V] of all nouns of that number."""
        tables = self.tables
        nouns = tf.gather(tables.is_noun.astype(np.int32), tf.gather(tables.kinds, choice.name)) > 0
        is_subject = choice.shows_nobody & (tf.gather(tables.kinds, choice.name) == KINDS.index("thing"))
        nouns |= is_subject[:, None, None] & tables.is_noun[KINDS.index("person")]
        # The name's own words give way to it too, or it would come out as "a red red fox".
        own_words = tf.reduce_any(tf.gather(tables.words, choice.name)[..., None] == tables.word_of, 1)
        for number, gives_way in enumerate([nouns[:, 0] | own_words, nouns[:, 1]]):
            is_stand_in = tf.gather(tables.stand_ins[:, number], choice.name)[:, None, None] == self._tokens
            moved = gives_way[:, None] | is_stand_in
            total = tf.reduce_sum(tf.where(moved, tf.exp(log_probs), 0.0), -1, keepdims=True)
            fits = tf.gather(tables.may_precede[number].astype(np.int32), previous)[..., None] > 0
            log_probs = tf.where(
                is_stand_in & fits, tf.math.log(total + 1e-30), tf.where(moved, NEVER, log_probs)
            )
        return log_probs

    def _grounded(self, choice: Choice, log_probs: tf.Tensor, previous: tf.Tensor) -> tf.Tensor:
        """Makes the end likelier [B, S, V] after a noun, and nouns that SigLIP does not see less likely."""
        tables = self.tables
        ending = np.where(tables.may_end, ENDING * tables.is_noun.any((0, 1)), _UNLIKELY).astype(np.float32)
        gains = tf.where(self._tokens == END, tf.gather(ending, previous)[..., None], 0.0)
        log_probs = tf.nn.log_softmax(tf.where(tables.adds_a_thing, NEVER, log_probs + gains))
        losses = tf.pad(tf.nn.relu(UNSEEN - choice.logits), [[0, 0], [0, 1]])
        return log_probs - tf.gather(losses, tables.name_of, axis=1)[:, None]

    def _scores(self, logits: tf.Tensor) -> tf.Tensor:
        return tf.where(self.tables.kinds == KINDS.index("person"), NEVER, logits + self.tables.priors)

    def _of_nouns_in(self, ids: tf.Tensor, scores: tf.Tensor) -> tf.Tensor:
        """The scores [B, K] of the names that each caption [B, T] holds, and NEVER for the others."""
        tables = self.tables
        words = tf.gather(tables.word_of, ids)[:, None]
        columns = [*tables.words[tables.known].T, tables.known_plurals]
        first, second, last, plural = (tf.reduce_any(words == column[:, None], -1) for column in columns)
        held = (first & second & last) | plural
        return tf.where(held, tf.gather(scores, tables.known, axis=1), NEVER)

    def _is_stand_in(self, choice: Choice, ids: tf.Tensor) -> tf.Tensor:
        """For ids that broadcast to [B, S, ·]."""
        stand_ins = tf.gather(self.tables.stand_ins, choice.name)[:, None, None]
        return (stand_ins[..., 0] == ids) | (stand_ins[..., 1] == ids)

    def _is_picture(self, name: tf.Tensor) -> tf.Tensor:
        return tf.gather(self.tables.kinds, name) == KINDS.index("picture")
