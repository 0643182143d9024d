import io
import struct
import zlib

import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from tests.encoders.picture import draw, saved
from tests.notes import logged
from tfrecords_tools.encoders import graph_pixels
from tfrecords_tools.io import photos
from tfrecords_tools.io.errors import UserError

SCENE = draw().resize((96, 64))
GREY = SCENE.convert("L")
DEEP = np.asarray(GREY, np.uint16) * 257
decode = tf.function(
    lambda data: graph_pixels.decode(data[None], (64, 96))[0], input_signature=[tf.TensorSpec([], tf.string)]
)


def seen(data):
    """The pixels that an encoder is shown."""
    return decode(photos.validate_and_convert(data)).numpy()


def turned(kind, orientation, transposition):
    exif = Image.Exif()
    exif[0x0112] = orientation
    return saved(
        SCENE.transpose(transposition), kind, exif=exif.tobytes(), quality=95 if kind != "TIFF" else None
    )


def png(width, height, depth, colour_type, rows):
    def chunk(body):
        return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))

    header = b"IHDR" + struct.pack(">IIBBBBB", width, height, depth, colour_type, 0, 0, 0)
    content = zlib.compress(b"".join(b"\0" + row.tobytes() for row in rows))
    return b"\x89PNG\r\n\x1a\n" + b"".join(map(chunk, (header, b"IDAT" + content, b"IEND")))


COLOURED = {
    **{kind: saved(SCENE, kind) for kind in ("PNG", "GIF", "BMP", "TIFF")},
    **{kind: saved(SCENE, kind, quality=95) for kind in ("JPEG", "WEBP", "AVIF", "HEIF")},
    "progressive": saved(SCENE, "JPEG", quality=95, progressive=True),
    "JPEG with a trailer": saved(SCENE, "JPEG", quality=95) + b"a phone's own data",
    "stereo JPEG": saved(SCENE, "MPO", quality=95, save_all=True, append_images=[GREY]),
    "CMYK JPEG": saved(SCENE.convert("CMYK"), "JPEG", quality=95),
    "CMYK TIFF": saved(SCENE.convert("CMYK"), "TIFF"),
    "RGBA": saved(SCENE.convert("RGBA")),
    "palette": saved(SCENE.quantize()),
    "16-bit": png(96, 64, 16, 2, (np.asarray(SCENE, np.uint16) * 257).astype(">u2")),
    "animation": saved(SCENE, "GIF", save_all=True, append_images=[GREY]),
    "large": saved(SCENE.resize((2400, 1600), Image.Resampling.NEAREST), "BMP"),
    **{
        f"turned {kind}": turned(kind, 6, Image.ROTATE_90) for kind in ("JPEG", "PNG", "WEBP", "TIFF", "AVIF")
    },
    "turned HEIC": turned("HEIF", 6, Image.ROTATE_90),
    "turned back": turned("JPEG", 8, Image.ROTATE_270),
    "upside down": turned("JPEG", 3, Image.ROTATE_180),
    "mirrored": turned("JPEG", 2, Image.FLIP_LEFT_RIGHT),
}
GREYS = {
    "JPEG": saved(GREY, "JPEG", quality=95),
    "with alpha": saved(GREY.convert("LA")),
    "16-bit PNG": saved(Image.fromarray(DEEP)),
    "16-bit TIFF": saved(Image.fromarray(DEEP.astype(">u2")), "TIFF"),
    "32-bit": saved(GREY.convert("I"), "TIFF"),
    "float": saved(Image.fromarray(np.float32(DEEP / 65535)), "TIFF"),
}


@pytest.mark.parametrize("name", COLOURED)
def test_every_kind_of_photo_shows_the_same_scene(name):
    assert abs(seen(COLOURED[name]) - np.asarray(SCENE)).mean() < 4


@pytest.mark.parametrize("name", GREYS)
def test_every_kind_of_grey_photo_shows_the_same_scene(name):
    assert abs(seen(GREYS[name]) - np.asarray(GREY)[..., None]).mean() < 1


def test_a_photo_of_several_bands_equals_one_converted_whole():
    photo = Image.fromarray(np.random.default_rng(0).integers(0, 256, (2051, 2301, 4), np.uint8))
    expected = Image.alpha_composite(Image.new("RGBA", photo.size, "white"), photo).convert("RGB").reduce(2)
    np.testing.assert_array_equal(
        Image.open(io.BytesIO(photos.validate_and_convert(saved(photo, "TIFF")))), expected
    )


def test_pixels_are_counted_from_the_header():
    assert [photos.pixel_count(COLOURED[kind]) for kind in ("JPEG", "HEIF", "AVIF")] == [96 * 64] * 3
    assert photos.pixel_count(b"<svg/>") == 0
    assert photos.pixel_count(png(60_000, 60_000, 8, 2, [])) > photos.MAX_PIXELS


