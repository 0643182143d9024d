"""Stateless randomness: the same key always gives the same numbers, which exact resuming depends on."""

import dataclasses
import zlib

import keras
import tensorflow as tf

from tfrecords_tools.devices import has_accelerator


@dataclasses.dataclass(frozen=True)
class RandomKey:
    """The random numbers of one pass over one batch. Each name has its own stream, at each time step."""

    seed: str
    counter: tf.Tensor | int  # Differs between updates, and between replicas.
    time_step: tf.Tensor | int = 0

    def at(self, time_step: tf.Tensor) -> "RandomKey":
        return dataclasses.replace(self, time_step=time_step)

    def within(self, scope: str) -> "RandomKey":
        """A key with streams of its own, for one of several layers that use the same names."""
        return dataclasses.replace(self, seed=f"{self.seed}/{scope}")

    def uniform(self, name: str, shape: tf.Tensor | tf.TensorShape) -> tf.Tensor:
        seed = tf.stack([self._stream(name) + self.time_step, self.counter])
        # Philox is the default on a CPU too. Named, it gives the same numbers, and XLA draws masks faster.
        return tf.random.stateless_uniform(shape, seed, alg="auto_select" if has_accelerator() else "philox")

    def seed_layers(self, model: keras.Model) -> None:
        """Sets the generators of Keras's own random layers, such as `Dropout`, from this key."""
        states = (x for layer in model.layers for x in layer.variables if x.name == "seed_generator_state")
        for number, state in enumerate(states):
            first_draw = tf.cast(self.counter, tf.int64) * 2**16  # Each draw adds 1.
            state.assign(tf.stack([self._stream(f"layer {number}"), first_draw]))

    def _stream(self, name: str) -> int:
        return zlib.crc32(f"{self.seed}/{name}".encode()) >> 2


def dropout(x: tf.Tensor, rate: float, random: RandomKey | None, name: str) -> tf.Tensor:
    """Dropout with the mask that the key gives this name. With no key, as in inference, it returns `x`."""
    if random is None or rate == 0:
        return x
    return x * tf.cast(random.uniform(name, tf.shape(x)) >= rate, x.dtype) * (1 / (1 - rate))
