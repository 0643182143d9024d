import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import ExifTags, Image

from tests.encoders import picture
from tfrecords_tools.encoders import graph_pixels, pixels
from tfrecords_tools.io import photos
from tfrecords_tools.io.errors import UserError

sides = st.integers(1, 90)


@given(sides, sides, st.sampled_from(["PNG", "JPEG"]), st.sampled_from(["RGB", "L"]))
def test_pillow_gives_tensorflows_pixels(height, width, kind, mode):
    noise = np.random.default_rng(0).integers(0, 256, (height, width, 3), np.uint8)
    photo = picture.saved(Image.fromarray(noise).convert(mode), kind)
    expected = graph_pixels.decode(np.array([photos.validate_and_convert(photo)], object), (20, 30))[0]
    np.testing.assert_allclose(pixels.decode(photo, (20, 30)), expected, atol=0.01)


@pytest.mark.parametrize(("mode", "orientation"), [("RGB", 1), ("RGB", 6), ("L", 3), ("CMYK", 5)])
def test_a_large_jpeg_is_decoded_once_at_a_reduced_scale(mode, orientation, monkeypatch):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    photo = picture.saved(picture.draw().resize((800, 600)).convert(mode), "JPEG", exif=exif)
    full = pixels.decode(photo, (32, 48))
    monkeypatch.delattr(photos, "validate_and_convert")
    assert 0 < abs(pixels.decode(photo, (32, 48), reduced=True) - full).mean() < 1


@pytest.mark.parametrize(
    ("photo", "cause"),
    [(b"", "empty"), (b"<html>", "not a JPEG"), (picture.saved(picture.draw(), "JPEG")[:2000], "cut off")],
    ids=["empty", "text", "cut"],
)
def test_the_reduced_route_refuses_what_the_full_one_does(photo, cause):
    with pytest.raises(UserError, match=cause):
        pixels.decode(photo, (8, 8), reduced=True)


def test_the_reduced_route_keeps_the_limit_on_pixels(monkeypatch):
    monkeypatch.setattr(photos, "MAX_PIXELS", 1000)
    with pytest.raises(photos.PhotoTooLarge):
        pixels.decode(picture.saved(picture.draw(), "JPEG"), (8, 8), reduced=True)
