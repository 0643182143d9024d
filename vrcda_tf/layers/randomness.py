"""Stateless randomness: the same key and counter always give the same numbers."""

import dataclasses
import zlib

import tensorflow as tf


@dataclasses.dataclass(frozen=True)
class Noise:
    """The random numbers of one pass over one batch. Each name has its own, at each step of a loop."""

    key: str
    counter: tf.Tensor | int
    step: tf.Tensor | int = 0

    def at(self, step: tf.Tensor) -> "Noise":
        return dataclasses.replace(self, step=step)

    def uniform(self, name: str, shape: tf.TensorShape) -> tf.Tensor:
        stream = zlib.crc32(f"{self.key}/{name}".encode()) >> 2
        return tf.random.stateless_uniform(shape, tf.stack([stream + self.step, self.counter]))


def dropout(x: tf.Tensor, rate: float, noise: Noise | None, name: str) -> tf.Tensor:
    """Without noise, that is outside training, it changes nothing."""
    if noise is None or rate == 0:
        return x
    return x * tf.cast(noise.uniform(name, x.shape) >= rate, x.dtype) * (1 / (1 - rate))
