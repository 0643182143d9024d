"""Pretrained weights, from Hugging Face."""

import dataclasses
import os
import sys
from collections.abc import Callable
from typing import Any

import huggingface_hub
import numpy as np
import safetensors
import tensorflow as tf

from tfrecords_tools.io.errors import UserError

# Each model is pinned to a commit, so that stored features keep their meaning if its owner uploads another.
REVISIONS = {
    "facebook/detr-resnet-50": "1d5f47bd3bdd2c4bbfa585418ffe6da5028b4c0b",
    "facebook/dinov2-small": "ed25f3a31f01632728cabb09d1542f84ab7b0056",
    "google/siglip-base-patch16-224": "7fd15f0689c79d79e38b1c2e2e2370a7bf2761ed",
    "timm/resnet18.a1_in1k": "491b427b45c94c7fb0e78b5474cc919aff584bbf",
    "timm/resnet50.a1_in1k": "767268603ca0cb0bfe326fa87277f19c419566ef",
}


class DownloadFailed(UserError):
    """The hub could not be reached, or refused a model."""


def fetch(repository: str, name: str = "model.safetensors") -> str:
    """The local path of a model's file. The hub is asked only if its cache lacks the file."""
    revision = REVISIONS[repository]
    cached = huggingface_hub.try_to_load_from_cache(repository, name, revision=revision)
    if isinstance(cached, str):
        return cached
    print(f"Downloading {name} of {repository} from Hugging Face. This happens once.", file=sys.stderr)
    try:
        return huggingface_hub.hf_hub_download(repository, name, revision=revision)
    except Exception as error:  # The hub's client and its HTTP library share no base class.
        cause = str(error).partition("\n")[0]
        raise DownloadFailed(
            f"Could not download {repository} from Hugging Face: {cause}\nCheck the connection, or run "
            f"`hf download {repository} --revision {revision}` on another machine and copy its "
            f"~/.cache/huggingface/hub folder to {huggingface_hub.constants.HF_HUB_CACHE}."
        ) from None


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
    """The arrays of a PyTorch checkpoint under one prefix, and the variables made from any of them."""

    read: Callable[[str], np.ndarray]  # By an array's full name.
    dtype: tf.DType = tf.float32  # Of the matrix products.
    prefix: str = ""
    variables: list[tf.Variable] = dataclasses.field(default_factory=list)

    @classmethod
    def of(cls, repository: str, policy: str = "float32") -> "Weights":
        dtype = tf.bfloat16 if policy == "mixed_bfloat16" else tf.float32
        return cls(safetensors.safe_open(fetch(repository), "numpy").get_tensor, dtype)

    def __truediv__(self, name: str | int) -> "Weights":
        return dataclasses.replace(self, prefix=f"{self.prefix}{name}.")

    def __getitem__(self, name: str) -> np.ndarray:
        return self.read(self.prefix + name)

    def keep(self, array: np.ndarray, dtype: tf.DType = tf.float32) -> tf.Variable:
        """A frozen variable that holds the array."""
        self.variables.append(tf.Variable(np.ascontiguousarray(array, dtype.as_numpy_dtype), trainable=False))
        return self.variables[-1]
