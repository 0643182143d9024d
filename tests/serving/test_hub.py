"""Runs and exports that are given as `hf://OWNER/NAME`."""

import base64
import hashlib
import http.server
import json
import os
import pathlib
import shlex
import shutil
import subprocess
import sys
import threading

import keras
import numpy as np
import pytest
import tensorflow as tf
from huggingface_hub import constants

import vrcda_tf
from tfrecords_tools import encoders
from vrcda_tf.runs import from_hub
from vrcda_tf.training.plan import plan


class Hub:
    """One repository, `me/open`. Any other is gated."""

    def __init__(self):
        self.commits, self.requests, self.is_private = {}, [], None
        self.is_silent, self.failing, self.stopped = False, None, threading.Event()

    def upload(self, content):
        """Takes a folder, or files' bytes by name. Returns the commit."""
        if not isinstance(content, dict):
            paths = (path for path in pathlib.Path(content).rglob("*") if path.is_file())
            content = {str(path.relative_to(content)): path.read_bytes() for path in paths}
        self.main = f"{len(self.commits) + 10:x}" * 40
        self.commits[self.main] = content
        return self.main

    def answer(self, path):
        """A status, a commit and a body."""
        self.requests.append(path)
        if "me/open" not in path:
            return 401, self.main, b""
        if "/resolve/" in path:
            commit, _, name = path.partition("/resolve/")[2].partition("/")
            return (403, commit, b"") if name == self.failing else (200, commit, self.commits[commit][name])
        commit = next((commit for commit in self.commits if commit in path), self.main)
        if "/tree/" in path:
            listing = [
                {"type": "file", "path": n, "size": len(x), "oid": "0"}
                for n, x in self.commits[commit].items()
            ]
            return 200, commit, json.dumps(listing).encode()
        siblings = [{"rfilename": name} for name in sorted(self.commits[commit])]
        return 200, commit, json.dumps({"id": "me/open", "sha": commit, "siblings": siblings}).encode()

    def receive(self, path, body):
        """The answer to a step of `hf upload`."""
        url = f"{constants.ENDPOINT}/me/open"
        if path.endswith("/repos/create"):
            asked = json.loads(body)
            self.is_private = bool(asked.get("private")) or asked.get("visibility") == "private"
            return {"url": url}
        if "/preupload/" in path:
            modes = {"uploadMode": "regular", "shouldIgnore": False}
            return {"files": [file | modes for file in json.loads(body)["files"]]}
        sent = [line["value"] for line in map(json.loads, body.splitlines()) if line["key"] == "file"]
        commit = self.upload({file["path"]: base64.b64decode(file["content"]) for file in sent})
        return {"commitUrl": f"{url}/commit/{commit}", "commitOid": commit}


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """Hugging Face's routes on loopback."""
    hub = Hub()

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            if hub.is_silent:
                hub.stopped.wait()
                return
            status, commit, body = hub.answer(self.path)
            self.send_response(status)
            self.send_header("Content-Length", len(body))
            self.send_header("X-Repo-Commit", commit)
            self.send_header("ETag", f'"{hashlib.sha1(body).hexdigest()}"')
            if status == 401:
                self.send_header("X-Error-Code", "GatedRepo")
            self.end_headers()
            self.wfile.write(body if self.command == "GET" else b"")

        do_HEAD = do_GET

        def do_POST(self):
            answer = hub.receive(self.path, self.rfile.read(int(self.headers["Content-Length"])))
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps(answer).encode())

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        endpoint = f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setattr(constants, "ENDPOINT", endpoint)
        monkeypatch.setattr(
            constants, "HUGGINGFACE_CO_URL_TEMPLATE", endpoint + "/{repo_id}/resolve/{revision}/{filename}"
        )
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
        yield hub
        hub.stopped.set()
        server.shutdown()


def version(number, content=b"weights"):
    return {f"{number}/export.json": b"{}", f"{number}/model.tflite": content}


def weights(address="hf://me/open"):
    return pathlib.Path(from_hub.folder(address), "model.tflite").read_bytes()


def downloaded(hub):
    return {path.partition(f"{hub.main}/")[2] for path in hub.requests if "/resolve/" in path}


def test_a_litert_export_comes_from_the_hub(vrcda, hub, litert_dir, photos, expected):
    hub.upload(litert_dir)
    assert expected[0] in vrcda("caption", "--model_dir=hf://me/open", photos[0]).out
    assert sum("/api/models/" in path for path in hub.requests) == 1
    assert "hf auth login" in vrcda("caption", "--model_dir=hf://me/gated", photos[0], status=1).err
    assert "hf://OWNER/NAME" in vrcda("caption", "--model_dir=hf://me", photos[0], status=1).err


def test_a_run_on_the_hub_captions_and_is_fine_tuned(hub, run, tiny_data, photos, expected, tmp_path):
    commit = hub.upload(run.path)
    assert vrcda_tf.load("hf://me/open").caption(photos) == expected
    unchanged = {"xe_epochs": 1, "scst_epochs": 0, "min_epoch_updates": 0, "learning_rate": 0, "xla": False}
    hub.requests.clear()
    tuned = vrcda_tf.train(tiny_data, tmp_path / "run", init_from="hf://me/open", **unchanged)
    np.testing.assert_array_equal(*(one.read_weights()["project/kernel"] for one in (tuned, run)))
    assert sum("/api/models/" in path for path in hub.requests) == 1
    hub.upload(version(1))
    resumed = plan([tiny_data.path], tuned.path, {"init_from": "hf://me/open"}).run
    assert tuned.training.init_from == resumed.training.init_from == f"hf://me/open@{commit}"


