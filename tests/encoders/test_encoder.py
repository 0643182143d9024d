"""Pooling, and users' own Keras models."""

import shutil

import keras
import numpy as np
import pytest
from keras import layers

from tests import photo_set
from tests.encoders import picture
from tests.encoders.exporting import assert_exports
from tfrecords_tools import encoders
from tfrecords_tools.encoders import EncoderSpec
from tfrecords_tools.io.errors import UserError

PIXELS = np.asarray(picture.draw(16), np.float32)
PHOTO = picture.saved(picture.draw(16))


def test_a_grid_is_pooled_as_pytorch_pools_adaptively(tmp_path):
    regions, boxes = encoders.load(EncoderSpec.of(str(photo_set.means(tmp_path)), grid=3))([PHOTO])
    windows = [slice(0, 8), slice(4, 12), slice(8, 16)]
    expected = [PIXELS[rows, columns].mean((0, 1)) for rows in windows for columns in windows]
    np.testing.assert_allclose(regions[0], expected, atol=0.1)
    np.testing.assert_allclose(boxes[0, 1], [1 / 3, 0, 2 / 3, 1 / 3])


def test_a_model_may_return_a_vector_or_regions_or_boxes_too(plug_in):
    np.testing.assert_allclose(plug_in(layers.GlobalMaxPooling2D())([PHOTO])[0], [[PIXELS.max((0, 1))]])
    regions, boxes = plug_in(layers.Reshape((16, 48)))([PHOTO])
    np.testing.assert_allclose(regions[0], PIXELS.reshape(16, 48), atol=0.01)
    assert not boxes.numpy().any()
    both = plug_in(lambda x: {"regions": x[:, 0], "boxes": x[:, :, :4, 0] / 255})
    np.testing.assert_allclose(both([PHOTO])[1][0], PIXELS[:, :4, 0] / 255, atol=1e-5)


def test_a_model_of_any_size_is_shown_224_pixels(plug_in):
    encoder = plug_in(layers.Conv2D(5, 32, 32), shape=(None, None, 3))
    assert (encoder.size, encoder.regions, encoder.channels) == ((224, 224), 49, 5)


def test_an_image_size_is_part_of_the_spec(plug_in, tmp_path):
    plug_in(layers.Conv2D(5, 32, 32), shape=(None, None, 3))
    spec = EncoderSpec.of(tmp_path / "own.keras", image_size=64)
    assert spec != EncoderSpec.of(tmp_path / "own.keras")
    spec.save(str(tmp_path / "run"))
    encoder = encoders.load(EncoderSpec.read(str(tmp_path / "run")))
    assert (encoder.size, encoder.regions) == ((64, 64), 4)
    assert EncoderSpec.of("siglip_base", 7, 224) == EncoderSpec("siglip_base", 7)
    assert EncoderSpec.of("siglip_base", 7, 384) == EncoderSpec.of("siglip_base:384px", 7)
    for size, cause in {100: "multiple of 16", 0: "from 28 to", 16_000: "from 28 to"}.items():
        with pytest.raises(UserError, match=cause):
            EncoderSpec.of("siglip_base", image_size=size)


def test_a_model_is_frozen_and_exports(plug_in, tmp_path):
    stack = keras.Sequential(
        [
            layers.RandomFlip(),
            layers.Normalization(mean=[100, 110, 120], variance=[2500] * 3),
            layers.Conv2D(5, 4, 4),
            layers.BatchNormalization(),
            layers.Dropout(0.5),
        ]
    )
    encoder = plug_in(stack)
    expected = stack(PIXELS[None], training=False).numpy().reshape(1, 16, 5)
    assert_exports(encoder, [PHOTO], expected, tmp_path / "export")


def test_grouped_convolutions_export_without_xla(plug_in, tmp_path):
    inner = keras.Sequential([layers.Conv2D(24, 3, 2, "same", groups=12), layers.Conv2D(8, 2, groups=4)])
    stack = keras.Sequential(
        [
            layers.Rescaling(1 / 255),
            layers.Conv2D(12, 1),
            inner,
            layers.Conv2D(6, 3, dilation_rate=2, groups=2),
        ]
    )
    assert_exports(plug_in(stack), [PHOTO], stack(PIXELS[None]).numpy().reshape(1, 9, 6), tmp_path / "export")


@pytest.mark.parametrize(
    ("function", "options", "cause"),
    [
        (layers.Dense(2), {"shape": (10,)}, "takes photos"),
        (lambda x: [x + 1, x + 2], {}, "An encoder returns a grid"),
        (layers.Lambda(lambda x: x), {}, "no Python lambda"),
        (layers.Flatten(), {"grid": 2}, "not a grid"),
        (layers.Identity(), {"shape": (50, 50, 3)}, "Pool them with --grid"),
    ],
)
def test_a_model_that_is_no_encoder_is_explained(plug_in, function, options, cause):
    with pytest.raises(UserError, match=cause):
        plug_in(function, **options)


def test_a_folder_keeps_its_own_copy_of_the_model(tmp_path):
    spec = EncoderSpec.of(str(photo_set.means(tmp_path)), grid=1)
    spec.save(str(tmp_path / "run"))
    (tmp_path / "means.keras").unlink()
    moved = EncoderSpec.read(shutil.move(str(tmp_path / "run"), str(tmp_path / "moved")))
    assert moved == spec
    np.testing.assert_allclose(encoders.load(moved)([PHOTO])[0][0, 0], PIXELS.mean((0, 1)), atol=0.1)
