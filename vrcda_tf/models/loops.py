"""The loop over a caption's time steps that suits any cell: TensorFlow takes its gradient."""

from collections.abc import Callable
from typing import Any

import tensorflow as tf


def scan(step: Callable[[Any, Any, tf.Tensor], tuple[Any, Any]], memory: Any, state: Any, steps: int) -> Any:
    """The outputs of `step(memory, state, t)` for each t, stacked along a new first axis."""
    _, like = step(memory, state, tf.constant(0))  # Only its shapes are used.

    def advance(t: tf.Tensor, state: Any, arrays: Any) -> Any:
        state, outputs = step(memory, state, t)
        return t + 1, state, tf.nest.map_structure(lambda array, x: array.write(t, x), arrays, outputs)

    arrays = tf.nest.map_structure(lambda x: tf.TensorArray(x.dtype, steps, element_shape=x.shape), like)
    *_, arrays = tf.while_loop(
        lambda t, *_: t < steps, advance, (0, state, arrays), parallel_iterations=1, maximum_iterations=steps
    )
    return tf.nest.map_structure(lambda array: array.stack(), arrays)
