"""The base of the layers that are made of other layers."""

from typing import Any

import keras
import tensorflow as tf


class Composite(keras.layers.Layer):
    def build(self, input_shape: Any) -> None:
        """Each inner layer makes its weights at its first call."""

    def prepared(self, memory: Any) -> Any:
        """What `prepare` returned, given either that or its arguments, the pair (values, mask).

        A loop calls `prepare` once. A functional model, which can only call the layer, passes the pair.
        """
        is_pair = len(memory) == 2 and tf.is_tensor(memory[1]) and memory[1].shape.rank == 2
        # To load a subclassed model, Keras calls it on float inputs, so a mask may come as one.
        return self.prepare(memory[0], tf.cast(memory[1], tf.bool)) if is_pair else memory
