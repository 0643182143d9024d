"""The update of the weights.

Under `MirroredStrategy`, Keras's optimizers clip on each replica apart, and cannot skip a compiled step.
"""

from collections.abc import Collection, Mapping

import tensorflow as tf

from vrcda_tf.runs import tuned_encoder
from vrcda_tf.runs.settings import Training

_BETA_2, _EPSILON = 0.999, 1e-8


class Optimizer:
    """Adam or SGD with momentum. Each replica gives `apply` the same gradients, and updates its own copy."""

    def __init__(
        self, weights: Mapping[str, tf.Variable], settings: Training, frozen: Collection[str] = ()
    ) -> None:
        self.weights, self._settings = weights, settings
        self.trainable = {name: weight for name, weight in weights.items() if name not in frozen}
        moments = ("mean", "square") if settings.optimizer == "adam" else ("mean",)
        shapes = {
            f"{moment}/{name}": weight.shape for moment in moments for name, weight in self.trainable.items()
        }
        self.variables = {
            name: tf.Variable(tf.zeros(shape), trainable=False)
            for name, shape in {"updates": (), **shapes}.items()
        }

    def apply(
        self,
        sums: Mapping[str, tf.Tensor],
        captions: tf.Tensor,
        rate: tf.Tensor,
        encoder_rate: tf.Tensor | float = 0.0,
    ) -> tf.Tensor:
        """Takes gradients summed over so many captions. Returns whether they were finite, and so used."""
        settings = self._settings
        gradients = {name: total / tf.maximum(captions, 1) for name, total in sums.items()}
        if settings.l2:
            gradients = {name: g + 2 * settings.l2 * self.weights[name] for name, g in gradients.items()}
        norm = tf.linalg.global_norm(list(gradients.values()))
        finite = tf.math.is_finite(norm)
        scale = settings.clip_norm / tf.maximum(norm, settings.clip_norm) if settings.clip_norm else 1.0

        def put(variable: tf.Variable, value: tf.Tensor) -> tf.Tensor:
            variable.assign(tf.where(finite, value, variable))
            return value

        updates = put(self.variables["updates"], self.variables["updates"] + 1)
        for name, weight in self.trainable.items():
            gradient, mean, beta = scale * gradients[name], self.variables[f"mean/{name}"], settings.momentum
            if settings.optimizer == "sgd":
                direction = put(mean, beta * mean + gradient)
            else:
                square = self.variables[f"square/{name}"]
                first = put(mean, beta * mean + (1 - beta) * gradient) / (1 - beta**updates)
                second = put(square, _BETA_2 * square + (1 - _BETA_2) * gradient**2) / (1 - _BETA_2**updates)
                direction = first / (tf.sqrt(second) + _EPSILON)
            decay = settings.weight_decay if weight.shape.rank > 1 else 0.0
            own_rate = encoder_rate if name.startswith(tuned_encoder.PREFIX) else rate
            put(weight, weight - own_rate * (direction + decay * weight))
        return finite
