"""The shipped model's quick start, with a tiny run in its place."""

import pathlib
import shutil
import subprocess
import sys
import types

import numpy as np
import pytest

from tfrecords_tools import encoders
from tfrecords_tools.io import gpu
from vrcda_tf.exporting import quick_start
from vrcda_tf.inference import loading
from vrcda_tf.inference.graphs import GraphServable
from vrcda_tf.inference.model import Model
from vrcda_tf.runs import shipped

_FRESH = """
import sys
from vrcda_tf.exporting import quick_start
from vrcda_tf.inference.model import Model
quick_start.shipped.FOLDER = sys.argv[1]
print(Model.of(quick_start.load(precision="float32")).caption(sys.argv[2]))
assert "tensorflow" not in sys.modules
"""


@pytest.fixture
def no_quick_start():
    """Overrides the fixture that turns it off."""


@pytest.fixture
def cache(run, tmp_path, monkeypatch):
    monkeypatch.setattr(shipped, "FOLDER", str(shutil.copytree(run.path, tmp_path / "shipped")))
    monkeypatch.setattr(gpu, "is_usable", lambda: False)
    monkeypatch.setenv("VRCDA_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def asked(monkeypatch):
    """The precision of each load in TensorFlow, none of which is carried out."""
    precisions = []
    monkeypatch.setattr(loading, "load", lambda *arguments: precisions.append(arguments[3]))
    return precisions


def test_it_gives_the_runs_captions_and_then_starts_without_tensorflow(cache, run, photos, expected, capsys):
    model = Model.of(quick_start.load(precision="float32"))
    assert model.caption(photos) == expected
    found, wanted = model.describe(photos[0]), Model.of(loading.load(run.path, {})).describe(photos[0])
    np.testing.assert_allclose(found.boxes, wanted.boxes, atol=1e-6)
    np.testing.assert_allclose(found.attention, wanted.attention, atol=1e-2)
    fresh = subprocess.run([sys.executable, "-c", _FRESH, shipped.FOLDER, photos[0]], capture_output=True)
    assert (fresh.stdout.decode().strip(), fresh.stderr) == (expected[0], b"")

    [model_file] = cache.glob("shipped-decoder-*/1/model.tflite")
    content = model_file.read_bytes()
    model_file.write_bytes(content[:5000] + bytes(4096) + content[9096:])
    capsys.readouterr()
    assert Model.of(quick_start.load(precision="float32")).caption(photos) == expected
    assert capsys.readouterr().err.count("Converting") == 1


def test_it_is_int8_on_the_encoder_that_prepare_converted(cache, run, capsys, monkeypatch):
    encoders.load(run.encoder, "int8")
    capsys.readouterr()
    assert not isinstance(quick_start.load("shipped"), GraphServable)
    assert capsys.readouterr().err.count("Converting") == 1
    assert sorted(path.name.split("-")[0] for path in cache.glob("*-int8-*/")) == ["keras", "shipped"]

    monkeypatch.setattr(quick_start, "_export_decoder", lambda *_: 1 / 0)
    quick_start.load()
    pathlib.Path(shipped.FOLDER, "history.json").write_text("[]")
    with pytest.raises(ZeroDivisionError):  # Another model is converted anew.
        quick_start.load()


def test_other_options_keep_int8_and_other_models_or_a_gpu_do_not(cache, run, asked, monkeypatch):
    quick_start.load(options={"beam_size": 1})
    quick_start.load(names="names.txt")
    quick_start.load(precision="bfloat16")
    quick_start.load(run.path)
    monkeypatch.setattr(gpu, "is_usable", lambda: True)
    quick_start.load()
    assert asked == ["int8", "int8", "bfloat16", None, None]


def test_nothing_is_converted_on_a_full_disk(cache, asked, monkeypatch, capsys):
    monkeypatch.setattr(shutil, "disk_usage", lambda path: types.SimpleNamespace(free=0))
    quick_start.load()
    printed = capsys.readouterr().err
    assert asked == [None] and "Set VRCDA_CACHE" in printed and "Converting" not in printed
    assert not encoders.runs_in_litert(encoders.EncoderSpec("siglip_base"), "float32")
