"""The base of the layers that are made of other layers."""

from typing import Any

import keras


class Composite(keras.layers.Layer):
    def build(self, input_shape: Any) -> None:
        """Each inner layer makes its weights at its first call."""
