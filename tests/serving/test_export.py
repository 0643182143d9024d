import json
import os
import shlex
import shutil
import subprocess

import pytest
import tensorflow as tf
from google.protobuf import text_format
from tensorflow_serving.config import model_server_config_pb2

import vrcda_tf
from tests.serving.runs import untrained
from tfrecords_tools.io import storage
from tfrecords_tools.text.vocabulary import Vocabulary
from vrcda_tf.exporting import deployment, saved_model
from vrcda_tf.inference.export_folder import Export


def test_export_adds_the_next_version_with_its_record(vrcda, feature_run, tmp_path):
    run_dir, folder = shutil.copytree(feature_run.path, tmp_path / "run"), tmp_path / "my export"
    storage.write_json(str(run_dir / "results/test-scores.json"), {"scores": {"CIDEr": 0.61}})
    (folder / "9").mkdir(parents=True)
    for name in deployment.CONFIGS:
        (folder / name).write_text("mine")
    printed = vrcda("export", f"--run_dir={run_dir}", f"--export_dir={folder}", "--beam_size=2").out

    assert f"Wrote {folder / '10'}, which captions features of width 12" in printed
    assert sorted(os.listdir(folder)) == ["10", "9", "batching.config", "models.config"]
    assert (folder / "models.config").read_text() == "mine"
    stored = json.loads((folder / "10/assets.extra/export.json").read_text())
    [record] = stored["record"]["runs"]
    assert (stored["decoding"]["beam_size"], record["run_dir"]) == (2, str(run_dir))
    assert record["evaluations"] == {"test": {"scores": {"CIDEr": 0.61}}}
    docker = shlex.split(next(line for line in printed.splitlines() if "docker run" in line))
    assert f"{folder}:/models/vrcda:ro" in docker and "--enable_batching" not in docker


@pytest.mark.parametrize("interruption", [KeyboardInterrupt, OSError("No space left on device")])
def test_a_version_appears_whole_or_not_at_all(interruption, vrcda, feature_run, tmp_path, monkeypatch):
    seen = []

    def fail(*_):
        seen.extend(os.listdir(tmp_path))
        raise interruption

    monkeypatch.setattr(saved_model, "_save_graph", lambda *_: None)
    monkeypatch.setattr(deployment, "write_warm_up", fail)  # The last file.
    status = 130 if interruption is KeyboardInterrupt else 1
    vrcda("export", f"--run_dir={feature_run.path}", f"--export_dir={tmp_path}", status=status)
    assert seen and not [name for name in seen if name.isdecimal()]
    assert sorted(os.listdir(tmp_path)) == ["batching.config", "models.config"]


def test_an_export_can_lie_in_another_file_system(feature_run, records, feature_export):
    assert saved_model.export([feature_run], "ram://exports").path == "ram://exports/1"
    features = records[0].numpy()[0]
    here, there = (
        vrcda_tf.load(path).caption_features(features) for path in (feature_export, "ram://exports")
    )
    assert here == there


def test_the_weights_are_stored_once(export_dir, run):
    stored = tf.train.list_variables(str(export_dir / "1/variables/variables"))
    encoder = [(8, 8, 3, 12), (12,)]
    wanted = [array.shape for array in run.read_weights().values()] + encoder
    assert sorted(tuple(shape) for name, shape in stored if "VARIABLE_VALUE" in name) == sorted(wanted)


def test_the_config_names_the_folder_that_the_docker_line_mounts(export_dir):
    config = model_server_config_pb2.ModelServerConfig()
    [model] = text_format.Parse((export_dir / "models.config").read_text(), config).model_config_list.config
    assert (model.name, model.model_platform) == ("vrcda", "tensorflow")
    docker = deployment.instructions(str(export_dir), Export.open(str(export_dir / "1"))).splitlines()[1]
    assert f"-v {export_dir}:{model.base_path}:ro" in docker
    assert f"--enable_batching --batching_parameters_file={model.base_path}/batching.config" in docker


@pytest.mark.skipif(not shutil.which("curl"), reason="needs curl")
def test_the_printed_requests_work(export_dir, url, feature_export, feature_url, photos, expected, tmp_path):
    def try_it(folder, address):
        line = deployment.instructions(str(folder), Export.open(str(folder / "1"))).splitlines()[-1]
        line = line.replace("http://localhost:8501", address)
        return json.loads(subprocess.check_output(line, shell=True, cwd=tmp_path))["predictions"]

    shutil.copy(photos[0], tmp_path / "photo.jpg")
    assert [row["caption"] for row in try_it(export_dir, url)] == expected[:1]
    assert [sorted(row) for row in try_it(feature_export, feature_url)] == [["caption", "log_prob"]]


def test_chinese_is_joined_without_spaces(photos, tiny_data, tmp_path):
    vocabulary = Vocabulary.build([[*"一只狗在草地上跑", "t-shirt", "red"]], tokenizer="characters")
    run = untrained(tmp_path / "run", tiny_data.encoder, "updown", vocabulary=vocabulary)
    options = saved_model.Decoding(prefix="一只狗red t-shirt跑", max_words=6)
    saved_model.export([run], str(tmp_path / "export"), options)
    caption = vrcda_tf.load(tmp_path / "export").describe(photos[0])
    assert (caption.text, caption.words) == ("一只狗red t-shirt跑", [*"一只狗", "red", "t-shirt", "跑"])


def test_mistakes_are_named_and_write_nothing(vrcda, run, feature_run, export_dir, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    new = f"--export_dir={tmp_path / 'new'}"
    for flags, cause in {
        (new, "--run_dir="): "--run_dir is empty",
        (new, f"--run_dir={export_dir}"): "is not a run folder",
        (new, f"--run_dir={run.path},{feature_run.path}"): "imported features",
        (new, f"--run_dir={run.path}", "--checkpoint=scst"): "best-scst.npz does not exist",
        (new, f"--run_dir={run.path}", "--prefix=a zebra"): "'zebra'",
        (f"--run_dir={run.path}", f"--export_dir={tmp_path}"): "holds other files (notes.txt)",
        (f"--run_dir={run.path}", f"--export_dir={tmp_path / 'notes.txt'}"): "is a file",
        (f"--run_dir={run.path}", f"--export_dir={export_dir / '1'}"): "is one version",
        (f"--run_dir={run.path}", "--export_dir="): "is empty",
    }.items():
        assert cause in vrcda("export", *flags, status=1).err
    assert os.listdir(tmp_path) == ["notes.txt"]
