"""Models, batches and data that are small enough to make in seconds."""

import re

import keras
import numpy as np
import tensorflow as tf

from tfrecords_tools.annotations import Source
from tfrecords_tools.prepare import Preparation, prepare
from tfrecords_tools.records.pipeline import Batch
from tfrecords_tools.text.vocabulary import END
from vrcda_tf import scenes
from vrcda_tf.models.captioner import Captioner
from vrcda_tf.models.config import ModelConfig

# With these, 64 training scenes make 8 steps an epoch.
FLAGS = (
    *("--width=24", "--chunk=4", "--max_words=10", "--batch_size=8", "--noxla"),
    *("--learning_rate=0.01", "--nonormalize", "--dropout=0.1", "--output_dropout=0.1"),
)


def make_model(name="vrcda_onlstm", words=7, channels=5, seed=0, spread=0.6, dtype=None, **config):
    """A model whose weights, biases too, are large enough for every part to matter."""
    config = {"width": 8, "chunk": 2, "max_words": 5, "depth": 2, "heads": 2} | config
    model = Captioner(ModelConfig(name, **config), words, channels, dtype=dtype)
    random = np.random.default_rng(seed)
    for weight in model.weights:
        weight.assign(random.normal(0, spread, weight.shape))
    return model


def make_batch(images=3, captions=2, words=7, channels=5, regions=4, steps=6, seed=0):
    """Random images with uneven numbers of regions, and captions of uneven lengths."""
    random = np.random.default_rng(seed)
    lengths = random.integers(1, steps, (images, captions, 1))
    ids = np.where(np.arange(steps) < lengths, random.integers(2, words, (images, captions, steps)), END)
    features = random.normal(size=(images, regions, channels)).astype(np.float16)
    mask = np.arange(regions) < regions - np.arange(images)[:, None] % regions
    real, style = np.arange(steps) <= lengths, np.zeros(images, np.int32)
    return Batch(*map(tf.constant, (features, mask, ids.astype(np.int32), real, style)))


def shapes_in(caption):
    """The coloured shapes that a caption of a drawn scene names, in its order."""
    return re.findall(rf"\w+ (?:{'|'.join(scenes.SHAPES)})", caption)


def make_data(folder, count=80, seed=0):
    """Drawn scenes in `folder/photos`, as 3 × 3 regions of width 12 in `folder/data`."""
    keras.utils.set_random_seed(0)
    layers = [keras.layers.Rescaling(1 / 128, -1.9), keras.layers.Conv2D(12, 8, 8)]
    keras.Sequential([keras.Input((24, 24, 3)), *layers]).save(folder / "tiny.keras")
    captions = scenes.draw(folder / "photos", count, seed)
    settings = Preparation(
        out_dir=str(folder / "data"),
        images=str(folder / "photos"),
        encoder=str(folder / "tiny.keras"),
        shard_size=24,
    )
    return prepare(Source((str(captions),)), settings)
