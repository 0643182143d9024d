"""Matmuls that leave out the rows of captions that have ended, and still have static shapes."""

import functools
from collections.abc import Callable

import tensorflow as tf

_SIZES = 6  # Each is compiled.
SMALLEST_WEIGHT = 2**22  # Below this, gathering the rows costs more than it saves.


class Packing:
    """Puts the `live` rows [N] first, and runs a function on the least of a few sizes that holds them."""

    def __init__(self, live: tf.Tensor) -> None:
        live = tf.reshape(tf.cast(live, tf.int32), [-1])
        self._rows, self._order = live.shape[0], tf.argsort(-live, stable=True)
        self._sizes = sorted({-(-self._rows * k // _SIZES) for k in range(1, _SIZES + 1)})
        self._branch = tf.reduce_sum(tf.cast(tf.reduce_sum(live) > self._sizes, tf.int32))

    def suits(self, rows: tf.Tensor, weight: tf.Tensor) -> bool:
        """Only on a CPU: an accelerator loses more by waiting for the choice of a branch."""
        large = rows.dtype.is_floating and weight.shape.num_elements() >= SMALLEST_WEIGHT
        cpu = all(device.device_type == "CPU" for device in tf.config.list_logical_devices())
        return large and cpu and rows.shape[0] == self._rows

    def map(self, function: Callable[[tf.Tensor], tf.Tensor], rows: tf.Tensor) -> tf.Tensor:
        """`function(rows)` for the live rows. The others hold that, or zeros."""

        def padded(some: tf.Tensor) -> tf.Tensor:
            return tf.pad(function(some), [[0, self._rows - some.shape[0]], [0, 0]])

        return tf.gather(self.reduce(padded, rows), tf.math.invert_permutation(self._order))

    def reduce(self, function: Callable[..., tf.Tensor], *rows: tf.Tensor) -> tf.Tensor:
        """`function(*rows)`, where neither the order of the rows nor those that are not live matter."""

        def first(size: int) -> tf.Tensor:
            return function(*(tf.gather(x, self._order[:size]) for x in rows))

        # Inlined, the switch makes XLA search all that came before it for constants, which takes minutes.
        @tf.function(autograph=False, experimental_attributes={"_noinline": True})
        def switch() -> tf.Tensor:
            return tf.switch_case(self._branch, [functools.partial(first, size) for size in self._sizes])

        return switch()
