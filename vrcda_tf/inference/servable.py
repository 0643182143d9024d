"""A loaded model's three signatures, called with plain Python values, whichever runtime runs them."""

import abc
import dataclasses
import io
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from PIL import Image

from tfrecords_tools.io.errors import UserError, require
from tfrecords_tools.io.process import decoding_threads

DEFAULT, FEATURES, DETAILS = "serving_default", "features", "details"
DOUBTFUL = 0.5  # A caption whose confidence is below this is marked.
NO_PHOTOS = (
    "This model was trained on imported features, so it has no encoder and cannot caption a photo. "
    "Give it features from the same extractor, or train on data from `vrcda prepare --images`."
)
NO_FEATURES = "This model's encoder is fine-tuned, so no stored features fit it. Give it photos."

Row = dict[str, Any]  # One image's outputs, as NumPy values. Strings are bytes.
Predict = Callable[[str, Sequence[Any]], list[Row]]  # From a signature's name and a batch of inputs.
TensorType = tuple[str, Sequence[int | None]]  # A dtype such as DT_FLOAT, and a shape.


class InvalidInputError(UserError):
    """A model or a server would not take something in a batch."""


@dataclasses.dataclass(frozen=True, eq=False)
class Servable(abc.ABC):
    """What `loading.load` returns. `graphs` runs one in TensorFlow, and `litert` in LiteRT."""

    functions: Mapping[str, Any]  # By signature.
    takes_photos: bool
    regions: int
    channels: int
    n_best: int
    # What its captions depend on, besides its weights.
    settings: Mapping[str, Any] = dataclasses.field(default_factory=dict, kw_only=True)

    @abc.abstractmethod
    def predict(self, signature: str, batch: Sequence[Any]) -> list[Row]:
        """Runs a signature.

        Args:
            signature: `serving_default`, `features` or `details`.
            batch: The bytes of photos, or float32 features [R, C] of one shape.

        Returns:
            Each image's outputs.

        Raises:
            InvalidInputError: One of the inputs is bad.
        """

    @abc.abstractmethod
    def output_types(self, signature: str) -> dict[str, TensorType]:
        """The dtype and shape of each output, with None for a size that varies."""

    @property
    def reads_any_photo(self) -> bool:
        """Whether `predict` decodes with Pillow. If not, photos need `photos.validate_and_convert`."""
        return False

    def function(self, signature: str) -> Any:
        """A signature's function. A model with a fine-tuned encoder has none for features."""
        require(signature in self.functions, NO_FEATURES)
        return self.functions[signature]

    def input_name(self, signature: str) -> str:
        return "image_bytes" if self.takes_photos and signature != FEATURES else "features"

    def signature_def(self, signature: str) -> dict[str, Any]:
        """A signature as TF Serving's metadata route describes it."""
        types: dict[str, TensorType] = {
            "image_bytes": ("DT_STRING", [None]),
            "features": ("DT_FLOAT", [None, None, self.channels]),
        }
        name = self.input_name(signature)
        return {
            "inputs": {name: _tensor_info(name, *types[name])},
            "outputs": {key: _tensor_info(key, *kind) for key, kind in self.output_types(signature).items()},
            "method_name": "tensorflow/serving/predict",
            "defaults": {},
        }

    def warm_up(self) -> None:
        """Runs each signature once, so that no request waits for tracing or allocation."""
        for signature, example in examples(self.takes_photos, self.regions, self.channels).items():
            if signature in self.functions:
                self.predict(signature, [example])


def examples(takes_photos: bool, regions: int, channels: int) -> dict[str, Any]:
    """One input for each signature."""
    features = np.random.default_rng(0).random([regions, channels], np.float32)
    usual = example_photo() if takes_photos else features
    return {DEFAULT: usual, FEATURES: features, DETAILS: usual}


def example_photo() -> bytes:
    Image.radial_gradient("L").convert("RGB").save(jpeg := io.BytesIO(), "JPEG")
    return jpeg.getvalue()


def decode_photos(decode: Callable[[bytes], np.ndarray], batch: Sequence[bytes]) -> list[np.ndarray]:
    """Each photo's pixels, decoded on several threads. A bad photo raises `InvalidInputError`."""
    try:
        with ThreadPoolExecutor(decoding_threads()) as pool:
            return list(pool.map(decode, batch))
    except UserError as error:
        raise InvalidInputError(str(error)) from error


def rows(columns: Mapping[str, Any]) -> list[Row]:
    """Splits batched outputs into one dictionary for each image."""
    return [dict(zip(columns, values, strict=True)) for values in zip(*columns.values(), strict=True)]


def predict_isolating_errors(
    predict: Predict, signature: str, batch: Sequence[Any]
) -> Sequence[Row | InvalidInputError]:
    """Each input's outputs, or why it was refused. One bad input does not fail its neighbours."""
    try:
        return predict(signature, batch) if batch else []
    except InvalidInputError as refusal:
        if len(batch) == 1:
            return [refusal]
    return [predict_isolating_errors(predict, signature, [item])[0] for item in batch]


def _tensor_info(name: str, dtype: str, shape: Sequence[int | None]) -> dict[str, Any]:
    sizes = [{"size": str(-1 if size is None else size), "name": ""} for size in shape]
    return {"dtype": dtype, "tensor_shape": {"dim": sizes, "unknown_rank": False}, "name": f"{name}:0"}
