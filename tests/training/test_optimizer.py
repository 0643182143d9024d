import keras
import numpy as np
import pytest
import tensorflow as tf

from vrcda_tf.runs.settings import Training
from vrcda_tf.training.optimizer import Optimizer


@pytest.mark.parametrize(
    ("settings", "theirs"),
    [
        (Training(weight_decay=0.2, clip_norm=0), keras.optimizers.AdamW(0.1, 0.2, epsilon=1e-8)),
        (Training(weight_decay=0, clip_norm=1), keras.optimizers.Adam(0.1, epsilon=1e-8, global_clipnorm=1)),
        (Training(optimizer="sgd", weight_decay=0, clip_norm=0, l2=0.3), keras.optimizers.SGD(0.1, 0.9)),
    ],
)
def test_updates_equal_those_of_keras(settings, theirs):
    random = np.random.default_rng(0)
    start = random.normal(size=(3, 2)).astype(np.float32)
    weight, twin = tf.Variable(start), keras.Variable(start)
    optimizer = Optimizer({"w": weight}, settings)
    for gradient in random.normal(size=(5, 3, 2)).astype(np.float32):
        theirs.apply([gradient + 2 * settings.l2 * twin], [twin])
        assert optimizer.apply({"w": 4 * gradient}, 4.0, 0.1)
    np.testing.assert_allclose(weight, twin, atol=1e-4)


@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_a_non_finite_gradient_changes_nothing(bad):
    weights = {"a": tf.Variable([[1.0]]), "b": tf.Variable([2.0])}
    optimizer = Optimizer(weights, Training())
    assert not optimizer.apply({"a": tf.constant([[1.0]]), "b": tf.constant([bad])}, 1.0, 0.1)
    assert (weights["a"].numpy(), weights["b"].numpy()) == (1, 2)
    assert not any(variable.numpy().any() for variable in optimizer.variables.values())


def test_the_step_schedule_is_the_papers():
    settings = Training(xe_epochs=50, learning_rate=1, schedule="step", warmup=0)
    rates = [settings.rate("xe", 7 * epoch + 3, 7) for epoch in (0, 9, 10, 12, 13, 16)]
    assert rates == pytest.approx([1, 1, 0.8, 0.8, 0.64, 0.512])


def test_the_cosine_schedule_rises_and_falls_in_each_phase():
    settings = Training(scst_epochs=10, scst_learning_rate=2, warmup=0.1)
    assert [settings.rate("scst", step, 10) for step in (0, 50, 99)] == pytest.approx([0.2, 1, 0], abs=1e-3)
