"""Stateless randomness: the same key and counter always give the same numbers."""

import zlib
from collections.abc import Iterator

import tensorflow as tf


class Noise:
    """The random numbers of one pass over one batch.

    Each name has its own stream. A name that is used inside the loop gets its numbers for all `steps` from
    one draw, since a generator for each step takes long to compile.
    """

    def __init__(self, key: str, counter: tf.Tensor | int, steps: int = 1) -> None:
        self._key, self._counter, self._steps = key, counter, steps
        self._streams: dict[str, Iterator[tf.Tensor]] = {}

    def over(self, steps: int) -> "Noise":
        """Noise for a loop, in which each name is used once a step."""
        return Noise(self._key, self._counter, steps)

    def uniform(self, name: str, shape: tf.TensorShape) -> tf.Tensor:
        if name not in self._streams:
            seed = tf.stack([zlib.crc32(f"{self._key}/{name}".encode()) >> 1, self._counter])
            self._streams[name] = iter(tf.unstack(tf.random.stateless_uniform([self._steps, *shape], seed)))
        return next(self._streams[name])


def dropout(x: tf.Tensor, rate: float, noise: Noise | None, name: str) -> tf.Tensor:
    """Without noise, that is outside training, it changes nothing."""
    if noise is None or rate == 0:
        return x
    return x * tf.cast(noise.uniform(name, x.shape) >= rate, x.dtype) * (1 / (1 - rate))
