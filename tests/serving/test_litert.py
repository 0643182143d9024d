"""The LiteRT export, against the same runs in TensorFlow."""

import dataclasses
import importlib.metadata
import json
import os
import pathlib
import re
import shutil
import subprocess
import sys

import httpx
import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from packaging.requirements import Requirement
from PIL import Image

import vrcda_tf
from tests.serving import odd_photos
from tests.serving.runs import untrained
from tests.serving.test_start_up import python, without_tensorflow
from vrcda_tf.decoding.options import Decoding
from vrcda_tf.exporting.exporter import export
from vrcda_tf.inference import loading
from vrcda_tf.inference.predictor import Predictor
from vrcda_tf.models import plugins
from vrcda_tf.models.config import MODELS
from vrcda_tf.models.soft_attention import SoftAttentionCaptioner


@pytest.fixture(scope="module")
def lite(litert_dir):
    return vrcda_tf.load(litert_dir, batch_size=3)


def flatbuffer(version):
    return schema.ModelT.InitFromPackedBuf(pathlib.Path(version, "model.tflite").read_bytes())


def assert_decodes_as_tensorflow(runs, folder, options=Decoding()):
    """For images of 9 regions and fewer, whose padding the export must ignore."""
    version = export(
        [run.path for run in runs], folder, options, format="litert", encoder_precision="float32"
    )
    assert not [op.customCode for op in flatbuffer(version.path).operatorCodes if op.customCode]
    regions = np.random.default_rng(0).normal(size=(4, 9, 12)).astype(np.float16)
    counts = np.array([9, 8, 4, 1])
    wanted = Predictor.of(runs, options).details(regions, np.arange(9) < counts[:, None])
    servable = loading.load(folder, {})
    for image, count in enumerate(counts):
        features = [regions[image, :count].astype(np.float32)]
        [found], [plain] = servable.predict("details", features), servable.predict("features", features)
        assert found.keys() == wanted.keys() and plain["caption"] == found["captions"][0]
        for name, value in wanted.items():
            value = value.numpy()[image, :, :count] if name == "attention" else value.numpy()[image]
            if np.asarray(value).dtype.kind == "f":
                np.testing.assert_allclose(found[name], value, atol=2e-3, err_msg=name)
            else:
                np.testing.assert_array_equal(found[name], value, err_msg=name)


def test_it_gives_the_saved_models_captions_and_details(lite, model, photos, records, expected):
    assert lite.caption(photos) == [lite.caption_features(regions) for regions in records[0]] == expected
    found, wanted = lite.describe(photos[0]), model.describe(photos[0])
    for name in (field.name for field in dataclasses.fields(found) if field.name[0] != "_"):
        if isinstance(value := getattr(wanted, name), np.ndarray | float):
            np.testing.assert_allclose(getattr(found, name), value, atol=0.02, err_msg=name)
        elif name != "n_best":
            assert getattr(found, name) == value


def test_it_has_built_in_ops_only_and_the_saved_models_signatures(litert_dir, versions):
    assert sorted(os.listdir(litert_dir / "1")) == ["export.json", "model.tflite", "vocabulary.json"]
    codes = flatbuffer(litert_dir / "1").operatorCodes
    assert schema.BuiltinOperator.WHILE in [op.builtinCode for op in codes]
    assert not [op.customCode for op in codes if op.customCode]
    lite, usual = loading.load(litert_dir, {}), versions.current.servable
    for signature in usual.functions:
        found, wanted = (
            {name: (dtype, len(shape)) for name, (dtype, shape) in servable.output_types(signature).items()}
            for servable in (lite, usual)
        )
        assert found == wanted


def test_odd_photos_are_captioned_and_bad_ones_named(lite, model):
    odd, plain = zip(*odd_photos.GOOD.values(), strict=True)
    bad, causes = zip(*odd_photos.BAD.values(), strict=True)
    results = list(lite.stream([*bad, *odd]))
    assert results[len(bad) :] == model.caption(plain)
    assert all(cause in str(error) for cause, error in zip(causes, results, strict=False))


def test_caption_and_load_import_no_tensorflow(litert_dir, photos, expected):
    done = without_tensorflow((0, "caption", f"--model_dir={litert_dir}", "--json", *photos))
    assert [json.loads(line)["caption"] for line in done.stdout.splitlines()] == expected
    assert not done.stderr
    program = (
        "import sys, vrcda_tf; print(vrcda_tf.load(sys.argv[1]).describe(sys.argv[2])); print(*sys.modules)"
    )
    caption, modules = python("-c", program, litert_dir, photos[0]).stdout.decode().splitlines()
    assert caption == expected[0] and "tensorflow" not in modules.split()