def test_a_wholly_transparent_picture_is_white():
    clear = Image.new("RGBA", (8, 8), (255, 0, 0, 0))
    for data in (saved(clear), saved(clear, "GIF"), saved(clear, "WEBP")):
        np.testing.assert_allclose(seen(data), 255, atol=0.01)


@pytest.mark.parametrize("size", [(1, 1), (1_000_001, 1)])
def test_a_dot_and_a_strip(size):
    np.testing.assert_allclose(seen(saved(Image.new("L", size, 90))), 90, atol=0.1)


def test_an_ordinary_jpeg_passes_untouched():
    restarting = saved(SCENE, "JPEG", restart_marker_rows=1, comment=b"\xff\xda\xff\xd8")
    for data in (COLOURED["JPEG"], COLOURED["progressive"], COLOURED["JPEG with a trailer"], restarting):
        assert photos.validate_and_convert(data) == data


def test_a_stray_marker_that_pillow_forgives_does_not_fail_the_graph():
    data = COLOURED["JPEG"][:-2] + bytes(20) + b"\xff\xe1\x7f\xff\xff\xd9"
    with pytest.raises(tf.errors.InvalidArgumentError):
        decode(data)
    np.testing.assert_array_equal(seen(data), seen(COLOURED["JPEG"]))


def test_pixels_are_resized_as_pillow_does():
    photo = draw().resize((300, 200))
    expected = np.asarray(photo.resize((96, 64), Image.Resampling.BICUBIC))
    assert abs(seen(saved(photo)) - expected).mean() < 0.2


@pytest.mark.parametrize("kind", ["JPEG", "progressive", "PNG", "WEBP", "GIF", "BMP", "TIFF"])
def test_a_cut_off_photo_is_refused(kind):
    with pytest.raises(UserError, match="cut off"):
        photos.validate_and_convert(COLOURED[kind][: len(COLOURED[kind]) * 3 // 4])


@pytest.mark.parametrize(("data", "cause"), [(b"", "empty"), (b"<svg/>", "not a JPEG")])
def test_other_files_are_refused(data, cause):
    with pytest.raises(UserError, match=cause):
        photos.validate_and_convert(data)


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize("side", [9_000, 10_000, 60_000])
def test_a_photo_past_the_limit_is_refused_by_its_header(side):
    header = COLOURED["JPEG"].index(b"\xff\xc0") + 5
    jpeg = COLOURED["JPEG"][:header] + struct.pack(">HH", side, side) + COLOURED["JPEG"][header + 4 :]
    for data in (png(side, side, 8, 2, []), jpeg):
        with pytest.raises(photos.PhotoTooLarge, match="80 megapixels"):
            photos.validate_and_convert(data)
        with pytest.raises(tf.errors.InvalidArgumentError, match="80 megapixels"):
            decode(data)


def test_a_photo_of_64_megapixels_is_admitted():
    np.testing.assert_allclose(seen(saved(Image.new("L", (9248, 6936), 90), "JPEG")), 90, atol=1)


@pytest.mark.filterwarnings("ignore")
@settings(max_examples=400)
@given(st.sampled_from(["JPEG", "progressive", "PNG", "WEBP", "GIF", "turned JPEG"]), st.data())
def test_the_graph_decodes_whatever_damage_is_admitted(kind, draws):
    data = COLOURED[kind]
    start = draws.draw(st.integers(0, len(data)))
    end = start + draws.draw(st.integers(0, 300))
    try:
        admitted = photos.validate_and_convert(data[:start] + draws.draw(st.binary(max_size=4)) + data[end:])
    except UserError:
        return
    assert decode(admitted).shape == (64, 96, 3)


def test_photos_are_found_in_folders_or_named_one_by_one(tmp_path):
    for name in ("b.JPG", "a.webp", "notes.txt", "._b.JPG", "trip [1]/c.tiff", ".thumbnails/d.png"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    inside = [str(tmp_path / name) for name in ("a.webp", "b.JPG", "trip [1]/c.tiff")]
    assert photos.find(["misnamed.dat", tmp_path]) == ["misnamed.dat", *inside]
    (tmp_path / "empty").mkdir()
    with pytest.raises(UserError, match="holds no photos"):
        photos.find([tmp_path / "empty"])


def test_phone_photos_are_found_at_any_depth_and_other_files_are_counted(tmp_path):
    deep = "d/" * 12
    for name in ("a.HEIC", "b.avif", f"{deep}c.mpo", "clip.MOV", "d/clip.mov", "raw.dng"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "d/loop").symlink_to(tmp_path)
    with logged() as reports:
        found = photos.find([tmp_path])
    assert found == [str(tmp_path / name) for name in ("a.HEIC", "b.avif", f"{deep}c.mpo")]
    assert len(reports) == 1 and "3 files (2 .mov, 1 .dng)" in reports[0]
