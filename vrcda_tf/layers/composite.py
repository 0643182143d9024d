"""The base of the layers that are made of other layers."""

from typing import Any

import keras


class Composite(keras.layers.Layer):
    def build(self, input_shape: Any) -> None:
        """Each inner layer makes its weights at its first call."""

    def prepared(self, memory: Any) -> Any:
        """What `prepare` returned, given either that or its arguments, the pair (values, mask).

        A loop calls `prepare` once. A functional model, which can only call the layer, passes the pair.
        """
        is_pair = len(memory) == 2 and getattr(memory[1], "dtype", None) == "bool"
        return self.prepare(*memory) if is_pair else memory
