"""Pretrained weights, from Hugging Face."""

import dataclasses
import os
import sys
from typing import Any

import huggingface_hub
import numpy as np
import safetensors
import tensorflow as tf

from tfrecords_tools.io.errors import UserError


class DownloadFailed(UserError):
    """The hub could not be reached, or refused a model."""


def fetch(repository: str, name: str = "model.safetensors") -> str:
    """The local path of a model's file. The hub is asked only if its cache lacks the file."""
    cached = huggingface_hub.try_to_load_from_cache(repository, name)
    if isinstance(cached, str):
        return cached
    print(f"Downloading {name} of {repository} from Hugging Face. This happens once.", file=sys.stderr)
    try:
        return huggingface_hub.hf_hub_download(repository, name)
    except Exception as error:  # The hub's client and its HTTP library share no base class.
        cause = str(error).partition("\n")[0]
        raise DownloadFailed(
            f"Could not download {repository} from Hugging Face: {cause}\nCheck the connection, or run "
            f"`hf download {repository}` on another machine and copy its ~/.cache/huggingface here."
        ) from None


def backbone(repository: str, **options: Any) -> Any:
    """A keras-hub backbone. It is read from the hub's cache, so that later runs need no network."""
    import keras_hub

    fetch(repository, "config.json")
    return keras_hub.models.Backbone.from_preset(
        os.path.dirname(fetch(repository)), dtype="float32", **options
    )


@dataclasses.dataclass(frozen=True)
class Weights:
    """The arrays of a PyTorch checkpoint under one prefix, and the variables made from any of them."""

    file: safetensors.safe_open
    prefix: str = ""
    variables: list[tf.Variable] = dataclasses.field(default_factory=list)

    @classmethod
    def of(cls, repository: str) -> "Weights":
        return cls(safetensors.safe_open(fetch(repository), "numpy"))

    def __truediv__(self, name: str | int) -> "Weights":
        return dataclasses.replace(self, prefix=f"{self.prefix}{name}.")

    def __getitem__(self, name: str) -> np.ndarray:
        return self.file.get_tensor(self.prefix + name)

    def keep(self, array: np.ndarray) -> tf.Variable:
        """A frozen variable that holds the array."""
        self.variables.append(tf.Variable(np.ascontiguousarray(array, np.float32), trainable=False))
        return self.variables[-1]
