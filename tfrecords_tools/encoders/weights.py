"""Puts pretrained weights into Keras layers."""

import dataclasses
import os
from collections.abc import Callable
from typing import Any

import numpy as np
import safetensors

from tfrecords_tools.encoders.hub import fetch


def backbone(repository: str, policy: str, **options: Any) -> Any:
    """A keras-hub backbone. It is read from the hub's cache, so that later runs need no network."""
    import keras_hub

    fetch(repository, "config.json")
    return keras_hub.models.Backbone.from_preset(os.path.dirname(fetch(repository)), dtype=policy, **options)


def arrays(repository: str, prefix: str) -> dict[str, np.ndarray]:
    """The arrays of a model whose names begin with a prefix, by the rest of their names."""
    with safetensors.safe_open(fetch(repository), "numpy") as file:
        names = file.keys()
        return {name.removeprefix(prefix): file.get_tensor(name) for name in names if name.startswith(prefix)}


@dataclasses.dataclass(frozen=True)
class Weights:
    """The arrays of a PyTorch checkpoint under one prefix. `weights / "name"` goes one level down."""

    read: Callable[[str], np.ndarray]  # By an array's full name.
    prefix: str = ""

    @classmethod
    def of(cls, repository: str) -> "Weights":
        return cls(safetensors.safe_open(fetch(repository), "numpy").get_tensor)

    def __truediv__(self, name: str | int) -> "Weights":
        return dataclasses.replace(self, prefix=f"{self.prefix}{name}.")

    def __getitem__(self, name: str) -> np.ndarray:
        return self.read(self.prefix + name)

    def into_linear(self, layer: Any) -> None:
        """Fills a `Dense`, an `EinsumDense` or a `Conv2D`."""
        kernel = np.moveaxis(self["weight"], (0, 1), (-1, -2))  # PyTorch's is [outputs, inputs, ...].
        layer.kernel.assign(kernel.reshape(layer.kernel.shape))
        if layer.bias is not None:
            layer.bias.assign(self["bias"].reshape(layer.bias.shape))

    def into_norm(self, layer: Any) -> None:
        """Fills a `LayerNormalization`."""
        layer.set_weights([self["weight"], self["bias"]])

    def into_attention(self, layer: Any) -> None:
        """Fills a `MultiHeadAttention`."""
        (self / "q_proj").into_linear(layer.query_dense)
        (self / "k_proj").into_linear(layer.key_dense)
        (self / "v_proj").into_linear(layer.value_dense)
        (self / "out_proj").into_linear(layer.output_dense)


def resize_positions(table: np.ndarray, side: int) -> np.ndarray:
    """A square grid's position embeddings [cells, D], resized to [side * side, D] as transformers does it."""
    trained = round(len(table) ** 0.5)
    resize, grid = _bicubic(trained, side), table.reshape(trained, trained, -1)
    return np.einsum("yi,xj,ijd->yxd", resize, resize, grid, optimize=True).reshape(side * side, -1)


def _bicubic(inputs: int, outputs: int, a: float = -0.75) -> np.ndarray:
    """The matrix [outputs, inputs] of PyTorch's bicubic resize: Keys's kernel, with the edges repeated."""
    taps = np.arange(-2, inputs + 2)
    d = abs((np.arange(outputs)[:, None] + 0.5) * inputs / outputs - 0.5 - taps)
    kernel = np.select([d < 1, d < 2], [(a + 2) * d**3 - (a + 3) * d**2 + 1, a * (d - 1) * (d - 2) ** 2])
    return kernel @ np.eye(inputs)[taps.clip(0, inputs - 1)]
