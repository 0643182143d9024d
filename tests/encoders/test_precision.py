"""Encoders in bfloat16 and int8."""

import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import layers

from tests import photo_set
from tests.encoders import picture
from tfrecords_tools import encoders
from tfrecords_tools.encoders import EncoderSpec, conversion
from tfrecords_tools.io.errors import UserError

PHOTOS = [picture.saved(picture.draw(16)), picture.saved(picture.draw(40).rotate(90), "JPEG")]


@pytest.mark.parametrize("precision", ["bfloat16", "int8"])
def test_a_lower_precision_moves_the_features_a_little_and_runs_in_a_graph(plug_in, precision):
    keras.utils.set_random_seed(0)
    stack = keras.Sequential([layers.Rescaling(1 / 255), layers.Conv2D(64, 4, 4), layers.Dense(64)])
    exact, boxes = plug_in(stack, grid=2)(PHOTOS)
    encoder = plug_in(stack, grid=2, precision=precision)
    assert (encoder.precision, encoder.size, encoder.regions, encoder.channels) == (
        precision,
        (16, 16),
        4,
        64,
    )
    regions, own_boxes = tf.function(encoder.encode)(np.stack([*map(encoder.read, PHOTOS)]))
    assert regions.dtype == tf.float16
    assert 0.001 < np.linalg.norm(regions - exact) / np.linalg.norm(exact) < 0.03
    np.testing.assert_array_equal(own_boxes, boxes)
    np.testing.assert_array_equal(encoder.encode(encoder.read(PHOTOS[1])[None])[0][0], regions[1])


def test_a_conversion_is_cached_and_done_again_if_damaged(tmp_path, cache, capsys):
    def converts(grid=1):
        encoder = encoders.load(EncoderSpec.of(model, grid), "int8")
        assert encoder.regions == grid**2 and encoder.preprocessing["resize"]
        return "Converting" in capsys.readouterr().err

    model = photo_set.means(tmp_path)
    assert converts() and not converts()
    for name in ("model.tflite", "preprocessing.json"):
        (path,) = cache.glob(f"*/{name}")
        path.write_bytes(path.read_bytes()[:-9])
        assert converts() and not converts()
    assert converts(grid=2)


def test_a_cache_that_cannot_be_written_stops_nothing(tmp_path, cache, capsys):
    cache.write_text("a file")
    assert encoders.load(EncoderSpec.of(photo_set.means(tmp_path)), "int8").regions == 16
    assert "Set VRCDA_CACHE" in capsys.readouterr().err


def test_an_encoder_that_litert_cannot_express_is_refused_with_the_op(plug_in, cache):
    with pytest.raises(
        UserError, match=r"own.keras cannot be converted.*Erfinv.*--encoder_precision=float32"
    ):
        plug_in(keras.ops.erfinv, precision="int8")
    assert not [*cache.glob("*/*")]


def test_an_unknown_precision_is_refused():
    with pytest.raises(UserError, match="one of float32, bfloat16, int8"):
        encoders.load(EncoderSpec(), "int4")
    with pytest.raises(UserError, match="LiteRT has no bfloat16"):
        conversion.traceable(EncoderSpec(), "bfloat16")