def test_serve_imports_no_tensorflow(litert_dir, photos, expected):
    program = "import sys; sys.modules['tensorflow'] = None; from vrcda_tf.cli.main import main; main()"
    command = [sys.executable, "-c", program, "serve", f"--model_dir={litert_dir}", "--port=0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            url = server.stdout.readline().split()[-1]
            with vrcda_tf.Client(url) as client:
                assert client.caption(photos) == expected
            page = httpx.post(f"{url}/explain", content=photos[0].read_bytes()).json()["explanation"]
            assert page["caption"] == expected[0] and len(page["attention"]) == len(page["words"])
            assert "image_bytes" in httpx.get(f"{url}/v1/models/vrcda/metadata").text
        finally:
            server.terminate()


def test_the_manuals_script_needs_only_litert_numpy_and_pillow(litert_dir, photos, tmp_path):
    """Python starts with no site-packages, and is given a folder with those three and what they require."""
    wanted, site = ["ai-edge-litert", "numpy", "pillow"], tmp_path / "site"
    site.mkdir()
    for distribution in map(importlib.metadata.distribution, wanted):
        required = map(Requirement, distribution.requires or [])
        wanted += [r.name for r in required if not r.marker or r.marker.evaluate({"extra": ""})]
        for name in {file.parts[0] for file in distribution.files} - {"..", *os.listdir(site)}:
            (site / name).symlink_to(distribution.locate_file(name))
    assert not {"tensorflow", "vrcda_tf"} & set(os.listdir(site))

    manual = (pathlib.Path(__file__).parents[2] / "docs/litert.md").read_text()
    (tmp_path / "caption.py").write_text(re.search(r"```python\n(.*?)```", manual, re.DOTALL)[1])
    Image.open(photos[0]).resize((24, 24)).save(photo := tmp_path / "photo.png")
    done = python("-S", tmp_path / "caption.py", litert_dir / "1", photo, PYTHONPATH=str(site))
    assert done.stdout.decode().strip() == vrcda_tf.load(litert_dir).caption(photo)


def test_mistakes_are_named(vrcda, litert_dir, lite, photos, tmp_path):
    vrcda("caption", f"--model_dir={litert_dir}", "--beam_size=3", "--encoder_precision=float32", photos[0])
    for flag in "--beam_size=5", "--encoder_precision=int8":
        error = vrcda("caption", f"--model_dir={litert_dir}", flag, photos[0], status=1).err
        assert "fixed at export" in error and flag in error
    with pytest.raises(vrcda_tf.UserError, match="up to 9 regions"):
        lite.caption_features(np.ones((10, 12)))
    damaged = shutil.copytree(litert_dir / "1", tmp_path / "damaged")
    content = (damaged / "model.tflite").read_bytes()
    for cut in b"", content[:1000], content[: len(content) // 2]:
        (damaged / "model.tflite").write_bytes(cut)
        assert "is damaged" in vrcda("caption", f"--model_dir={damaged}", photos[0], status=1).err


@pytest.mark.slow
@pytest.mark.parametrize("name", MODELS)
def test_every_model_converts(name, tmp_path):
    assert_decodes_as_tensorflow([untrained(tmp_path / "run", None, name)], tmp_path / "lite")


@pytest.mark.slow
def test_every_way_to_search_with_an_ensemble_converts(tmp_path):
    runs = [untrained(tmp_path / name, None, name) for name in ("vrcda_gc", "updown")]
    blocking = {"block_repeats": True, "block_trigrams": True, "block_bad_endings": True}
    options = Decoding(4, 2, length_penalty=0.7, min_words=2, groups=2, mu=2, prefix="A café", **blocking)
    assert_decodes_as_tensorflow(runs, tmp_path / "lite", options)


@pytest.mark.slow
def test_int8_is_the_default_and_keeps_a_trained_runs_captions(vrcda, tiny_run, photos, evaluated, tmp_path):
    vrcda("export", "--format=litert", f"--run_dir={tiny_run().path}", f"--export_dir={tmp_path}")
    tensors = [tensor for graph in flatbuffer(tmp_path / "1").subgraphs for tensor in graph.tensors]
    assert schema.TensorType.INT8 in [tensor.type for tensor in tensors]
    pairs = zip(vrcda_tf.load(tmp_path).caption(photos), evaluated(tiny_run()), strict=True)
    assert sum([found] == wanted for found, wanted in pairs) >= 6


@pytest.mark.slow
def test_a_plugins_export_runs_without_the_plugin(records, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setitem(plugins._registered["model"], "mine", SoftAttentionCaptioner)
        run = untrained(tmp_path / "run", None, "mine")
        wanted = Predictor.of([run], Decoding()).captions(*records)["captions"].numpy()[0, 0].decode()
        for kind in "saved_model", "litert":
            export(run.path, tmp_path / kind, format=kind, encoder_precision="float32")
    for kind in "saved_model", "litert":
        assert vrcda_tf.load(tmp_path / kind).caption_features(records[0][0]) == wanted
    with pytest.raises(vrcda_tf.UserError, match=r"not with other decoding options.*--plugin"):
        vrcda_tf.load(tmp_path / "saved_model", beam_size=2)
