import keras
import pytest

from tfrecords_tools import encoders


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    """An empty folder for converted encoders."""
    monkeypatch.setenv("VRCDA_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def plug_in(tmp_path):
    """Loads the encoder that applies a function to a Keras input."""

    def load(function, shape=(16, 16, 3), grid=None, precision="float32"):
        images = keras.Input(shape)
        keras.Model(images, function(images)).save(tmp_path / "own.keras")
        return encoders.load(encoders.EncoderSpec.of(tmp_path / "own.keras", grid), precision)

    return load
