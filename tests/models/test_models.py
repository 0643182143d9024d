"""What every decoder must do."""

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st

from tests import tiny
from tests.equations import Equations
from tfrecords_tools.io.errors import UserError
from vrcda_tf.models.config import MODELS, ModelConfig

VARIANTS = [
    *((name, {}) for name in MODELS),
    *(("vrcda_pa", {"beta": beta}) for beta in ("softmax", "sigmoid", "shared")),
    ("vrcda", {"tie_embeddings": True}),
    ("transformer", {"encoder_depth": 1, "tie_embeddings": True}),
    ("updown", {"attention": "relevance", "language_cell": "onlstm"}),
]


@pytest.mark.parametrize(("name", "config"), VARIANTS, ids=str)
def test_teacher_forcing_equals_the_equations(name, config):
    model, batch = tiny.make_model(name, **config), tiny.make_batch()
    found = model.teacher_force(model.prepare(batch.regions, batch.mask), batch.captions)
    found, equations = tf.nest.map_structure(np.asarray, found), Equations(model)
    for image, caption in np.ndindex(*batch.captions.shape[:2]):
        features = batch.regions[image][batch.mask[image]].numpy().astype(float)
        for t, expected in enumerate(
            equations.teacher_force(features, batch.captions[image, caption].numpy())
        ):
            assert expected.keys() == found.keys()
            expected["attention"] = np.pad(expected["attention"], (0, 4 - len(features)))
            for key, value in expected.items():
                np.testing.assert_allclose(found[key][image, caption, t], value, atol=1e-4, err_msg=key)


def test_the_transformers_cached_steps_equal_its_parallel_pass():
    model, batch = tiny.make_model("transformer", encoder_depth=1), tiny.make_batch()
    memory = model.prepare(batch.regions, batch.mask)
    parallel = model.teacher_force(memory, batch.captions)
    state, words = model.initial_state(memory, 2), tf.zeros([3, 2], tf.int32)
    for t, following in enumerate(tf.unstack(batch.captions, axis=2)):
        log_probs, state, details = model.step(memory, words, state)
        words, cached = following, tf.gather(log_probs, following, batch_dims=2)
        np.testing.assert_allclose(cached, parallel["log_prob"][..., t], atol=1e-5)
        np.testing.assert_allclose(details["attention"], parallel["attention"][:, :, t], atol=1e-5)


@pytest.mark.parametrize("name", ["vrcda_onlstm", "soft_attention", "transformer"])
@settings(max_examples=3)
@given(seed=st.integers(0, 99), filler=st.sampled_from([np.nan, np.inf, 60000.0]))
def test_an_image_depends_on_neither_its_neighbours_nor_its_padding(name, seed, filler):
    model, batch = tiny.make_model(name, seed=seed, encoder_depth=1), tiny.make_batch(seed=seed)
    together = model(tf.where(batch.mask[..., None], batch.regions, filler), batch.mask, batch.captions)
    alone = model(batch.regions[2:, :2], batch.mask[2:, :2], batch.captions[2:])
    np.testing.assert_allclose(together[2:], alone, rtol=1e-4)


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ({"model": "lstm"}, "No model is named 'lstm'. Choose from updown, .* --plugin"),
        ({"attention": "dot"}, "No attention is named 'dot'. Choose from additive, relevance"),
        ({"model": "transformer", "width": 100}, "multiple of --heads=8"),
        ({"model": "transformer", "language_cell": "onlstm"}, "is for the Up-Down family"),
    ],
)
def test_settings_that_make_no_model_are_refused(config, message):
    with pytest.raises(UserError, match=message):
        ModelConfig(**config)
