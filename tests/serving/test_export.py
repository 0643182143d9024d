import json
import os
import re
import shlex
import shutil
import subprocess

import numpy as np
import pytest
import tensorflow as tf
import tensorflow_text
from google.protobuf import text_format
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from tensorflow_serving.config import model_server_config_pb2

import vrcda_tf
from tests.serving.runs import untrained
from tfrecords_tools.io import files
from tfrecords_tools.text.vocabulary import Vocabulary
from vrcda_tf.decoding.options import Decoding
from vrcda_tf.evaluation import stored as evaluations
from vrcda_tf.evaluation.metrics import Scores
from vrcda_tf.exporting import deployment, exporter, publishing, saved_model, warm_up
from vrcda_tf.inference import signatures
from vrcda_tf.inference.export_folder import Export
from vrcda_tf.inference.model import MAX_BATCH_SIZE
from vrcda_tf.inference.predictor import Predictor
from vrcda_tf.runs.run import Run


def test_export_adds_the_next_version_with_its_record(vrcda, feature_run, tmp_path):
    run_dir, folder = shutil.copytree(feature_run.path, tmp_path / "run"), tmp_path / "my export"
    run, settings = Run.open(run_dir), evaluations.Settings(Decoding(), "best", "float32", None)
    scores = Scores({"CIDEr": 0.61}, {}, {}, "ptb", [str(tmp_path)])
    evaluations.write(run, "test", settings, evaluations.digest(run, "best"), {1: "a dog"}, scores)
    evaluations.write(run, "val", settings, "the digest of older weights", {1: "a dog"}, scores)
    (folder / "9").mkdir(parents=True)
    for name in deployment.CONFIGS:
        (folder / name).write_text("mine")
    printed = vrcda("export", f"--run_dir={run_dir}", f"--export_dir={folder}", "--beam_size=2").out

    assert f"Wrote {folder / '10'}, which captions features of width 12" in printed
    assert sorted(os.listdir(folder)) == ["10", "9", "batching.config", "models.config"]
    assert (folder / "models.config").read_text() == "mine"
    stored = json.loads((folder / "10/assets.extra/export.json").read_text())
    [record] = stored["record"]["runs"]
    assert (stored["decoding"]["beam_size"], record["name"]) == (2, os.path.basename(run_dir))
    current = {split: evaluation["scores"] for split, evaluation in record["evaluations"].items()}
    assert current == {"test": {"CIDEr": 0.61, "tokenizer": "ptb"}}
    docker = shlex.split(next(line for line in printed.splitlines() if "docker run" in line))
    assert f"{folder}:/models/vrcda:ro" in docker and "--rest_api_timeout_in_ms=600000" in docker
    assert (folder / "batching.config").read_text() == "mine" and "amd64" in printed


def test_a_users_config_that_splits_requests_of_features_is_refused_and_kept(vrcda, feature_run, tmp_path):
    deployment.write_configs(str(tmp_path), takes_photos=True)
    config = tmp_path / "batching.config"
    config.write_text(edited := config.read_text().replace("2000", "500"))
    refusal = vrcda("export", f"--run_dir={feature_run.path}", f"--export_dir={tmp_path}", status=1).err
    assert "enable_large_batch_splitting" in refusal and config.read_text() == edited
    config.write_text(edited.replace("enable_large", "# enable_large"))
    deployment.require_safe_batching(str(tmp_path), takes_photos=False)


@pytest.mark.parametrize("interruption", [KeyboardInterrupt, OSError("No space left on device")])
def test_a_version_appears_whole_or_not_at_all(interruption, vrcda, feature_run, tmp_path, monkeypatch):
    seen = []

    def fail(*_):
        seen.extend(os.listdir(tmp_path))
        raise interruption

    monkeypatch.setattr(saved_model, "_save_graph", lambda *_, **__: None)
    monkeypatch.setattr(saved_model, "require_servable", lambda *_: None)
    monkeypatch.setattr(warm_up, "write", fail)  # The last file.
    status = 130 if interruption is KeyboardInterrupt else 1
    vrcda("export", f"--run_dir={feature_run.path}", f"--export_dir={tmp_path}", status=status)
    assert seen and not [name for name in seen if name.isdecimal()]
    assert not os.listdir(tmp_path)


def test_a_killed_exports_folder_is_cleared_and_a_running_ones_is_not(tmp_path):
    (killed := tmp_path / ".abc.unfinished/version").mkdir(parents=True)
    with publishing.staging(str(tmp_path)) as running:
        assert not killed.parent.exists()
        with publishing.staging(str(tmp_path)) as other:
            assert os.path.isdir(running) and os.path.isdir(other)
    assert not os.listdir(tmp_path)


