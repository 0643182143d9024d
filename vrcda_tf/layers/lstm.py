"""The LSTM cell."""

from typing import Any

import keras
import tensorflow as tf

from vrcda_tf.layers.linear import Linear

Details = dict[str, tf.Tensor]  # A step's named intermediates, each [B, S, ...].


@keras.saving.register_keras_serializable("vrcda")
class LSTMCell(keras.layers.Layer):
    """i, f, ĉ, o = σ, σ, tanh, σ of W [x; h] + b;   c = f ⊙ c + i ⊙ ĉ;   h = o ⊙ tanh(c)

    It takes any leading axes, and works inside `keras.layers.RNN`.
    """

    def __init__(self, units: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.units = self.output_size = units
        self.state_size = [units, units]
        self.gates = Linear(4 * units, dtype=self.dtype_policy)

    def build(self, shape: tuple[int, ...]) -> None:
        if not self.gates.built:
            self.gates.build([shape, (self.units,)])

    def call(self, inputs: tf.Tensor, states: list[tf.Tensor]) -> tuple[tf.Tensor, list[tf.Tensor]]:
        h, c, _ = self.step([inputs], *states)
        return h, [h, c]

    def step(
        self, inputs: list[tf.Tensor], h: tf.Tensor, c: tf.Tensor, known: tf.Tensor | None = None
    ) -> tuple[tf.Tensor, tf.Tensor, Details]:
        """The new h and c, and details. `known` is added to the gates: further inputs, already projected."""
        gates = self.gates([*inputs, h])
        i, f, candidate, o = tf.split(gates if known is None else gates + known, 4, axis=-1)
        keep, write, details = self.cell_gates([*inputs, h], tf.sigmoid(f), tf.sigmoid(i))
        c = keep * c + write * tf.tanh(candidate)
        return tf.sigmoid(o) * tf.tanh(c), c, details

    def cell_gates(
        self, inputs: list[tf.Tensor], f: tf.Tensor, i: tf.Tensor
    ) -> tuple[tf.Tensor, tf.Tensor, Details]:
        """The final gates: how much of the old cell is kept, and how much of the candidate is written."""
        return f, i, {}

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"units": self.units}