@pytest.mark.parametrize("beside", [{}, {"run.json": b"{}"}, {"export.json": b"{}"}, version(2)])
@pytest.mark.parametrize("where", ["", "1/"])
def test_a_saved_model_is_refused_before_it_is_downloaded(vrcda, hub, photos, where, beside):
    hub.upload({f"{where}saved_model.pb": b"graph", f"{where}assets.extra/export.json": b"{}", **beside})
    for command in ["caption", photos[0]], ["serve", "--port=0"]:
        assert "holds a SavedModel" in vrcda(*command, "--model_dir=hf://me/open", status=1).err
    assert not downloaded(hub)


def test_a_saved_model_that_is_in_the_cache_is_refused_too(hub):
    commit = hub.upload({"run.json": b"{}"})
    snapshot = pathlib.Path(from_hub.folder("hf://me/open"))
    (snapshot / "saved_model.pb").touch()
    for address in "hf://me/open", f"hf://me/open@{commit}":
        with pytest.raises(vrcda_tf.UserError, match="holds a SavedModel"):
            from_hub.folder(address)


def test_a_runs_keras_encoder_cannot_load_a_saved_model(tmp_path):
    function = tf.function(lambda x: x + 1, [tf.TensorSpec([None, 8, 8, 3])])
    module = tf.Module()
    module.serve = function
    tf.saved_model.save(module, str(tmp_path / "graph"))
    layers = [keras.Input((8, 8, 3)), keras.layers.TFSMLayer(str(tmp_path / "graph"))]
    keras.Sequential(layers).save(tmp_path / "encoder.keras")
    with pytest.raises(vrcda_tf.UserError, match="Keras cannot load"):
        encoders.load(encoders.EncoderSpec.of(tmp_path / "encoder.keras"))


def test_only_what_is_used_is_downloaded(hub):
    hub.upload(version(9) | version(10, b"newest") | {"11/model.tflite": b"unfinished", "README.md": b"."})
    assert weights() == b"newest" and downloaded(hub) == {"10/export.json", "10/model.tflite"}
    hub.requests.clear()
    hub.upload(dict.fromkeys(["run.json", "best-xe.npz", "checkpoints/1.npz", "logs/events"], b"."))
    from_hub.folder("hf://me/open")
    assert downloaded(hub) == {"run.json", "best-xe.npz"}
    hub.upload({"config.json": b"{}", "model.safetensors": b"."})
    with pytest.raises(vrcda_tf.UserError, match="neither a run folder nor a LiteRT export"):
        from_hub.folder("hf://me/open")


def test_a_cached_model_loads_when_the_hub_is_silent(hub, monkeypatch, capsys):
    hub.upload(version(1))
    weights()
    hub.is_silent = True
    monkeypatch.setattr(from_hub, "TIMEOUT_SECONDS", 0.2)
    assert weights() == b"weights" and "cached commit aaaaaaaa" in capsys.readouterr().err
    shutil.rmtree(constants.HF_HUB_CACHE)
    with pytest.raises(vrcda_tf.UserError, match="Could not download me/open"):
        weights()


@pytest.mark.parametrize("failing", version(2))
def test_a_cached_model_loads_after_a_failed_update(hub, failing, monkeypatch):
    hub.upload(version(1, b"old"))
    weights()
    hub.upload(version(1, b"old") | version(2, b"new") | {"2/export.json": b"{ }"})
    hub.failing = failing
    assert weights() == b"old"
    with monkeypatch.context() as offline:
        offline.setattr(constants, "HF_HUB_OFFLINE", True)
        assert weights() == b"old"
    hub.failing = None
    assert weights() == b"new"


def test_a_pinned_address_keeps_its_commit_and_asks_nobody(hub):
    first = hub.upload(version(1, b"old"))
    address = from_hub.pinned("hf://me/open")
    second = hub.upload(version(1, b"new"))
    hub.requests.clear()
    assert address == f"hf://me/open@{first}" and weights(address) == b"old"
    assert from_hub.pinned("hf://me/open", recorded=address) == address and not hub.requests
    assert from_hub.pinned(f"hf://me/open@{second}", recorded=address).endswith(second)
    assert from_hub.pinned("runs/first", recorded=address) == "runs/first"


@pytest.mark.parametrize(
    ("folder", "shared", "withheld"),
    [
        ("lite", [*version(1)], []),
        ("runs/first", ["run.json", "best-xe.npz"], ["results/test.json", "logs/xe/events", "checkpoints/1"]),
    ],
)
def test_the_manuals_upload_is_private_and_has_no_results(hub, tmp_path, folder, shared, withheld):
    for name in shared + withheld:
        (path := tmp_path / folder / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(name)
    manual = (pathlib.Path(__file__).parents[2] / "docs/litert.md").read_text("utf-8").splitlines()
    [line] = [line for line in manual if line.startswith(f"hf upload OWNER/NAME {folder}")]
    _, *arguments = shlex.split(line.replace("OWNER/NAME", "me/open"))
    environment = {"HF_ENDPOINT": constants.ENDPOINT, "HF_HOME": str(tmp_path / "home"), "HF_TOKEN": "mock"}
    environment |= {f"HF_HUB_DISABLE_{name}": "1" for name in ("UPDATE_CHECK", "TELEMETRY", "XET")}
    command = [sys.executable, "-m", "huggingface_hub.cli.hf", *arguments]
    subprocess.run(command, cwd=tmp_path, env=os.environ | environment, check=True)
    assert hub.is_private and sorted(hub.commits[hub.main]) == sorted(shared)
