"""Augmented views of a photo, by keras-cv."""

import hashlib

import numpy as np
import tensorflow as tf

from tfrecords_tools import keras_setup
from tfrecords_tools.encoders import pixels

MIN_AREA, MAX_STRETCH, MAX_BRIGHTNESS, MAX_CONTRAST = 0.6, 4 / 3, 0.1, 0.2
DRAWS = 7


class Augmentation:
    """Crops, relights and perhaps mirrors a picture. Hues are left alone, since captions name colours.

    The layers' own generators have state, so they are handed their parameters instead: a view depends on
    its `DRAWS` random numbers alone.
    """

    @keras_setup.channels_last()
    def __init__(self, size: tuple[int, int], mirror: bool) -> None:
        import keras_cv

        self._crop = keras_cv.layers.RandomCropAndResize(
            size, (MIN_AREA, 1.0), (1 / MAX_STRETCH, MAX_STRETCH)
        )
        self._flip = keras_cv.layers.RandomFlip(rate=0.5 if mirror else 0.0)
        self._brightness = keras_cv.layers.RandomBrightness(MAX_BRIGHTNESS, (0, 255))
        self._contrast = keras_cv.layers.RandomContrast((0, 255), MAX_CONTRAST)

    @keras_setup.channels_last()
    def __call__(self, rgb: tf.Tensor, draws: tf.Tensor) -> tf.Tensor:
        """Views [count, height, width, 3] of RGB from 0 to 255, for draws [count, DRAWS] in [0, 1)."""
        area, stretch, top, left, flip, brightness, contrast = tf.split(draws, DRAWS, axis=1)
        area, stretch = MIN_AREA + (1 - MIN_AREA) * area, MAX_STRETCH ** (2 * stretch - 1)
        sides = tf.minimum(tf.sqrt(tf.concat([area / stretch, area * stretch], 1)), 1.0)
        corner = tf.concat([top, left], 1) * (1 - sides)
        boxes = tf.concat([corner, tf.minimum(corner + sides, 1.0)], 1)
        views = tf.stack([self._crop.augment_image(rgb, box[None]) for box in tf.unstack(boxes)])
        views = self._flip.augment_images(views, {"flip_horizontals": flip, "flip_verticals": 0 * flip})
        views = self._contrast.augment_images(views, 1 + MAX_CONTRAST * (2 * contrast[..., None, None] - 1))
        return self._brightness.augment_images(
            views, 255 * MAX_BRIGHTNESS * (2 * brightness[..., None, None] - 1)
        )


class Augmenter:
    """The views that `prepare` stores. Each depends on the photo's name alone, whichever job makes it."""

    def __init__(self, size: tuple[int, int], count: int, mirror: bool) -> None:
        self._count = count
        self._size = (round(size[0] / MIN_AREA**0.5), round(size[1] / MIN_AREA**0.5))  # Keeps crops sharp.
        signature = [tf.TensorSpec([*self._size, 3]), tf.TensorSpec([count, DRAWS])]
        augment = tf.function(Augmentation(size, mirror).__call__, autograph=False)
        self._apply = augment.get_concrete_function(*signature)

    def __call__(self, photo: bytes, name: str) -> tf.Tensor:
        """RGB [count, height, width, 3] from 0 to 255."""
        random = np.random.default_rng(list(hashlib.sha256(name.encode()).digest()))
        return self._apply(
            tf.constant(pixels.decode(photo, self._size)),
            tf.constant(random.random((self._count, DRAWS), np.float32)),
        )
