"""Programs written against version 0.1 keep working."""

import importlib
import pkgutil

import keras
import numpy as np
import pytest
import tensorflow as tf

from tests import tiny
from tfrecords_tools import aliases as data_aliases
from vrcda_tf import aliases, layers

NAMES = {
    "tfrecords_tools.annotations": "CaptionedImage Source read",
    "tfrecords_tools.dataset": "DataFolder",
    "tfrecords_tools.encoders": "NAMES Encoder EncoderSpec load",
    "tfrecords_tools.errors": "UserError",
    "tfrecords_tools.photos": "find",
    "tfrecords_tools.prepare": "Preparation prepare",
    "tfrecords_tools.text": "Tokenizer",
    "tfrecords_tools.vocabulary": "Vocabulary",
    "vrcda_tf": "Caption Client Model UserError load",
    "vrcda_tf.captioner": "Captioner",
    "vrcda_tf.config": "MODELS ModelConfig",
    "vrcda_tf.decoding.options": "Decoding",
    "vrcda_tf.evaluation.comparison": "compare",
    "vrcda_tf.evaluation.evaluate": "evaluate",
    "vrcda_tf.evaluation.metrics": "Scores",
    "vrcda_tf.evaluation.scoring": "Scoring",
    "vrcda_tf.evaluation.statistics": "BAD_ENDINGS",
    "vrcda_tf.evaluation.trees": "induce departure",
    "vrcda_tf.layers.attention": "NEVER Items",
    "vrcda_tf.layers.composite": "Composite",
    "vrcda_tf.layers.linear": "Linear",
    "vrcda_tf.layers.lstm": "Details",
    "vrcda_tf.layers.visual": "Query",
    "vrcda_tf.report.request": "Request",
    "vrcda_tf.run": "Checkpoint Path Precision Run",
    "vrcda_tf.serving.caption": "Caption",
    "vrcda_tf.serving.exporting": "export",
    "vrcda_tf.serving.layout": "Export",
    "vrcda_tf.serving.loading": "Location",
    "vrcda_tf.serving.model": "Model",
    "vrcda_tf.training.devices": "Hardware",
    "vrcda_tf.training.settings": "Training",
    "vrcda_tf.training.trainer": "train",
}


@pytest.mark.parametrize("module", NAMES)
def test_names_import_from_their_old_places(module):
    assert [
        name for name in NAMES[module].split() if not hasattr(importlib.import_module(module), name)
    ] == []


def test_an_old_path_is_the_very_module_of_the_new_one():
    for old, new in (aliases.MOVED | data_aliases.MOVED).items():
        assert pkgutil.resolve_name(old) is importlib.import_module(new)


def test_a_subclass_may_override_a_method_by_its_old_name():
    class Forgetful(layers.LSTMCell):
        def regulate(self, inputs, f, i):
            keep, write, details = super().regulate(inputs, f, i)
            return 0 * keep, write, details

    cell, x, h = Forgetful(3), tf.ones([1, 2]), tf.ones([1, 3])
    np.testing.assert_array_equal(cell(x, [h, 0 * h])[0], cell(x, [h, 9 * h])[0])


def test_old_arguments_and_methods_of_the_model_layer():
    attention = layers.VisualAttention(4)
    assert layers.UpDownCell(look=attention, language=layers.LSTMCell(4)).look is attention
    model, batch = tiny.make_model("vrcda"), tiny.make_batch()
    details = model.follow(model.prepare(batch.regions, batch.mask), batch.captions, 0.6)
    total = np.where(batch.caption_mask, details["log_prob"], 0).sum(-1)
    np.testing.assert_allclose(total, model(*batch[:3]), rtol=1e-5)


def test_the_old_manuals_layers_get_gradients():
    words, regions = tf.random.normal([2, 9, 32]), tf.random.normal([2, 36, 64])
    reader, attend = keras.layers.RNN(layers.ONLSTMCell(64, chunk=8)), layers.AdditiveAttention(64)
    with tf.GradientTape() as tape:
        attended, _, _ = attend(attend.prepare(regions, tf.ones([2, 36], tf.bool)), reader(words)[:, None])
        loss = tf.reduce_sum(attended**2)
    assert all(np.abs(x).max() > 0 for x in tape.gradient(loss, reader.weights + attend.weights))
