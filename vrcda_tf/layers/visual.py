"""Up-Down's visual attention, and the interface of every visual attention."""

from typing import Any, NamedTuple

import keras
import tensorflow as tf

from vrcda_tf.layers.attention import AdditiveAttention
from vrcda_tf.layers.composite import Composite
from vrcda_tf.layers.lstm import Details


class Query(NamedTuple):
    """All that the attention LSTM knows at a step, each [B, S, D]."""

    word: tf.Tensor  # x_t
    h1: tf.Tensor
    c1: tf.Tensor  # The paper's m_t.
    previous_h1: tf.Tensor
    previous_h2: tf.Tensor
    previous_att1: tf.Tensor


@keras.saving.register_keras_serializable("vrcda")
class VisualAttention(Composite):
    """att1_t = attend(V, h1_t)"""

    def __init__(self, width: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.width = width
        self.attend = AdditiveAttention(width, dtype=self.dtype_policy)

    def prepare(self, regions: tf.Tensor, mask: tf.Tensor, mean: tf.Tensor | None = None) -> Any:
        """Whatever follows from the regions [B, R, D] and their mean [B, 1, D] alone. `call` gets it back."""
        return self.attend.prepare(regions, mask)

    def call(self, memory: Any, query: Query) -> tuple[tf.Tensor, Details]:
        """att1_t [B, S, D], and details that include `attention` [B, S, R]."""
        attended, weights, _ = self.attend(self.prepared(memory), Query(*query).h1)
        return attended, {"attention": weights}

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"width": self.width}
