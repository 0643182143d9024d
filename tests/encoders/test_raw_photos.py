"""A raw photo gives the same pixels in a SavedModel's graph as on the routes that decode with Pillow."""

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from tests.encoders.picture import saved
from tests.encoders.raw_photos import RAW, SCENE, exif
from tests.serving import loader
from tests.serving.test_loader import ask, assert_core_ops_only
from tfrecords_tools.encoders import graph_pixels, pixels
from tfrecords_tools.io import photos

SIZE = 12, 20
decode = tf.function(
    lambda data: {"rgb": graph_pixels.decode(data, SIZE)}, [tf.TensorSpec([None], tf.string)], autograph=False
)


def squashed(shown):
    return pixels.decode(saved(Image.fromarray(shown)), SIZE)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("name", RAW)
def test_each_route_sees_what_the_file_shows(name):
    data, shown = RAW[name]
    np.testing.assert_allclose(pixels.decode(data, SIZE), squashed(shown), atol=0.6, err_msg="Pillow")
    np.testing.assert_allclose(decode([data])["rgb"][0], squashed(shown), atol=0.6, err_msg="graph")


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.skipif(not loader.library().exists(), reason="needs TensorFlow's Linux library")
def test_tf_servings_loader_sees_the_converted_photo_in_the_raw_one(tmp_path):
    tf.saved_model.save(tf.Module(), str(tmp_path), decode)
    assert_core_ops_only(tmp_path)
    raw = [data for data, _ in RAW.values()]
    batches = raw, [*map(photos.validate_and_convert, raw)]
    found, converted = (answer["rgb"] for answer in ask(tmp_path, *(("serving_default", x) for x in batches)))
    np.testing.assert_allclose(found, converted, atol=0.6)


def test_a_large_picture_gets_one_background_on_both_routes():
    rgba = np.zeros((1100, 4100, 4), np.uint8)
    rgba[:, 2000:2100], rgba[:200, :100] = 255, (0, 0, 0, 255)
    data = saved(Image.fromarray(rgba), compress_level=1)
    for rgb in pixels.decode(data, SIZE), decode([data])["rgb"][0].numpy():
        assert rgb[-1, -1].max() < 1 and rgb.max() > 50


@settings(max_examples=100)
@given(st.integers(6, 75), st.binary(max_size=6), st.integers(0, 40), st.sampled_from(["JPEG", "PNG"]))
def test_no_damage_to_the_exif_block_fails_the_graph(start, noise, dropped, kind):
    block = exif(6, "<")
    data = saved(SCENE, kind, exif=block[:start] + noise + block[start + dropped :])
    assert decode([data])["rgb"].shape == (1, *SIZE, 3)
