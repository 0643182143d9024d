"""Finds the blocks of a Keras model, which are what fine-tuning counts from the end.

A block is the shortest stretch of the network that no skip connection enters or leaves, such as a residual
block or a transformer layer. In a plain chain, that is one convolution or dense layer.
"""

import collections
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import keras
import numpy as np

from tfrecords_tools.io.errors import require

Block = dict[str, keras.Variable]  # By the keys under which a run stores them.


def of(model: keras.Model) -> list[Block]:
    """The weights that each block can learn, from the input to the output.

    Batch normalization has none here, since it stays frozen. A stretch without a matrix or a kernel, such as
    a final layer normalization, joins the block before it.
    """
    model.trainable = True  # A model that is meant as an encoder is often saved frozen.
    norms = (layer for layer in model._flatten_layers() if isinstance(layer, keras.layers.BatchNormalization))
    taken = {id(weight) for layer in norms for weight in layer.weights}
    groups: list[list[keras.Variable]] = []
    for layers in _stretches(model):
        own = {id(w): w for layer in layers for w in layer.trainable_weights if id(w) not in taken}
        taken |= own.keys()
        if any(len(weight.shape) > 1 for weight in own.values()):
            groups.append([])
        if groups:
            groups[-1] += own.values()
    return [
        {f"block{number}/{place}/{_short_name(weight)}": weight for place, weight in enumerate(group)}
        for number, group in enumerate(groups)
    ]


def assign(model: keras.Model, arrays: Mapping[str, np.ndarray]) -> None:
    """Puts fine-tuned arrays, by their keys in `of`, in place of the pretrained weights."""
    weights = {key: weight for block in of(model) for key, weight in block.items()}
    require(
        all(key in weights and array.shape == tuple(weights[key].shape) for key, array in arrays.items()),
        "The fine-tuned weights do not fit the encoder that the run names. Restore the run's own files.",
    )
    for key, array in arrays.items():
        weights[key].assign(array)


def _stretches(layer: Any) -> Iterator[Sequence[Any]]:
    """The layers of each stretch. A layer that wraps a whole stack of blocks is opened."""
    graph = layer._functional if isinstance(layer, keras.Sequential) else layer
    if isinstance(graph, keras.Function):
        parts = list(_between_cuts(graph))
    elif isinstance(layer, keras.Model) or _is_stack(layer):
        parts = [[inner] for inner in _inner(layer)]
    else:
        yield [layer]
        return
    for part in parts:
        yield from _stretches(part[0]) if len(part) == 1 else [part]


def _between_cuts(graph: keras.Function) -> Iterator[list[keras.Layer]]:
    """Cuts a functional model after each operation whose output is all that later operations need."""
    by_depth = graph._nodes_by_depth  # Nothing public tells this model's calls of a layer from another's.
    nodes = [node for depth in sorted(by_depth, reverse=True) for node in by_depth[depth]]
    last_use = {id(tensor): place for place, node in enumerate(nodes) for tensor in node.input_tensors}
    last_use |= {id(tensor): len(nodes) - 1 for tensor in graph.outputs}
    layers, needed_until = [], 0
    for place, node in enumerate(nodes):
        if isinstance(node.operation, keras.Layer) and node.operation.weights:
            layers.append(node.operation)
        if needed_until <= place:
            yield layers
            layers = []
        needed_until = max(needed_until, *(last_use.get(id(tensor), 0) for tensor in node.outputs))


def _is_stack(layer: keras.Layer) -> bool:
    """Whether a layer holds several composite layers of one class, as a transformer's encoder does."""
    kinds = collections.Counter(type(inner) for inner in _inner(layer) if _inner(inner))
    return max(kinds.values(), default=0) > 1


def _inner(layer: keras.Layer) -> list[keras.Layer]:
    return [inner for inner in layer._flatten_layers(include_self=False, recursive=False) if inner.weights]


def _short_name(weight: keras.Variable) -> str:
    """Such as "query/kernel", without the counter by which Keras tells unnamed layers apart in a process."""
    return "/".join(re.sub(r"_\d+$", "", part) for part in weight.path.split("/")[-2:])
