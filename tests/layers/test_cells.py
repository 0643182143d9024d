import keras
import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given
from hypothesis import strategies as st

from tests.equations import Equations
from tfrecords_tools.io.errors import UserError
from vrcda_tf.layers import LSTMCell, ONLSTMCell, cumax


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
