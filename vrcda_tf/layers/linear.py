"""The dense layer that every cell is made of, with a cheaper gradient for unrolled loops."""

import contextlib
import contextvars
from collections.abc import Callable, Iterator
from typing import Any

import keras
import tensorflow as tf

_loop: contextvars.ContextVar[tuple[int, dict[int, "_Unrolled"]] | None] = contextvars.ContextVar(
    "loop", default=None
)


@keras.saving.register_keras_serializable("vrcda")
class Linear(keras.layers.Layer):
    """`x W + b` over the last axis. A list of inputs stands for their concatenation."""

    def __init__(self, units: int, use_bias: bool = True, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.units, self.use_bias = units, use_bias

    def build(self, shape: Any) -> None:
        inputs = sum(part[-1] for part in shape) if isinstance(shape, list) else shape[-1]
        self.kernel = self.add_weight((inputs, self.units), "glorot_uniform", name="kernel")
        if self.use_bias:
            self.bias = self.add_weight((self.units,), "zeros", name="bias")

    def call(self, x: tf.Tensor | list[tf.Tensor]) -> tf.Tensor:
        inputs = tf.concat(x, -1) if isinstance(x, list) else x
        rows = tf.reshape(inputs, [-1, inputs.shape[-1]])
        if loop := _loop.get():
            steps, layers = loop
            if id(self) not in layers:
                layers[id(self)] = _Unrolled(tf.convert_to_tensor(self.kernel), rows.shape[0], steps)
            outputs = layers[id(self)].multiply(rows)
        else:
            outputs = tf.matmul(rows, self.kernel)
        if self.use_bias:
            outputs = tf.nn.bias_add(outputs, self.bias)
        return tf.reshape(outputs, [*tf.unstack(tf.shape(inputs))[:-1], self.units])


@contextlib.contextmanager
def unrolled(steps: int) -> Iterator[None]:
    """Wraps a Python loop that calls each `Linear` once a step, on static shapes.

    The results and gradients are the same as without it. But a kernel's gradient, Σ_t x_tᵀ dy_t, becomes one
    matmul over all steps, in place of T thin ones that each write and add a whole kernel.
    """
    token = _loop.set((steps, {}))
    try:
        yield
    finally:
        _loop.reset(token)


class _Unrolled:
    """One kernel in one loop. A zero is added to each step's product, and the zeros collect the dy_t."""

    def __init__(self, kernel: tf.Tensor, rows: int, steps: int) -> None:
        self._kernel = tf.stop_gradient(kernel)
        self._inputs: list[tf.Tensor] = []

        def gradient(*dys: tf.Tensor) -> tf.Tensor:
            return tf.matmul(tf.concat(self._inputs, 0), tf.concat(dys, 0), transpose_a=True)

        @tf.custom_gradient
        def zeros(kernel: tf.Tensor) -> tuple[list[tf.Tensor], Callable[..., tf.Tensor]]:
            return [tf.zeros([rows, kernel.shape[1]], kernel.dtype) for _ in range(steps)], gradient

        self._zeros = zeros(kernel)

    def multiply(self, rows: tf.Tensor) -> tf.Tensor:
        self._inputs.append(rows)
        return tf.matmul(rows, self._kernel) + self._zeros[len(self._inputs) - 1]
