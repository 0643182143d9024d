"""Every public layer and model is an ordinary Keras one."""

import pathlib
import subprocess
import sys

import keras
import numpy as np
import pytest

from tests import tiny
from vrcda_tf import layers, models
from vrcda_tf.runs import weights

BATCH = tiny.make_batch(images=4, channels=8)
INPUTS = [
    BATCH.regions.numpy().astype(np.float32),
    BATCH.mask.numpy(),
    np.random.default_rng(0).normal(size=(4, 2, 8)).astype(np.float32),
    BATCH.captions.numpy(),
]

# How to make each, and how to call it on regions, their mask, a query [B, S, D] and captions.
CASES = {
    "Linear": (lambda: layers.Linear(3), lambda f, v, m, q, c: f([q, q])),
    "LSTMCell": (lambda: keras.layers.RNN(layers.LSTMCell(4)), lambda f, v, m, q, c: f(v)),
    "ONLSTMCell": (lambda: keras.layers.RNN(layers.ONLSTMCell(4, chunk=2)), lambda f, v, m, q, c: f(v)),
    "AdditiveAttention": (lambda: layers.AdditiveAttention(6), lambda f, v, m, q, c: f((v, m), q)[0]),
    "VisualAttention": (lambda: layers.VisualAttention(6), lambda f, v, m, q, c: f((v, m), [q] * 6)[0]),
    "RelevanceAttention": (
        lambda: layers.RelevanceAttention(8, shared=True),
        lambda f, v, m, q, c: f((v, m), [q] * 6)[0],
    ),
    "ContextCell": (lambda: layers.ContextCell(8), lambda f, v, m, q, c: f((v, m), q, [q] * 3)[0]),
    "UpDownCell": (
        lambda: layers.UpDownCell(layers.RelevanceAttention(8, sigmoid=True), layers.ONLSTMCell(8, chunk=2)),
        lambda f, v, m, q, c: f((v, m), c[:, :, 0], q, [q] * 5)[0],
    ),
    "TransformerBlock": (
        lambda: layers.TransformerBlock(8, heads=2),
        lambda f, v, m, q, c: f(v, m[:, None], (v, m)),
    ),
    **{
        name: (lambda name=name: tiny.make_model(name, channels=8), lambda f, v, m, q, c: f(v, m, c))
        for name in ("vrcda_onlstm", "soft_attention", "transformer")
    },
}


@keras.saving.register_keras_serializable("tests")
class Subclassed(keras.Model):
    def __init__(self, case, **kwargs):
        super().__init__(**kwargs)
        self.case, self.parts = case, [CASES[case][0]()]

    def call(self, inputs):
        return CASES[self.case][1](self.parts[0], *inputs)

    def get_config(self):
        return super().get_config() | {"case": self.case}


def functional(case):
    make, call = CASES[case]
    inputs = [keras.Input(x.shape[1:], dtype=x.dtype.name) for x in INPUTS]
    return keras.Model(inputs, call(make(), *inputs))


def test_the_cases_cover_every_public_layer():
    assert set(layers.__all__) - {"cumax"} <= CASES.keys()


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    """Fits and saves each case in a functional and a subclassed model, and loads all in a fresh process."""
    folder, outputs = tmp_path_factory.mktemp("keras"), {}
    for case in CASES:
        for kind, model in {"functional": functional(case), "subclassed": Subclassed(case)}.items():
            before = model(INPUTS).numpy()
            model.compile("adam", "mse", run_eagerly=kind == "subclassed", jit_compile=False)
            model.fit(INPUTS, before + 1, verbose=0)
            model.save(folder / f"{case}-{kind}.keras")
            outputs[case, kind] = before, model(INPUTS).numpy()
    root = pathlib.Path(__file__).parents[2]
    subprocess.run([sys.executable, "-m", __name__, folder], check=True, cwd=root)
    return {key: (*pair, np.load(folder / f"{'-'.join(key)}.npy")) for key, pair in outputs.items()}


@pytest.mark.parametrize("kind", ["functional", "subclassed"])
@pytest.mark.parametrize("case", CASES)
def test_it_learns_under_fit_and_loads_in_a_fresh_process(saved, case, kind):
    before, after, loaded = saved[case, kind]
    assert np.abs(after - before).max() > 1e-4
    np.testing.assert_allclose(loaded, after, atol=1e-5)


@pytest.mark.parametrize("name", ["vrcda", "soft_attention", "transformer"])
def test_a_captioner_has_a_summary_and_dropout_only_in_training(name, capsys):
    model = tiny.make_model(name, channels=8)
    model.summary()
    assert f"Total params: {sum(x.numpy().size for x in model.weights):,}" in capsys.readouterr().out
    plain, again, *noisy = (model(*BATCH[:3], training=x).numpy() for x in (False, False, True, True))
    np.testing.assert_array_equal(plain, again)
    assert not np.allclose(plain, noisy[0]) and not np.allclose(*noisy)


def test_weights_in_lists_and_in_keras_layers_have_keys_that_repeat():
    def make():
        layer = keras.layers.Layer()
        layer.blocks = [keras.layers.Dense(2), keras.Sequential([keras.layers.Dense(2, use_bias=False)])]
        for block in layer.blocks:
            block(np.ones((1, 2)))
        return layer

    assert list(weights.named(make())) == list(weights.named(make()))
    assert len(weights.named(make())) == 3 and "blocks/0/kernel" in weights.named(make())


if __name__ == "__main__":
    assert models.Captioner  # Naming it registers the models.
    for path in pathlib.Path(sys.argv[1]).glob("*.keras"):
        np.save(path.with_suffix(".npy"), keras.saving.load_model(path, compile=False)(INPUTS))
