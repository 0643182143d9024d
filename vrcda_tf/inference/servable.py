"""A loaded model's signatures, called with plain Python values."""

import dataclasses
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tfrecords_tools.io.errors import UserError
from vrcda_tf.inference.signatures import FEATURES

NO_PHOTOS = (
    "This model was trained on imported features, so it has no encoder and cannot caption a photo. "
    "Give it features from the same extractor, or train on data from `vrcda prepare --images`."
)

Row = dict[str, Any]  # One image's outputs, as NumPy values. Strings are bytes.
Predict = Callable[[str, Sequence[Any]], list[Row]]  # From a signature's name and a batch of inputs.


class Refused(UserError):
    """A model or a server would not take something in a batch."""


@dataclasses.dataclass(frozen=True, eq=False)
class Servable:
    functions: Mapping[str, Any]  # By signature.
    takes_photos: bool
    regions: int
    channels: int
    n_best: int
    owner: Any  # Keeps the variables alive.

    def input_name(self, signature: str) -> str:
        return "image_bytes" if self.takes_photos and signature != FEATURES else "features"

    def predict(self, signature: str, batch: Sequence[Any]) -> list[Row]:
        inputs = tf.constant(batch if isinstance(batch[0], bytes) else np.stack(batch))
        try:
            outputs = self.functions[signature](**{self.input_name(signature): inputs})
        except tf.errors.InvalidArgumentError as error:
            asserted = re.search(r"assertion failed: \[(.*?)\]", error.message)
            raise Refused(asserted[1] if asserted else "TensorFlow cannot decode this input.") from error
        return rows({name: value.numpy() for name, value in outputs.items()})


def rows(columns: Mapping[str, Any]) -> list[Row]:
    return [dict(zip(columns, values, strict=True)) for values in zip(*columns.values(), strict=True)]


def predict_apart(predict: Predict, signature: str, batch: Sequence[Any]) -> Sequence[Row | Refused]:
    """Each input's outputs, or why it was refused. One bad input does not fail its neighbours."""
    try:
        return predict(signature, batch) if batch else []
    except Refused as refusal:
        if len(batch) == 1:
            return [refusal]
    return [predict_apart(predict, signature, [item])[0] for item in batch]
