"""The ordered-neurons LSTM of Shen et al. (ICLR 2019)."""

from typing import Any

import keras
import tensorflow as tf

from tfrecords_tools.io.errors import require
from vrcda_tf.layers.linear import Linear
from vrcda_tf.layers.lstm import Details, LSTMCell


def cumax(x: tf.Tensor) -> tf.Tensor:
    """cumsum ∘ softmax: a soft step from 0 up to 1 along the last axis."""
    return tf.cumsum(tf.nn.softmax(x), axis=-1)


@keras.saving.register_keras_serializable("vrcda")
class ONLSTMCell(LSTMCell):
    """F = cumax(W_F [x; h] + b_F);   I = 1 − cumax(W_I [x; h] + b_I);   ω = F ⊙ I

    c = (f ⊙ ω + F − ω) ⊙ c + (i ⊙ ω + I − ω) ⊙ ĉ

    The master gates F and I have one value a level, and a level is `chunk` units. The detail `distance`,
    1 − mean(F), is the syntactic distance of the word that the step reads.
    """

    def __init__(self, units: int, chunk: int = 8, **kwargs: Any) -> None:
        super().__init__(units, **kwargs)
        require(
            chunk > 0 and units % chunk == 0 and units >= 2 * chunk,
            f"ON-LSTM needs two or more whole chunks, and width {units} is not that in chunks of {chunk}. "
            "Change --width or --chunk.",
        )
        self.chunk = chunk
        self.masters = Linear(2 * units // chunk, dtype=self.dtype_policy)

    def build(self, shape: tuple[int, ...]) -> None:
        super().build(shape)
        if not self.masters.built:
            self.masters.build([shape, (self.units,)])

    def cell_gates(
        self, inputs: list[tf.Tensor], f: tf.Tensor, i: tf.Tensor
    ) -> tuple[tf.Tensor, tf.Tensor, Details]:
        forget, write = map(cumax, tf.split(tf.cast(self.masters(inputs), tf.float32), 2, axis=-1))
        master_f, master_i = (
            tf.repeat(tf.cast(x, f.dtype), self.chunk, axis=-1) for x in (forget, 1 - write)
        )
        overlap = master_f * master_i
        return (
            f * overlap + master_f - overlap,
            i * overlap + master_i - overlap,
            {"distance": 1 - tf.reduce_mean(forget, -1)},
        )

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"chunk": self.chunk}
