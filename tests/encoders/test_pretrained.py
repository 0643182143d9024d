"""The numbers are for `picture.draw`, from timm 1.0.32 and transformers 5.27.1 on PyTorch 2.13."""

import numpy as np
import pytest

from tests.encoders import picture
from tests.encoders.exporting import assert_exports
from tfrecords_tools import encoders
from tfrecords_tools.encoders import conversion, hub
from tfrecords_tools.encoders.encoder import load as load_in_tensorflow

REFERENCE = {  # The shape, the mean magnitude, and values by region and channel.
    "resnet18": ((49, 512), 0.10400, {(0, 200): 0.703, (16, 275): 1.543, (48, 302): 1.977}),
    "resnet50": ((49, 2048), 0.01819, {(16, 396): 1.776, (32, 769): 1.818, (48, 514): 2.456}),
    "dinov2_small": ((256, 384), 1.95707, {(0, 196): 6.598, (170, 324): -5.394, (255, 23): 7.008}),
    "siglip_base": ((196, 768), 1.47150, {(0, 751): 6.472, (65, 200): -6.762, (195, 548): 4.454}),
    "detr": ((36, 2048), 0.04114, {(0, 1814): 1.395, (11, 1169): 0.923, (35, 667): 1.351}),
}
OTHER_REFERENCE = {  # From transformers alone, which resized the position embeddings for the other sizes.
    "siglip2_base": ((196, 768), 1.15354, {(0, 301): -7.925, (65, 37): -6.018, (195, 85): 6.248}),
    "siglip2_base:160px": ((100, 768), 1.15846, {(0, 750): 7.294, (33, 301): -6.181, (99, 67): 6.761}),
    "dinov2_small:168px": ((144, 384), 1.92996, {(0, 279): -6.202, (48, 279): -6.030, (143, 28): 6.832}),
    "hf://google/vit-base-patch16-224": ((196, 768), 0.66208, {(0, 393): -2.457, (65, 210): 2.506}),
    "hf://timm/resnet18.a1_in1k": REFERENCE["resnet18"],
}
STOP_SIGN = [0.0880, 0.5340, 0.4462, 0.9157]  # What DETR takes the red hexagon for.


def encode(encoder, photo):
    return encoder.encode(encoder.read(photo)[None])


def assert_equals_reference(name, load=encoders.load):
    try:
        encoder = load(encoders.EncoderSpec.of(name))
    except hub.DownloadFailed as error:
        pytest.skip(str(error))
    photo = picture.saved(picture.draw(encoder.size[0]))
    regions, boxes = (output.numpy()[0].astype(np.float32) for output in encode(encoder, photo))
    shape, magnitude, values = (REFERENCE | OTHER_REFERENCE)[name]
    assert regions.shape == (encoder.regions, encoder.channels) == shape
    assert abs(regions).mean() == pytest.approx(magnitude, rel=0.002)
    assert {place: regions[place] for place in values} == pytest.approx(values, abs=0.01)
    if name == "detr":
        assert boxes[0] == pytest.approx(STOP_SIGN, abs=0.001)
    return encoder, photo, regions


@pytest.mark.parametrize(
    "name", [*REFERENCE, *(pytest.param(name, marks=pytest.mark.slow) for name in OTHER_REFERENCE)]
)
def test_an_encoder_equals_its_reference_implementation(name):
    assert_equals_reference(name)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["resnet18", "dinov2_small", "siglip_base", "detr"])
def test_an_exported_encoder_gives_the_same_regions_beside_another_photo(name, tmp_path):
    encoder, photo, regions = assert_equals_reference(name, load_in_tensorflow)
    other = picture.saved(picture.draw().rotate(90), "JPEG")
    assert_exports(encoder, [other, photo], [encoder([other])[0][0], regions], tmp_path)


@pytest.mark.slow
def test_siglip_rearranged_for_int8_is_the_same_function(siglip):
    encoder = conversion.traceable(encoders.EncoderSpec("siglip_base"), "int8")
    regions = encoder([picture.saved(picture.draw())])[0].numpy()[0]
    values = REFERENCE["siglip_base"][2]
    assert {place: regions[place] for place in values} == pytest.approx(values, abs=0.01)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "precision", "limit"),
    [("resnet18", "bfloat16", 0.05), ("resnet18", "int8", 0.25)],
)
def test_a_lower_precision_stays_near_float32(name, precision, limit):
    _, photo, exact = assert_equals_reference(name)
    regions = encode(encoders.load(encoders.EncoderSpec(name), precision), photo)[0].numpy()[0]
    assert 0 < np.linalg.norm(regions - exact) / np.linalg.norm(exact) < limit


def test_a_failed_download_says_what_to_do(monkeypatch):
    def refuse(*_, revision):
        raise ConnectionError(f"No route to {revision}.")

    monkeypatch.setattr(hub.huggingface_hub, "hf_hub_download", refuse)
    with pytest.raises(
        hub.DownloadFailed, match=r"(?s)No route to 491b427b.*Check the connection.*/hub folder"
    ):
        hub.fetch("timm/resnet18.a1_in1k", "absent.bin")
