"""Which words may come next. A rule forbids words, and leaves the others' log-probabilities as they are."""

import tensorflow as tf

from tfrecords_tools.io.errors import require
from tfrecords_tools.text.vocabulary import END, Vocabulary
from tfrecords_tools.text.word_lists import BAD_ENDINGS
from vrcda_tf.decoding.options import Decoding
from vrcda_tf.decoding.tokens import NEVER, Rule, never_unknown


def make_rule(options: Decoding, vocabulary: Vocabulary, steps: int) -> Rule:
    """The rule that the options ask for, for captions of up to `steps` words."""
    words = vocabulary.tokenize([options.prefix])[0] if options.prefix else []
    strange = [word for word in words if word not in vocabulary.ids]
    require(
        not strange, f"The model does not know {', '.join(map(repr, strange))}. Give --prefix other words."
    )
    require(len(words) <= steps, f"--prefix has more than {steps} words. Raise --max_words.")
    require(options.min_words <= steps, f"--min_words is above the {steps} words allowed. Raise --max_words.")
    prefix = vocabulary.encode(words) + [-1] * (steps - len(words))
    ends_badly = [word in BAD_ENDINGS for word in vocabulary.words]

    def rule(log_probs: tf.Tensor, captions: tf.Tensor, position: tf.Tensor) -> tf.Tensor:
        ids = tf.range(len(vocabulary))
        padded = tf.pad(captions, [[0, 0], [0, 0], [2, 0]], constant_values=-1)
        before_last, last = padded[:, :, position, None], padded[:, :, position + 1, None]  # [B, S, 1]
        blocked = (ids == END) & (position < options.min_words)
        if options.block_repeats:
            blocked |= ids == last
        if options.block_trigrams:
            earlier = (padded[..., :-2] == before_last) & (padded[..., 1:-1] == last)
            completions = tf.where(earlier & (tf.range(steps) < position), captions, -1)  # [B, S, T]
            blocked |= tf.reduce_any(completions[..., None] == ids, 2)
        if options.block_bad_endings:
            blocked |= (ids == END) & tf.gather(ends_badly, tf.maximum(last, END))
            blocked |= tf.constant(ends_badly) & (position == steps - 1)
        if words:
            given = tf.gather(prefix, position)
            blocked = tf.where(given >= 0, ids != given, blocked)
        return never_unknown(tf.where(blocked, NEVER, log_probs))

    return rule
