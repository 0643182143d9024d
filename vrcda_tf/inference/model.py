"""The Python API's model: photos in, captions out, wherever the model runs."""

import itertools
import os
import types
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, overload

from tfrecords_tools.io.errors import UserError, require
from vrcda_tf.inference import inputs
from vrcda_tf.inference.caption import Caption, Ranked
from vrcda_tf.inference.inputs import Photo
from vrcda_tf.inference.servable import (
    DEFAULT,
    DETAILS,
    FEATURES,
    NO_PHOTOS,
    Predict,
    Row,
    Servable,
    predict_isolating_errors,
)

BATCH_SIZE, MAX_BATCH_SIZE = 16, 1024


def require_batch_size(batch_size: int) -> None:
    require(
        1 <= batch_size <= MAX_BATCH_SIZE,
        f"--batch_size must be from 1 to {MAX_BATCH_SIZE:,}, not {batch_size}.",
    )


class Model:
    """What `vrcda_tf.load` returns. A photo is a path, bytes, a binary file, a PIL image or a uint8 array."""

    is_remote = False  # If it is, it may be replaced at any time.
    takes_photos = True  # False for a model that was trained on imported features.
    channels: int | None = None  # The width of a region's features, if it is known.
    n_best = 1  # Captions that `describe` gives for each image.
    # What its captions depend on, besides its weights.
    settings: Mapping[str, Any] = types.MappingProxyType({})

    def __init__(self, predict: Predict, batch_size: int = BATCH_SIZE) -> None:
        require_batch_size(batch_size)
        self._predict, self.batch_size, self._to_bytes = predict, batch_size, inputs.photo_bytes

    @staticmethod
    def of(servable: Servable, batch_size: int = BATCH_SIZE) -> "Model":
        """The model that runs these signatures in this process."""
        model = Model(servable.predict, batch_size)
        model.takes_photos, model.channels = servable.takes_photos, servable.channels
        model.n_best, model.settings = servable.n_best, servable.settings
        if servable.reads_any_photo:
            model._to_bytes = inputs.file_bytes
        return model

    @overload
    def caption(self, photos: Photo) -> str: ...  # type: ignore[overload-overlap]
    @overload
    def caption(self, photos: Iterable[Photo]) -> list[str]: ...
    def caption(self, photos: Any) -> Any:
        """Captions photos.

        Args:
            photos: One photo, or several.

        Returns:
            A caption, or a list of them for several photos.

        Raises:
            UserError: A photo is missing or cannot be read.
        """
        return self._all_or_none(photos, detailed=False)

    @overload
    def describe(self, photos: Photo) -> Caption: ...  # type: ignore[overload-overlap]
    @overload
    def describe(self, photos: Iterable[Photo]) -> list[Caption]: ...
    def describe(self, photos: Any) -> Any:
        """Captions photos, and tells what the model did at each word.

        Args:
            photos: One photo, or several.

        Returns:
            A `Caption` with the n best captions, the draft and the attention, or a list of them.
        """
        return self._all_or_none(photos, detailed=True)

    def stream(self, photos: Iterable[Photo], detailed: bool = False) -> Iterator[str | Caption | UserError]:
        """Captions any number of photos in batches, and goes on past a bad one.

        Args:
            photos: The photos, which are read as they are needed.
            detailed: Whether to yield a `Caption` in place of a string.

        Yields:
            For each photo in turn, its caption or the `UserError` that it caused.
        """
        for photo, outputs in self._photo_outputs(DETAILS if detailed else DEFAULT, photos):
            if isinstance(outputs, UserError):
                yield outputs
            else:
                yield Caption.of(outputs, photo) if detailed else outputs["caption"].decode()

    def ranked(self, photos: Iterable[Photo]) -> Iterator[Ranked | UserError]:
        """As `stream`, but yields each photo's n best captions, each with its log-probability."""
        for _, outputs in self._photo_outputs(DETAILS if self.n_best > 1 else DEFAULT, photos):
            yield outputs if isinstance(outputs, UserError) else Ranked.of(outputs)

    def ranked_features(self, images: Iterable[Any]) -> Iterator[Ranked | UserError]:
        """As `ranked`, for each image's regions [R, C]."""
        signature = DETAILS if self.n_best > 1 and not self.takes_photos else FEATURES
        checked = (inputs.features(features, self.channels) for features in images)
        while batch := list(itertools.islice(checked, self.batch_size)):
            for outputs in predict_isolating_errors(self._predict, signature, inputs.padded(batch)):
                yield outputs if isinstance(outputs, UserError) else Ranked.of(outputs)

    def caption_features(self, features: Any) -> str:
        """The caption of one image's regions [R, C]."""
        return self._predict(FEATURES, [inputs.features(features, self.channels)])[0]["caption"].decode()

    def describe_features(self, features: Any) -> Caption:
        """As `describe`, for one image's regions [R, C] and a model that was trained on imported features."""
        require(not self.takes_photos, "This model's details come from a photo. Call `describe`.")
        return Caption.of(self._predict(DETAILS, [inputs.features(features, self.channels)])[0])

    def _photo_outputs(
        self, signature: str, photos: Iterable[Photo]
    ) -> Iterator[tuple[bytes | None, Row | UserError]]:
        require(self.takes_photos, NO_PHOTOS)
        contents = map(self._read, photos)
        while batch := list(itertools.islice(contents, self.batch_size)):
            good = [photo for photo in batch if isinstance(photo, bytes)]
            answers = iter(predict_isolating_errors(self._predict, signature, good))
            for photo in batch:
                yield (photo, next(answers)) if isinstance(photo, bytes) else (None, photo)

    def _read(self, photo: Photo) -> bytes | UserError:
        try:
            return self._to_bytes(photo)
        except UserError as error:
            return error

    def _all_or_none(self, photos: Any, detailed: bool) -> Any:
        one = inputs.is_one_photo(photos)
        photos = [photos] if one else list(photos)
        results = []
        for index, result in enumerate(self.stream(photos, detailed)):
            if isinstance(result, UserError):
                name = photos[index] if isinstance(photos[index], str | os.PathLike) else f"Photo {index}"
                raise UserError(f"{name}: {result}")
            results.append(result)
        return results[0] if one else results
