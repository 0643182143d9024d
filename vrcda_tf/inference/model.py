"""The Python API's model: photos in, captions out, wherever the graph runs."""

import itertools
import os
from collections.abc import Iterable, Iterator
from typing import Any, overload

from tfrecords_tools.io.errors import UserError, require
from vrcda_tf.inference import inputs
from vrcda_tf.inference.caption import Caption
from vrcda_tf.inference.inputs import Photo
from vrcda_tf.inference.servable import NO_PHOTOS, Predict, Row, Servable, predict_apart
from vrcda_tf.inference.signatures import DEFAULT, DETAILS, FEATURES

BATCH_SIZE = 16


class Model:
    """What `vrcda_tf.load` returns. A photo is a path, bytes, a binary file, a PIL image or a uint8 array."""

    def __init__(
        self,
        predict: Predict,
        batch_size: int = BATCH_SIZE,
        takes_photos: bool = True,
        channels: int | None = None,
        n_best: int = 1,
    ) -> None:
        require(1 <= batch_size <= 1024, f"--batch_size must be from 1 to 1,024, not {batch_size}.")
        self._predict, self.batch_size = predict, batch_size
        self.takes_photos, self.channels, self.n_best = takes_photos, channels, n_best

    @staticmethod
    def of(servable: Servable, batch_size: int = BATCH_SIZE) -> "Model":
        return Model(servable.predict, batch_size, servable.takes_photos, servable.channels, servable.n_best)

    @overload
    def caption(self, photos: Photo) -> str: ...  # type: ignore[overload-overlap]
    @overload
    def caption(self, photos: Iterable[Photo]) -> list[str]: ...
    def caption(self, photos: Any) -> Any:
        """A photo's caption, or a list for several photos. A bad photo raises `UserError`."""
        return self._all_or_none(photos, detailed=False)

    @overload
    def describe(self, photos: Photo) -> Caption: ...  # type: ignore[overload-overlap]
    @overload
    def describe(self, photos: Iterable[Photo]) -> list[Caption]: ...
    def describe(self, photos: Any) -> Any:
        """As `caption`, with the n best captions, the draft, and each word's attention and β."""
        return self._all_or_none(photos, detailed=True)

    def stream(self, photos: Iterable[Photo], detailed: bool = False) -> Iterator[str | Caption | UserError]:
        """Each photo's caption in turn, made in batches. A bad photo yields its error; the rest go on."""
        require(self.takes_photos, NO_PHOTOS)
        admitted = map(_admit, photos)
        while batch := list(itertools.islice(admitted, self.batch_size)):
            good = [photo for photo in batch if isinstance(photo, bytes)]
            answers = iter(predict_apart(self._predict, DETAILS if detailed else DEFAULT, good))
            for photo in batch:
                if isinstance(photo, UserError):
                    yield photo
                elif isinstance(answer := next(answers), UserError):
                    yield answer
                else:
                    yield Caption.of(answer, photo) if detailed else answer["caption"].decode()

    def caption_features(self, features: Any) -> str:
        """The caption of one image's regions [R, C]."""
        return self._from_features(FEATURES, features)["caption"].decode()

    def describe_features(self, features: Any) -> Caption:
        """As `describe`, for a model that was trained on imported features."""
        require(not self.takes_photos, "This model's details come from a photo. Call `describe`.")
        return Caption.of(self._from_features(DETAILS, features))

    def _from_features(self, signature: str, features: Any) -> Row:
        return self._predict(signature, [inputs.features(features, self.channels)])[0]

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


def _admit(photo: Photo) -> bytes | UserError:
    try:
        return inputs.photo_bytes(photo)
    except UserError as error:
        return error
