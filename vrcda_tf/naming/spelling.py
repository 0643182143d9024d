"""Between a decoder's name tokens and the names themselves, inside the graph.

A table [N, 4] has each name's singular and plural, and then both as they start a caption.
"""

import functools

import numpy as np
import tensorflow as tf

from tfrecords_tools.text.pieces import SPACE
from tfrecords_tools.text.vocabulary import END, UNKNOWN, Vocabulary
from vrcda_tf.layers.copying import Candidates
from vrcda_tf.models.captioner import Captioner
from vrcda_tf.naming.lexicon import Lexicon

_ARTICLES = ("a", "an", "the")
_MAX_TOKENS = 8  # A name that takes more is never a target.


class Spelling:
    """A decoder writes "a" before every name that takes an article, and the name's own is put in afterwards.

    Attributes:
        decoder_vocabulary: The run's vocabulary, and a token for each form of each candidate.
        vocabulary: Those, and a token for each form of each name.
    """

    def __init__(self, lexicon: Lexicon, vocabulary: Vocabulary, count: int) -> None:
        self._own, self._count = vocabulary, count
        placeholders = (as_token(f"<name {n}>", vocabulary) for n in range(2 * count))
        self.decoder_vocabulary = vocabulary.extended(placeholders)
        forms = [(name.text, name.plural or name.text) for name in lexicon.names]
        self._texts = [text for pair in forms for text in (*pair, *map(self._at_start, pair))]
        articles = [*_ARTICLES, *map(self._at_start, _ARTICLES)]
        tokens = [as_token(text, vocabulary) for text in (*articles, *self._texts)]
        self.vocabulary = self.decoder_vocabulary.extended(tokens)
        ids = np.array(self.vocabulary.encode(tokens), np.int32)
        self._articles, self._name_ids = ids[: len(articles)].reshape(2, -1), ids[len(articles) :]
        self._article_of = np.array(
            [_ARTICLES.index(name.article or "a") for name in lexicon.names], np.int32
        )

    @classmethod
    def of(cls, model: Captioner, vocabulary: Vocabulary) -> "Spelling | None":
        """None for a model that copies no names."""
        count = model.config.copy_names
        return cls(model.retriever.lexicon, vocabulary, count) if count else None

    def substitute_names(self, ids: tf.Tensor, candidates: Candidates, start: int = 0) -> tf.Tensor:
        """A decoder's captions [B, S, T] in `vocabulary`. The first `start` tokens stay as they are."""
        names = tf.gather(self._name_ids, self._entries(ids, candidates))
        return tf.where(ids >= len(self._own), names, self._with_articles(ids, candidates, start))

    def candidate_ids(self, candidates: Candidates) -> tf.Tensor:
        """Each candidate's token [B, K] in `vocabulary`."""
        return tf.gather(self._name_ids, 4 * candidates.indices)

    def is_written(self, ids: tf.Tensor, candidates: Candidates) -> tf.Tensor:
        """Whether captions [B, T] hold each candidate [B, K], copied or as one of the vocabulary's words."""
        singular = len(self._own) + 2 * tf.range(self._count) + 0 * candidates.indices
        forms = [
            singular,
            singular + 1,
            *(tf.gather(self._name_ids, 4 * candidates.indices + n) for n in range(4)),
        ]
        return tf.reduce_any(tf.stack(forms, -1)[..., None] == ids[:, None, None], [2, 3])

    def to_targets(
        self, ids: tf.Tensor, mask: tf.Tensor, candidates: Candidates
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """Captions [B, S, T] and their mask, with one token for each run of words that spells a candidate."""
        steps, places = ids.shape[-1], tf.range(ids.shape[-1])
        padded = tf.pad(ids, [[0, 0], [0, 0], [0, _MAX_TOKENS]], constant_values=END)
        windows = tf.stack(
            [padded[..., n : n + steps] for n in range(_MAX_TOKENS + 1)], -1
        )  # [B, S, T, L + 1]
        entries = tf.reshape(4 * candidates.indices[..., None] + [0, 1], [-1, 1, 1, 2 * self._count])
        spelt = tf.gather(self._spelt, entries + tf.where(places == 0, 2, 0)[:, None])  # [B, 1, T, 2 K, L]
        lengths = _count(spelt != END)
        matches = tf.reduce_all((spelt == END) | (spelt == windows[..., None, :-1]), -1) & mask[..., None]
        matches &= tf.reduce_all(spelt != UNKNOWN, -1) & candidates.writable[:, None, None]
        after = tf.reduce_sum(
            tf.one_hot(lengths, _MAX_TOKENS + 1, dtype=tf.int32) * windows[..., None, :], -1
        )
        lengths = tf.where(matches & ~tf.gather(self._continues_word, after), lengths, 0)
        tokens, lengths = len(self._own) + tf.argmax(lengths, -1, tf.int32), tf.reduce_max(lengths, -1)

        def inside(lengths: tf.Tensor) -> tf.Tensor:
            """Whether a name that starts earlier covers each place."""
            offsets = places[:, None] - places
            return tf.reduce_any((offsets > 0) & (offsets < lengths[..., None, :]), -1)

        lengths = tf.where(inside(lengths), 0, lengths)
        ids, kept = tf.where(lengths > 0, tokens, ids), mask & ~inside(lengths)
        for a, an, _ in self._articles:
            ids = tf.where((ids == an) & (_next(lengths) > 0) & (a < len(self._own)), a, ids)
        moved = kept[..., None, :] & (
            tf.cumsum(tf.cast(kept, tf.int32), -1)[..., None, :] == places[:, None] + 1
        )
        return tf.reduce_sum(tf.where(moved, ids[..., None, :], 0), -1), places < _count(kept)[..., None]

    def from_targets(
        self, ids: tf.Tensor, mask: tf.Tensor, candidates: Candidates
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """The reverse of `to_targets`, for a reward: captions [B, S, T + L] in the run's vocabulary."""
        is_name, words = ids >= len(self._own), self._with_articles(ids, candidates)
        alone = tf.pad(
            tf.where(words < len(self._own), words, UNKNOWN)[..., None], [[0, 0]] * 3 + [[0, _MAX_TOKENS - 1]]
        )
        spelt = tf.where(is_name[..., None], tf.gather(self._spelt, self._entries(ids, candidates)), alone)
        lengths = tf.where(mask, tf.maximum(_count(spelt != END), 1), 0)
        ends, places = tf.cumsum(lengths, -1), tf.range(ids.shape[-1] + _MAX_TOKENS)
        source = tf.minimum(_count(ends[..., None, :] <= places[:, None]), ids.shape[-1] - 1)
        offset = tf.minimum(places - tf.gather(ends - lengths, source, batch_dims=2), _MAX_TOKENS - 1)
        flat = tf.reshape(spelt, [*tf.unstack(tf.shape(ids)[:2]), ids.shape[-1] * _MAX_TOKENS])
        real = places < ends[..., -1:]
        return tf.where(real, tf.gather(flat, source * _MAX_TOKENS + offset, batch_dims=2), END), real

    def _entries(self, ids: tf.Tensor, candidates: Candidates) -> tf.Tensor:
        """Where each name token of captions [B, S, T] is in a flattened table."""
        tokens = tf.maximum(ids - len(self._own), 0)
        names = tf.gather(candidates.indices, tokens // 2, batch_dims=1)
        return 4 * names + tokens % 2 + tf.where(tf.range(ids.shape[-1]) == 0, 2, 0)

    def _with_articles(self, ids: tf.Tensor, candidates: Candidates, start: int = 0) -> tf.Tensor:
        wanted = _next(tf.gather(self._article_of, self._entries(ids, candidates) // 4))
        is_free = (_next(ids) >= len(self._own)) & (tf.range(ids.shape[-1]) >= start)
        for row in self._articles:
            ids = tf.where(is_free & ((ids == row[0]) | (ids == row[1])), tf.gather(row, wanted), ids)
        return ids

    def _at_start(self, text: str) -> str:
        """A model that writes captions as typed starts with a capital, unless the name has its own case."""
        return text[0].upper() + text[1:] if self._own.has_pieces and text.split()[0].islower() else text

    @functools.cached_property
    def _spelt(self) -> np.ndarray:
        """The table in the run's own tokens, [4 N, L], padded with END."""
        table = np.full((len(self._texts), _MAX_TOKENS), END, np.int32)
        for row, tokens in zip(table, self._own.tokenize(self._texts), strict=True):
            ids = self._own.encode(tokens) if 0 < len(tokens) <= _MAX_TOKENS else [UNKNOWN]
            row[: len(ids)] = ids
        return table

    @functools.cached_property
    def _continues_word(self) -> np.ndarray:
        return ~np.array(self._own.starts_word) & [word[0].isalnum() for word in self._own.words]


def as_token(text: str, vocabulary: Vocabulary) -> str:
    """Some words as one token of a vocabulary of that kind."""
    return SPACE + text.replace(" ", SPACE) if vocabulary.has_pieces else text


def _count(mask: tf.Tensor) -> tf.Tensor:
    return tf.reduce_sum(tf.cast(mask, tf.int32), -1)


def _next(x: tf.Tensor) -> tf.Tensor:
    """Each place's successor in [B, S, T], and 0 for the last."""
    return tf.pad(x[..., 1:], [[0, 0], [0, 0], [0, 1]])
