"""The dense layer that every cell is made of."""

from typing import Any

import keras
import tensorflow as tf

from vrcda_tf.layers import recurrence


@keras.saving.register_keras_serializable("vrcda")
class Linear(keras.layers.Layer):
    """`x W + b` over the last axis. A list of inputs stands for their concatenation."""

    def __init__(self, units: int, use_bias: bool = True, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.units, self.use_bias = units, use_bias
        self._inference_kernel: tf.Variable | None = None

    def build(self, shape: Any) -> None:
        inputs = sum(part[-1] for part in shape) if isinstance(shape[0], list | tuple) else shape[-1]
        self.kernel = self.add_weight((inputs, self.units), "glorot_uniform", name="kernel")
        if self.use_bias:
            self.bias = self.add_weight((self.units,), "zeros", name="bias")

    @property
    def _transposed(self) -> bool:
        """On a CPU, that is up to twice as fast in bfloat16, and up to ten times slower in float32."""
        return self.variable_dtype == "bfloat16"

    def optimize_for_inference(self, first_row: int = 0) -> None:
        """Switches to an untrainable copy of the kernel's rows from `first_row` on, in the faster layout."""
        kernel = self.kernel[first_row:]
        self._inference_kernel = tf.Variable(
            tf.transpose(kernel) if self._transposed else kernel, trainable=False
        )

    def call(self, x: tf.Tensor | list[tf.Tensor]) -> tf.Tensor:
        inputs = tf.concat(x, -1) if isinstance(x, list) else x
        rows = tf.reshape(inputs, [-1, inputs.shape[-1]])
        if self._inference_kernel is None:
            outputs = recurrence.product(tf.matmul, rows, self.kernel)
        else:
            outputs = tf.matmul(rows, self._inference_kernel, transpose_b=self._transposed)
        outputs = tf.reshape(outputs, [*tf.unstack(tf.shape(inputs))[:-1], self.units])
        # After the reshape: on a CPU, XLA is slow to take a softmax of a sum that is then reshaped.
        return tf.nn.bias_add(outputs, self.bias) if self.use_bias else outputs

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"units": self.units, "use_bias": self.use_bias}