def test_an_upload_is_hidden_until_all_of_it_has_arrived(export_dir, monkeypatch):
    store, events = "ram://uploads", []
    create, rename = files.create, files.rename
    monkeypatch.setattr(files, "create", lambda path: events.append(("upload", path)) or create(path))
    monkeypatch.setattr(files, "rename", lambda path, to: events.append(("move", to)) or rename(path, to))
    assert publishing.publish(str(export_dir / "1"), store) == f"{store}/1"

    names = files.walk(str(export_dir / "1"))
    assert [kind for kind, _ in events] == ["upload"] * len(names) + ["move"] * len(names)
    assert all(path.startswith(f"{store}/.") for _, path in events[: len(names)])
    assert [os.path.basename(path) for _, path in events[-2:]] == ["saved_model.pb", "export.json"]
    assert files.listdir(store) == ["1"] and files.walk(f"{store}/1") == names


def test_a_path_may_hold_a_tilde_brackets_and_commas(vrcda, feature_run, records, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    shutil.copytree(feature_run.path, tmp_path / "lr=0.1,w=32")
    vrcda("export", "--run_dir=~/lr=0.1,w=32", "--export_dir=~/exp [v1]/a,b")
    assert (tmp_path / "exp [v1]/a,b/1/saved_model.pb").exists()
    wanted = Predictor.of([feature_run], Decoding()).captions(*records)["captions"].numpy()[0, 0]
    assert vrcda_tf.load("~/exp [v1]/a,b").caption_features(records[0][0]) == wanted.decode()


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (tf.function(lambda x: x + 1, jit_compile=True), "XLA"),
        (lambda x: tf.numpy_function(abs, [x], tf.float32), "PyFunc"),
        (lambda x: tensorflow_text.case_fold_utf8(tf.strings.as_string(x)), "CaseFoldUTF8"),
    ],
)
def test_a_graph_that_tf_serving_cannot_run_is_refused(function, cause, feature_run, tmp_path, monkeypatch):
    signature = tf.function(lambda x: {"y": function(x)}, [tf.TensorSpec([None])], autograph=False)
    monkeypatch.setattr(signatures, "build", lambda *_, **__: signature)
    with pytest.raises(vrcda_tf.UserError, match=cause):
        exporter.export([feature_run], str(tmp_path))
    assert not os.listdir(tmp_path)


def test_an_export_can_lie_in_another_file_system(feature_run, records, feature_export):
    assert exporter.export([feature_run], "ram://exports").path == "ram://exports/1"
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


def test_the_batching_config_takes_the_clients_largest_request(export_dir):
    """The wheel of TF Serving's API lacks `BatchingParameters`, so this reads the text."""
    lines = (export_dir / "batching.config").read_text().splitlines()
    config = dict(re.match(r"(\w+)(?::| \{ value:) (\w+)", line).groups() for line in lines if line[0] != "#")
    assert config["enable_large_batch_splitting"] == config["pad_variable_length_inputs"] == "true"
    queue = int(config["max_enqueued_batches"]) * int(config["max_execution_batch_size"])
    assert MAX_BATCH_SIZE <= int(config["max_batch_size"]) <= queue


@pytest.mark.parametrize("first", [0.0, 0.7])
def test_tf_servings_padding_changes_no_caption(first, model, records):
    """It pads a request's features with their first value, to the most regions in the batch."""
    for features in records[0].numpy()[:3, :4].copy():
        features[0, 0] = first
        padded = np.pad(features, [(0, 5), (0, 0)], constant_values=first)
        [(caption, log_prob)], [wanted] = (
            next(model.ranked_features([x])).n_best for x in (padded, features)
        )
        assert (caption, log_prob) == (wanted[0], pytest.approx(wanted[1], abs=1e-4))


@given(
    arrays(np.float32, st.tuples(st.integers(1, 4), st.integers(1, 2)), elements=st.sampled_from([0, 1, 2]))
)
def test_which_rows_are_padding(rows):
    varied = [n for n, row in enumerate(rows) if len(set(row)) > 1]
    wanted = [bool(row.any()) and (not varied or n <= varied[-1]) for n, row in enumerate(rows)]
    assert signatures.region_mask(rows[None]).numpy()[0].tolist() == (
        wanted if any(wanted) else [True] * len(rows)
    )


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
    options = Decoding(prefix="一只狗red t-shirt跑", max_words=6)
    exporter.export([run], str(tmp_path / "export"), options)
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
        (new, f"--run_dir={run.path}", "--style=poem"): "no style named 'poem'",
        (f"--run_dir={run.path}", f"--export_dir={tmp_path}"): "holds other files (notes.txt)",
        (f"--run_dir={run.path}", f"--export_dir={tmp_path / 'notes.txt'}"): "is a file",
        (f"--run_dir={run.path}", f"--export_dir={export_dir / '1'}"): "is one version",
        (f"--run_dir={run.path}", "--export_dir="): "is empty",
        (new, "--encoder_precision=int8"): "give --format=litert",
        (new, "--format=litert", "--encoder_precision=bfloat16"): "LiteRT has no bfloat16",
        (new, "--format=litert", "--top_p=0.9"): "no op for seeded sampling",
        (f"--export_dir={export_dir}", "--format=litert"): "an --export_dir of its own",
    }.items():
        assert cause in vrcda("export", *flags, status=1).err
    assert os.listdir(tmp_path) == ["notes.txt"]
