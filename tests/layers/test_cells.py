import ast
import pathlib
import re

import keras
import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st

import vrcda_tf
from tests import tiny
from tests.layers.equations import Equations
from tfrecords_tools.io.errors import UserError
from vrcda_tf import layers
from vrcda_tf.layers import LSTMCell, ONLSTMCell, cumax
from vrcda_tf.models.config import MODELS


@pytest.mark.parametrize(("name", "beta"), [*((name, "softmax") for name in MODELS), ("vrcda_pa", "sigmoid")])
def test_each_model_equals_its_equations(name, beta):
    model, batch = tiny.make_model(name, beta=beta), tiny.make_batch()
    found = model.follow(model.prepare(batch.regions, batch.mask), batch.captions)
    for image, caption in np.ndindex(*batch.captions.shape[:2]):
        features = batch.regions[image][batch.mask[image]].numpy().astype(float)
        for t, expected in enumerate(
            Equations(model).follow(features, batch.captions[image, caption].numpy())
        ):
            assert expected.keys() == found.keys()
            expected["attention"] = np.pad(expected["attention"], (0, 4 - len(features)))
            for key, value in expected.items():
                np.testing.assert_allclose(found[key][image, caption, t], value, atol=1e-4, err_msg=key)


@pytest.mark.parametrize("cell", [LSTMCell(6), ONLSTMCell(6, chunk=2)], ids=["lstm", "onlstm"])
def test_cells_work_in_a_saved_keras_rnn(cell, tmp_path):
    keras.Sequential([keras.Input((4, 3)), keras.layers.RNN(cell)]).save(tmp_path / "rnn.keras")
    inputs = np.random.default_rng(0).normal(size=(1, 4, 3))
    h = c = np.zeros(6)
    for x in inputs[0]:
        h, c, _ = Equations(cell).lstm("", x, h, c)
    np.testing.assert_allclose(keras.saving.load_model(tmp_path / "rnn.keras")(inputs)[0], h, atol=1e-5)


@given(st.lists(st.floats(-30, 30, width=32), min_size=1, max_size=9))
def test_cumax_rises_to_one(x):
    y = cumax(tf.constant(x)).numpy()
    assert (np.diff(y, prepend=0) >= 0).all() and y[-1] == pytest.approx(1, abs=1e-5)


@pytest.mark.parametrize(("units", "chunk"), [(8, 8), (10, 4)])
def test_onlstm_needs_two_whole_levels(units, chunk):
    with pytest.raises(UserError, match="two or more whole chunks"):
        ONLSTMCell(units, chunk)


@settings(max_examples=5)
@given(seed=st.integers(0, 99), filler=st.sampled_from([np.nan, np.inf, 60000.0]))
def test_an_image_depends_on_neither_its_neighbours_nor_its_padding(seed, filler):
    model, batch = tiny.make_model(seed=seed), tiny.make_batch(seed=seed)
    together = model(tf.where(batch.mask[..., None], batch.regions, filler), batch.mask, batch.captions)
    alone = model(batch.regions[2:, :2], batch.mask[2:, :2], batch.captions[2:])
    np.testing.assert_allclose(together[2:], alone, rtol=1e-4)


@pytest.mark.slow
def test_the_manuals_new_cell_trains_and_exports(vrcda, tiny_data, tmp_path, monkeypatch):
    manual = (pathlib.Path(__file__).parents[2] / "docs/extending.md").read_text()
    cell, line = re.findall(r"```python\n(.*?)```", manual, re.DOTALL)
    (tmp_path / "dot.py").write_text(cell)
    monkeypatch.setattr(layers, "__path__", [*layers.__path__, str(tmp_path)])
    monkeypatch.setitem(MODELS, *ast.literal_eval(f"{{{line}}}").popitem())
    run, flags = tmp_path / "run", ("--model=dot", "--xe_epochs=8", "--scst_epochs=0", "--xla")
    vrcda("train", f"--data_dir={tiny_data.path}", f"--run_dir={run}", *tiny.FLAGS, *flags)
    vrcda("export", f"--run_dir={run}", f"--export_dir={tmp_path / 'export'}")
    caption = vrcda_tf.load(tmp_path / "export").describe(f"{tiny_data.images_dir}/0000.png")
    assert "large" in caption.words
    np.testing.assert_allclose(caption.attention.sum(1), 1, atol=1e-5)
