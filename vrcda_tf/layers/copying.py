"""Copying a name into a caption, after Neural Baby Talk (Lu et al., 2018).

An image has K candidate names. The 2 K tokens past the vocabulary's end stand for them: each one's singular,
and then its plural.
"""

from typing import Any, NamedTuple

import keras
import tensorflow as tf

from vrcda_tf.layers.attention import NEG_INF
from vrcda_tf.layers.composite import Composite
from vrcda_tf.layers.linear import Linear
from vrcda_tf.layers.randomness import RandomKey, dropout

_VECTOR_DROPOUT = 0.2
_HIDDEN_SHARE = 0.1  # Of the candidates in training, so that the decoder still learns to spell.
_LOGIT_SCALE = 0.2


class Candidates(NamedTuple):
    """What SigLIP finds in B images, the best name first."""

    image: tf.Tensor  # [B, C]: its unit vector for the whole image.
    indices: tf.Tensor  # [B, K]: into the lexicon.
    vectors: tf.Tensor  # [B, K, C]: its unit vector for each name, less the lexicon's mean.
    logits: tf.Tensor  # [B, K], with the bonus.
    bonus: tf.Tensor  # [B, K]
    writable: tf.Tensor  # [B, 2 K]

    @classmethod
    def none(cls, images: tf.Tensor, count: int, channels: int) -> "Candidates":
        zeros, vectors = tf.zeros([images, count]), tf.zeros([images, count, channels])
        writable = tf.zeros([images, 2 * count], tf.bool)
        return cls(vectors[:, 0], tf.cast(zeros, tf.int32), vectors, zeros, zeros, writable)


class Names(NamedTuple):
    """The candidates as a decoder sees them."""

    candidates: Candidates
    embeddings: tf.Tensor  # [B, K, D]
    inputs: tf.Tensor  # [B, 2 K, D]: each token's embedding.
    keys: tf.Tensor  # [B, 2 K, D]
    summary: tf.Tensor  # [B, 1, D]: of the whole image and its names. It is added to v̄.


@keras.saving.register_keras_serializable("vrcda")
class CopyLayer(Composite):
    """e_k = MLP([name's vector; its scores]);      a token's logit is (W_q h_t) · key_k / √D

    No weight belongs to one name, so a new name needs no training.
    """

    def __init__(self, width: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.width = width
        self.read_vector, self.read_scores, self.embed, self.read_image, self.query = (
            Linear(width, dtype=self.dtype_policy) for _ in range(5)
        )
        self.forms = Linear(4 * width, dtype=self.dtype_policy)  # Each number's input and key.

    def prepare(self, candidates: Candidates, random: RandomKey | None = None) -> Names:
        """Embeds the candidates, once for all steps."""
        _, count, channels = candidates.vectors.shape
        writable, logits = tf.reshape(candidates.writable, [-1, count, 2]), candidates.logits
        if random is not None:
            writable &= random.uniform("hidden names", tf.shape(logits))[..., None] >= _HIDDEN_SHARE
        shares = tf.nn.softmax(logits)
        scores = tf.stack([_LOGIT_SCALE * logits, _LOGIT_SCALE * (logits - logits[:, :1]), shares], -1)
        scores = tf.concat([scores, tf.cast(writable, tf.float32)], -1)
        vectors, image = (
            dropout(x * channels**0.5, _VECTOR_DROPOUT, random, name)
            for name, x in {"name vectors": candidates.vectors, "image": candidates.image[:, None]}.items()
        )
        hidden = tf.nn.relu(self.read_vector(vectors) + self.read_scores(scores))
        embeddings = self.embed(hidden)
        inputs, keys = tf.split(tf.reshape(self.forms(hidden), [-1, 2 * count, 2 * self.width]), 2, -1)
        summary = self.read_image(image) + tf.cast(shares[:, None], embeddings.dtype) @ embeddings
        candidates = candidates._replace(writable=tf.reshape(writable, [-1, 2 * count]))
        return Names(candidates, embeddings, inputs, keys, summary)

    def logits(self, names: Names, hidden: tf.Tensor) -> tf.Tensor:
        """The float32 logits [B, ..., 2 K] of the names' tokens, for states [B, ..., D]."""
        queries = tf.reshape(self.query(hidden), [tf.shape(hidden)[0], -1, self.width])
        scores = tf.cast(tf.matmul(queries, names.keys, transpose_b=True), tf.float32) * self.width**-0.5
        scores = tf.where(names.candidates.writable[:, None], scores, NEG_INF)
        return tf.reshape(scores, [*tf.unstack(tf.shape(hidden))[:-1], scores.shape[-1]])

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"width": self.width}
