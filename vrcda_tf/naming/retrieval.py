"""Finds the names of a lexicon that match an image best, with SigLIP's pooling head."""

import numpy as np
import tensorflow as tf

from tfrecords_tools.encoders import siglip_head
from vrcda_tf.layers.copying import Candidates
from vrcda_tf.naming.lexicon import Lexicon

OWN_NAME_BONUS = 3.0  # In logits. A user's own name wins over a general one that is about as likely.


class Retriever:
    """SigLIP's pooling `head` is downloaded unless it is given. No checkpoint holds these `variables`."""

    def __init__(self, lexicon: Lexicon, head: siglip_head.Arrays | None = None) -> None:
        self.lexicon = lexicon
        arrays = {**(head or siglip_head.weights()), "vectors": lexicon.vectors}
        self.variables = {key: tf.Variable(array, trainable=False) for key, array in arrays.items()}
        roles = np.array([name.role for name in lexicon.names])
        has_form = np.array([[bool(name.singular), bool(name.plural)] for name in lexicon.names])
        self._writable = (has_form & (roles != "distractor")[:, None]).astype(np.int32)
        self._bonus = np.where(roles == "own", OWN_NAME_BONUS, 0).astype(np.float32)
        self._center = lexicon.vectors[roles != "own"].mean(0)

    def __call__(self, features: tf.Tensor, mask: tf.Tensor, count: int) -> Candidates:
        """The `count` best names of each image, from its regions [B, R, C]."""
        head, vectors = self.variables, self.variables["vectors"]
        image = siglip_head.pool(head, tf.stop_gradient(features), mask)
        logits, indices = tf.math.top_k(siglip_head.logits(head, image, vectors) + self._bonus, count)
        texts = tf.math.l2_normalize(tf.gather(vectors, indices) - self._center, -1)
        writable = tf.reshape(tf.gather(self._writable, indices), [-1, 2 * count]) > 0
        return Candidates(image, indices, texts, logits, tf.gather(self._bonus, indices), writable)
