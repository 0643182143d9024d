"""`hf://` encoders, on a tiny keras-hub backbone that is laid into a Hugging Face cache by hand."""

import json

import keras_hub
import numpy as np
import pytest
from huggingface_hub import errors

from tests.encoders import picture
from tfrecords_tools import encoders
from tfrecords_tools.encoders import EncoderSpec, hub
from tfrecords_tools.io.errors import UserError

COMMIT = "1" * 40
SCALE, OFFSET = [0.01, 0.02, 0.03], [-1.0, 0.0, 1.0]


@pytest.fixture
def snapshot(tmp_path, monkeypatch):
    """The folder of me/tiny's files. The hub itself has no others."""

    def download(*_, **__):
        raise errors.EntryNotFoundError("404")

    monkeypatch.setattr(hub.constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(hub.huggingface_hub, "hf_hub_download", download)
    (tmp_path / "models--me--tiny/refs").mkdir(parents=True)
    (tmp_path / "models--me--tiny/refs/main").write_text(COMMIT)
    (folder := tmp_path / "models--me--tiny/snapshots" / COMMIT).mkdir(parents=True)
    return folder


def test_a_transformer_gives_its_patches_with_its_own_size_and_normalization(snapshot):
    model = keras_hub.models.ViTBackbone((32, 32, 3), 8, 1, 2, 8, 8)
    model.save_to_preset(snapshot)
    keras_hub.layers.ViTImageConverter((32, 32), scale=SCALE, offset=OFFSET).save_to_preset(snapshot)
    spec = EncoderSpec.of("hf://me/tiny")
    assert spec.name == f"hf://me/tiny@{COMMIT}"
    (snapshot.parents[1] / "refs/main").write_text("2" * 40)  # Its owner uploads another.
    regions, boxes = encoders.load(spec)([picture.saved(picture.draw(32))])
    expected = model(np.asarray(picture.draw(32))[None] * SCALE + OFFSET)[:, 1:]
    np.testing.assert_allclose(regions, expected, atol=0.005)
    np.testing.assert_allclose(boxes[0, 1], [0.25, 0, 0.5, 0.25])
    with pytest.raises(UserError, match="leave out --image_size"):
        encoders.load(EncoderSpec.of(spec.name, image_size=64))


def test_a_sharded_convolutional_network_takes_any_image_size(snapshot):
    model = keras_hub.models.ResNetBackbone([64], [3], [64], [1], [1], "basic_block")
    model.save_to_preset(snapshot, max_shard_size=2e-4)
    assert not (snapshot / "model.weights.h5").exists()
    keras_hub.layers.ResNetImageConverter((32, 32), scale=1 / 255).save_to_preset(snapshot)
    regions, _ = encoders.load(EncoderSpec.of("hf://me/tiny", image_size=48))(
        [picture.saved(picture.draw(48))]
    )
    expected = model(np.asarray(picture.draw(48))[None] / 255).numpy().reshape(1, 144, 64)
    np.testing.assert_allclose(regions, expected, atol=0.005)


def test_a_model_that_is_no_image_backbone_is_explained(snapshot):
    (snapshot / "config.json").write_text(json.dumps({"model_type": "unheard_of"}))
    spec = EncoderSpec.of("hf://me/tiny")
    stated = {"size": {"shortest_edge": 64}, "image_mean": [0.5] * 3, "image_std": [0.5] * 3}
    for cause, added in [
        ("does not say how to normalize", "preprocessor_config.json"),
        ("has no model.safetensors", "model.safetensors"),
        ("has no converter", "README.md"),
    ]:
        with pytest.raises(UserError, match=cause):
            encoders.load(spec)
        (snapshot / added).write_text(json.dumps(stated))
    with pytest.raises(UserError, match="hf://OWNER/NAME"):
        EncoderSpec.of("hf://tiny")
