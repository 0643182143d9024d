"""Variables by name, in NumPy's `.npz` files. These carry checksums, and need no pickle."""

import json
import types
import zipfile
from collections.abc import Mapping
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tfrecords_tools.io import storage
from tfrecords_tools.io.errors import UserError

_NOTE = "note"


class Damaged(UserError):
    """A weights file that does not read back as it was written."""


def named(layer: keras.layers.Layer) -> dict[str, tf.Variable]:
    """A layer's variables under the attributes that lead to them, such as `updown/lstm1/gates/kernel`."""
    found: dict[str, tf.Variable] = {}
    for name, value in vars(layer).items():
        if isinstance(value, keras.layers.Layer):
            found |= {f"{name}/{inner}": variable for inner, variable in named(value).items()}
        elif isinstance(value, keras.Variable):
            found[name] = value.value
    if len(found) != len(layer.weights):
        raise TypeError(f"{type(layer).__name__} must hold each weight and layer in an attribute of its own.")
    return found


def write(path: str, variables: Mapping[str, Any], note: Any = None) -> None:
    """Writes the variables one by one, with a JSON note. The file appears whole or not at all."""
    with storage.writing(path) as file:
        stream: Any = types.SimpleNamespace(
            write=lambda data: file.write(data) or len(data), flush=file.flush
        )
        with zipfile.ZipFile(stream, "w") as archive:  # A GFile cannot seek, so zipfile must not try.
            for name, value in {_NOTE: json.dumps(note), **variables}.items():
                with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                    np.lib.format.write_array(member, np.asarray(value), allow_pickle=False)


def read(path: str) -> tuple[dict[str, np.ndarray], Any]:
    """The arrays and the note."""
    try:
        with tf.io.gfile.GFile(path, "rb") as file, np.lib.npyio.NpzFile(file) as archive:
            if archive.zip and archive.zip.testzip():
                raise ValueError("a checksum does not match")
            arrays = dict(archive)
        return arrays, json.loads(arrays.pop(_NOTE).item())
    except tf.errors.NotFoundError:
        raise UserError(f"{path} does not exist.") from None
    except (zipfile.BadZipFile, ValueError, KeyError, EOFError, RuntimeError, tf.errors.OpError) as error:
        raise Damaged(f"{path} is damaged ({error}).") from None


def assign(variables: Mapping[str, tf.Variable], arrays: Mapping[str, np.ndarray]) -> None:
    for name, variable in variables.items():
        variable.assign(tf.cast(arrays[name], variable.dtype))
