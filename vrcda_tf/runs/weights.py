"""Variables by name, in NumPy's `.npz` files. These carry checksums, and need no pickle."""

import json
import zipfile
from collections.abc import Iterator, Mapping
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tfrecords_tools.io import files, storage
from tfrecords_tools.io.errors import UserError

_NOTE = "note"


class Damaged(UserError):
    """A weights file that does not read back as it was written."""


def named(layer: keras.layers.Layer) -> dict[str, tf.Variable]:
    """A layer's variables by their keys in a file, such as `updown/lstm1/gates/kernel`."""
    return {key: weight.value for key, weight in by_key(layer).items()}


def frozen(layer: keras.layers.Layer) -> set[str]:
    """The keys of the weights that training must leave alone."""
    trainable = set(map(id, layer.trainable_weights))
    return {key for key, weight in by_key(layer).items() if id(weight) not in trainable}


def by_key(layer: keras.layers.Layer) -> dict[str, keras.Variable]:
    """A key is the attributes and list places that lead to a weight, each by its stored name.

    Keys are data. A class that renames an attribute keeps its key in `stored_names`.
    """
    wanted, found = set(map(id, layer.weights)), {}
    for path, weight in _walk(layer, ()):
        if id(weight) in wanted:
            wanted.remove(id(weight))
            found["/".join(path)] = weight
    return found


def _walk(value: Any, path: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], keras.Variable]]:
    if isinstance(value, keras.Variable):
        yield path, value
    elif isinstance(value, keras.layers.Layer):
        stored = getattr(value, "stored_names", {})
        inner = {name: x for name, x in vars(value).items() if not name.startswith("_")}
        inner |= {name: x for name, x in vars(value).items() if isinstance(x, keras.Variable)}
        # Keras's own lists come last, for what no attribute holds, as in a `Sequential`.
        inner |= {"_layers": value._layers, "_weights": value.weights}
        for name, x in inner.items():
            yield from _walk(x, (*path, stored.get(name, name.lstrip("_"))))
    elif isinstance(value, list | tuple | dict):
        for place, x in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _walk(x, (*path, str(place)))


def write(path: str, variables: Mapping[str, Any], note: Any = None) -> None:
    """Writes the variables one by one, with a JSON note. The file appears whole or not at all."""
    with storage.writing(path) as file, zipfile.ZipFile(file, "w") as archive:
        for name, value in {_NOTE: json.dumps(note), **variables}.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, np.asarray(value), allow_pickle=False)


def read(path: str) -> tuple[dict[str, np.ndarray], Any]:
    """The arrays and the note."""
    file = files.open_bytes(path)
    try:
        with file, np.lib.npyio.NpzFile(file) as archive:
            if archive.zip and archive.zip.testzip():
                raise ValueError("a checksum does not match")
            arrays = dict(archive)
        return arrays, json.loads(arrays.pop(_NOTE).item())
    except (zipfile.BadZipFile, ValueError, KeyError, EOFError, RuntimeError) as error:
        raise Damaged(f"{path} is damaged ({error}).") from None


def assign(variables: Mapping[str, tf.Variable], arrays: Mapping[str, np.ndarray]) -> None:
    for name, variable in variables.items():
        variable.assign(tf.cast(arrays[name], variable.dtype))
