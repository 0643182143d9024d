"""Runs and exports that are given as `hf://OWNER/NAME`."""

import http.server
import json
import pathlib
import threading

import numpy as np
import pytest
from huggingface_hub import constants

import vrcda_tf


@pytest.fixture
def upload(tmp_path, monkeypatch):
    """Hugging Face's routes on loopback, where all but `me/open` are gated. Gives an upload function."""
    held, commit = {}, "a" * 40

    def put(folder):
        held.update({str(p.relative_to(folder)): p.read_bytes() for p in folder.rglob("*") if p.is_file()})

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            name = self.path.partition(f"/resolve/{commit}/")[2]
            listing = [
                {"type": "file", "path": n, "size": len(x), "oid": f"{hash(n):x}"} for n, x in held.items()
            ]
            info = {"id": "me/open", "sha": commit, "siblings": [{"rfilename": n} for n in held]}
            body = held.get(name) or json.dumps(listing if "/tree/" in self.path else info).encode()
            self.send_response(200 if "me/open" in self.path else 401)
            headers = {"Content-Length": len(body), "X-Repo-Commit": commit, "ETag": f'"{hash(name):x}"'}
            for key, value in (headers | {"X-Error-Code": "GatedRepo"}).items():
                self.send_header(key, value)
            self.end_headers()
            self.wfile.write(body if self.command == "GET" else b"")

        do_HEAD = do_GET

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        endpoint = f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setattr(constants, "ENDPOINT", endpoint)
        monkeypatch.setattr(
            constants, "HUGGINGFACE_CO_URL_TEMPLATE", endpoint + "/{repo_id}/resolve/{revision}/{filename}"
        )
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
        yield put
        server.shutdown()


def test_a_litert_export_comes_from_the_hub(vrcda, upload, litert_dir, photos, expected):
    upload(litert_dir)
    assert expected[0] in vrcda("caption", "--model_dir=hf://me/open", photos[0]).out
    assert "hf auth login" in vrcda("caption", "--model_dir=hf://me/gated", photos[0], status=1).err
    assert "hf://OWNER/NAME" in vrcda("caption", "--model_dir=hf://me", photos[0], status=1).err


def test_a_run_on_the_hub_captions_and_is_fine_tuned(upload, run, tiny_data, photos, expected, tmp_path):
    upload(pathlib.Path(run))
    assert vrcda_tf.load("hf://me/open").caption(photos) == expected
    unchanged = {"xe_epochs": 1, "scst_epochs": 0, "min_epoch_updates": 0, "learning_rate": 0, "xla": False}
    tuned = vrcda_tf.train(tiny_data, tmp_path / "run", init_from="hf://me/open", **unchanged)
    np.testing.assert_array_equal(*(one.read_weights()["project/kernel"] for one in (tuned, run)))
