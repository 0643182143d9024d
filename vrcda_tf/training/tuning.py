"""The encoder inside the training step: pixels in, regions out, and gradients for its last blocks."""

import tensorflow as tf

from tfrecords_tools.encoders import blocks, encoder, views
from tfrecords_tools.io.errors import require
from tfrecords_tools.io.terminal import quantity
from vrcda_tf.runs.run import Run
from vrcda_tf.runs.tuned_encoder import PREFIX


class Tuning:
    """A run's encoder, with its pretrained weights. Make it in the strategy's scope.

    The network always runs as in inference, so batch normalization keeps its statistics and dropout is off.
    It is kept out of XLA, whose gradients of convolutions are several times slower on a CPU.

    Attributes:
        variables: The weights that the run owns, by their keys in its files.
        frozen: The keys of those that it took from --init_from, and does not train.
        augment: What is done to each training photo, if anything.
    """

    def __init__(self, run: Run, policy: str) -> None:
        assert run.encoder
        settings = run.training
        self._encoder = encoder.load(run.encoder, "float32" if policy == "float32" else "bfloat16")
        every = blocks.of(self._encoder.model)
        require(
            run.tuned_blocks <= len(every),
            f"--tune_encoder={run.tuned_blocks} is more than this encoder's {quantity(len(every), 'block')}.",
        )
        owned = every[-run.tuned_blocks :]
        self.variables = {PREFIX + key: weight.value for block in owned for key, weight in block.items()}
        self.frozen = {PREFIX + key for block in owned[: len(owned) - settings.tune_encoder] for key in block}
        self.augment = views.Augmentation(self._encoder.size, settings.mirror) if settings.augment else None

    def regions(self, pixels: tf.Tensor) -> tf.Tensor:
        """The regions [B, R, C] of RGB [B, height, width, 3]."""
        return self._encoder.encode_float(pixels)[0]
