import keras
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from keras import layers

from tfrecords_tools import encoders
from tfrecords_tools.encoders import blocks, encoder, hub
from tfrecords_tools.io.errors import UserError


def layer_names(model):
    """The names of the layers in each block."""
    return [sorted({key.split("/")[2] for key in block}) for block in blocks.of(model)]


@given(st.lists(st.integers(0, 3), min_size=1, max_size=4))
def test_a_block_is_a_residual_branch_or_a_plain_layer(branches):
    """Each number is the length of a residual branch, or 0 for a layer with no skip connection."""
    images = x = keras.Input((4, 4, 3))
    expected = [[f"b{n}l{i}" for i in range(length or 1)] for n, length in enumerate(branches)]
    for names, length in zip(expected, branches, strict=True):
        y = x
        for name in names:
            y = layers.BatchNormalization()(layers.Dense(3, name=name)(y))
        x = x + y if length else y
    assert layer_names(keras.Model(images, x)) == expected


def test_nested_and_frozen_models_are_opened_and_a_last_norm_joins_the_last_block():
    inner = keras.Sequential([keras.Input((4, 4, 2)), layers.Dense(2, name="b"), layers.Dense(2, name="c")])
    parts = [layers.Conv2D(2, 1, name="a"), inner, layers.LayerNormalization(name="norm")]
    model = keras.Sequential([keras.Input((4, 4, 3)), *parts])
    model.trainable = False
    assert layer_names(model) == [["a"], ["b"], ["c", "norm"]]


def test_keys_do_not_depend_on_what_the_process_has_built_before():
    first, second = (keras.Sequential([keras.Input((4, 4, 3)), layers.Conv2D(2, 1)]) for _ in range(2))
    assert (
        [*blocks.of(first)[0]]
        == [*blocks.of(second)[0]]
        == ["block0/0/conv2d/kernel", "block0/1/conv2d/bias"]
    )
    blocks.assign(first, {"block0/1/conv2d/bias": np.array([1.0, 2.0])})
    assert first.get_weights()[1].tolist() == [1, 2]
    for wrong in ({"block1/1/conv2d/bias": np.zeros(2)}, {"block0/1/conv2d/bias": np.zeros(3)}):
        with pytest.raises(UserError, match="do not fit the encoder"):
            blocks.assign(first, wrong)


@pytest.mark.parametrize(
    ("name", "count", "last_key", "last_size"),
    [
        ("resnet18", 1 + 8, "block8/1/stack3_block1_2_conv/kernel", 2 * 9 * 512**2),
        *(
            pytest.param(*case, marks=pytest.mark.slow)
            for case in [
                ("resnet50", 1 + 16, "block16/2/stack3_block2_3_conv/kernel", 2 * 2048 * 512 + 9 * 512**2),
                ("dinov2_small", 1 + 12, "block12/19/layernorm/beta", 12 * 384**2 + 17 * 384),
                ("siglip_base", 1 + 12, "block12/17/post_layer_norm/beta", 12 * 768**2 + 15 * 768),
            ]
        ),
    ],
)
def test_the_built_in_encoders_have_their_papers_blocks_after_the_stem(name, count, last_key, last_size):
    """Run folders store these keys, so they must never change."""
    try:
        found = blocks.of(encoder.load(encoders.EncoderSpec(name)).model)
    except hub.DownloadFailed as error:
        pytest.skip(str(error))
    assert (len(found), [*found[-1]][-1]) == (count, last_key)
    assert sum(np.prod(weight.shape) for weight in found[-1].values()) == last_size
