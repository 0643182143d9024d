"""`vrcda serve`, through real sockets."""

import base64
import contextlib
import dataclasses
import http.client
import io
import json
import logging
import pathlib
import re
import shutil
import signal
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image
from prometheus_client.parser import text_string_to_metric_families

import vrcda_tf
from tests.serving import odd_photos
from tests.serving.conftest import serving
from tests.serving.runs import untrained
from tests.serving.test_loader import graph_of
from tfrecords_tools.io.errors import UserError
from vrcda_tf.exporting.exporter import export
from vrcda_tf.serving import wire
from vrcda_tf.serving.service import Limits
from vrcda_tf.serving.versions import Version, Versions

MODEL = "/v1/models/vrcda"
HTTP = httpx.Client(timeout=120)


def b64(photo):
    return {"b64": base64.b64encode(photo if isinstance(photo, bytes) else photo.read_bytes()).decode()}


def predict(url, *photos):
    return HTTP.post(f"{url}{MODEL}:predict", json={"instances": list(map(b64, photos))})


def captions(response):
    assert response.status_code == 200, response.text
    return [row["caption"] for row in response.json()["predictions"]]


def error(response, status):
    assert (response.status_code, list(response.json())) == (status, ["error"])
    return response.json()["error"]


def wait_until(condition):
    deadline = time.monotonic() + 240
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


class Gate:
    """Stands for `Versions`. Its model notes each batch's size, and waits until the gate is open."""

    def __init__(self, versions):
        self.batches, self.open, servable = [], threading.Event(), versions.current.servable

        def gated(function):
            def call(image_bytes):
                self.batches.append(len(image_bytes))
                self.open.wait(120)
                return function(image_bytes=image_bytes)

            return call

        functions = {name: gated(function) for name, function in servable.functions.items()}
        self.current, self.watch = Version(1, dataclasses.replace(servable, functions=functions)), bool


def test_caption_takes_a_raw_photo_or_a_form(url, photos, expected):
    for photo, caption in zip(photos[:3], expected, strict=False):
        content = photo.read_bytes()
        [row] = predict(url, photo).json()["predictions"]
        for body in [
            {"content": content},
            {"content": content, "headers": {"Content-Type": "application/x-www-form-urlencoded"}},  # curl's.
            {"files": {"any name": ("照片.jpg", content)}, "data": {"submit": "Send"}},
        ]:
            answer = HTTP.post(f"{url}/caption", **body).json()
            assert answer == {"caption": caption, "log_prob": pytest.approx(row["log_prob"])}


def test_a_body_on_the_wrong_route_or_in_the_wrong_form_is_told_what_to_do(url, feature_url, photos):
    content, form = photos[0].read_bytes(), {"Content-Type": "multipart/form-data; boundary=x"}
    for path, body, remedy in [
        (f"{MODEL}:predict", {"content": content}, "/caption"),
        (f"{MODEL}:predict", {"content": content + b"[" * 200_000}, "/caption"),
        (f"{MODEL}:predict", {"files": {"photo": content}}, "/caption"),
        ("/caption", {"json": {"instances": [b64(content)]}}, ":predict"),
        ("/caption", {"files": {"a": content, "b": content}}, "Too many files"),
        ("/caption", {"files": {"photo": (None, "dog.jpg")}}, "has no file"),
        ("/caption", {"content": content, "headers": form}, "curl -F"),
        ("/caption", {"content": content, "headers": {"Content-Type": "multipart/form-data"}}, "curl -F"),
        ("/caption", {}, "is empty"),
        ("/caption", {"content": b"dog.jpg"}, "not a JPEG"),
    ]:
        assert remedy in error(HTTP.post(url + path, **body), 400)
    assert "imported features" in error(HTTP.post(f"{feature_url}/caption", content=content), 400)


def test_a_decoding_option_in_a_request_is_refused(url, photos, expected):
    content, instances = photos[0].read_bytes(), {"instances": [b64(photos[0])]}
    for path, body in [
        (f"{MODEL}:predict", {"json": instances | {"beam_size": 5}}),
        (f"{MODEL}:predict", {"json": instances | {"parameters": {"beam_size": 5}}}),
        (f"{MODEL}:predict", {"json": {"instances": [b64(content) | {"beam_size": 5}]}}),
        (f"{MODEL}:predict", {"json": {"inputs": {"image_bytes": [b64(content)], "beam_size": [5]}}}),
        (f"{MODEL}:predict?beam_size=5", {"json": instances}),
        ("/caption?beam_size=5", {"content": content}),
        ("/caption", {"files": {"photo": content}, "data": {"beam_size": "5"}}),
    ]:
        assert "give --beam_size to `vrcda serve`" in error(HTTP.post(url + path, **body), 400)
    assert captions(HTTP.post(f"{url}{MODEL}:predict", json=instances | {"id": 7})) == expected[:1]


def test_health_metrics_and_the_access_log(versions, photos, capsys):
    with serving(versions, access_log=True) as url:
        assert HTTP.get(f"{url}/health").json() == {"status": "ok", "version": 1}
        captions(predict(url, *photos[:3]))
        error(HTTP.post(f"{url}/caption", content=b"junk"), 400)
        error(HTTP.get(f"{url}/no%0Awhere"), 404)
        families = text_string_to_metric_families(HTTP.get(f"{url}/metrics").text)
    values = {(s.name, *s.labels.values()): s.value for family in families for s in family.samples}
    assert {key[1:]: value for key, value in values.items() if key[0] == "vrcda_requests_total"} == {
        ("health", "200"): 1,
        ("predict", "200"): 1,
        ("caption", "400"): 1,
        ("other", "404"): 1,
    }
    assert values["vrcda_request_seconds_sum", "predict"] > 0
    gauges = ("batch_size_count", "batch_size_sum", "model_version", "images_in_flight", "pixels_in_flight")
    assert [values[f"vrcda_{name}",] for name in gauges] == [1, 3, 1, 0, 0]
    assert re.findall(r"(?m)^\S+ 127\.0\.0\.1 (.*) \d+ ms$", capsys.readouterr().err) == [
        "GET /health 200",
        f"POST {MODEL}:predict 200",
        "POST /caption 400",
        "GET /no%0Awhere 404",
        "GET /metrics 200",
    ]
    with serving(versions) as url:
        HTTP.get(f"{url}/health")
    assert "/health" not in capsys.readouterr().err


def test_photos_wait_while_others_hold_the_pixels(versions, photos, expected, monkeypatch):
    with Image.open(photos[0]) as image:
        monkeypatch.setattr("tfrecords_tools.io.photos.MAX_PIXELS", 3 * image.width * image.height)
    gate = Gate(versions)
    with serving(gate) as url, ThreadPoolExecutor(3) as pool:
        try:
            waiting = [pool.submit(predict, url, *photos[:5]), pool.submit(predict, url, *photos[5:])]
            wait_until(lambda: "vrcda_images_in_flight 8.0" in HTTP.get(f"{url}/metrics").text)
        finally:
            gate.open.set()
        assert [caption for future in waiting for caption in captions(future.result())] == expected
        assert sorted(gate.batches) == [2, 3, 3]
        assert error(predict(url, *photos[:4], b"junk"), 400).startswith("Instance 4: ")


def test_it_starts_with_the_newest_version_that_loads(feature_export, tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("HOME", str(tmp_path))
    folder = shutil.copytree(feature_export, tmp_path / "a,b [v1]")
    shutil.copytree(folder / "1", folder / "2")
    (folder / "2" / "saved_model.pb").write_bytes(b"junk")
    versions = Versions("~/a,b [v1]", {})
    assert [(x["version"], x["state"]) for x in versions.statuses()] == [("2", "END"), ("1", "AVAILABLE")]
    versions.refresh(str(folder))
    assert capsys.readouterr().err.count(f"Version 2 is not served: {folder}/2 is damaged") == 1
    (folder / "1" / "saved_model.pb").write_bytes(b"junk")
    with pytest.raises(UserError, match="/2 is damaged"):
        Versions(folder, {})


def test_rows_and_columns_with_names_or_without(url, photos, records, expected):
    images, features = [b64(photo) for photo in photos], records[0].numpy().tolist()

    def ask(**body):
        return HTTP.post(f"{url}{MODEL}:predict", json=body)

    for signature, name, values in ("", "image_bytes", images), ("features", "features", features):
        for instances in values, [{name: value} for value in values]:
            assert captions(ask(signature_name=signature, instances=instances)) == expected
        for inputs in values, {name: values}:
            outputs = ask(signature_name=signature, inputs=inputs).json()["outputs"]
            assert outputs["caption"] == expected and len(outputs["log_prob"]) == 8


@pytest.mark.parametrize("kind", [None, "text/plain", "application/x-www-form-urlencoded"])
def test_any_content_type(kind, url, photos, expected):
    body, headers = json.dumps({"instances": [b64(photos[0])]}), {"Content-Type": kind} if kind else {}
    response = HTTP.post(f"{url}{MODEL}/versions/1:predict", content=body, headers=headers)
    assert captions(response) == expected[:1]


def test_status_and_metadata(url, export_dir):
    available = {"version": "1", "state": "AVAILABLE", "status": {"error_code": "OK", "error_message": ""}}
    for model in MODEL, f"{MODEL}/versions/1":
        assert HTTP.get(url + model).json() == {"model_version_status": [available]}
        metadata = HTTP.get(f"{url}{model}/metadata").json()
        assert metadata["model_spec"] == {"name": "vrcda", "signature_name": "", "version": "1"}
    signatures = metadata["metadata"]["signature_def"]["signature_def"]
    assert signatures.keys() == {"serving_default", "features", "details"}
    for name, described in signatures.items():
        for side in "inputs", "outputs":
            stored = getattr(graph_of(export_dir / "1").signature_def[name], side)
            assert {
                k: [int(d["size"]) for d in v["tensor_shape"]["dim"]] for k, v in described[side].items()
            } == {k: [d.size for d in v.tensor_shape.dim] for k, v in stored.items()}
    assert signatures["serving_default"]["outputs"]["caption"]["dtype"] == "DT_STRING"


def test_wrong_routes_have_tf_servings_statuses(url):
    for method, path, status in [
        ("GET", "/v1/models/other", 404),
        ("GET", f"{MODEL}/versions/2", 404),
        ("GET", f"{MODEL}/versions/2/metadata", 404),
        ("POST", "/v1/models/other:predict", 404),
        ("POST", f"{MODEL}/labels/stable:predict", 400),
        ("POST", f"{MODEL}:classify", 400),
        ("GET", f"{MODEL}:predict", 400),
        ("GET", "/elsewhere", 404),
    ]:
        assert error(HTTP.request(method, url + path), status)


def test_odd_photos_are_captioned_and_bad_ones_named(url, model, photos):
    odd, plain = zip(*odd_photos.GOOD.values(), strict=True)
    assert captions(predict(url, *odd)) == model.caption(plain)
    for name, (content, cause) in odd_photos.BAD.items():
        message = error(predict(url, photos[0], content), 413 if name == "huge.png" else 400)
        assert message.startswith("Instance 1: ") and cause in message


def test_junk_gets_400_with_its_cause(url):
    for body, cause in {
        b"": "JSON Parse error",
        b"\xff\xd8\xff": "JSON Parse error",
        b"[" * 50_000: "JSON Parse error",
        b"[]": "a JSON object",
        b"{}": "exactly one of",
        b'{"instances": [1], "inputs": [1]}': "exactly one of",
        b'{"instances": []}': "one value for each image",
        b'{"instances": ["dog.jpg"]}': "base64",
        b'{"instances": [{"b64": "\\u00e9?"}]}': "Unable to base64 decode",
        b'{"instances": [{"image": {"b64": ""}}]}': "named image_bytes",
        b'{"signature_name": "\\ud83d", "instances": [1]}': "not found in signature def",
        b'{"signature_name": "features", "instances": [[[1, 2]]]}': "not [1, 2]",
        b'{"signature_name": "features", "instances": [[[NaN,1,1,1,1,1,1,1,1,1,1,1]]]}': "NaN",
        b'{"signature_name": "features", "instances": [[[1e99,1,1,1,1,1,1,1,1,1,1,1]]]}': "infinity",
    }.items():
        assert cause in error(HTTP.post(f"{url}{MODEL}:predict", content=body), 400)


KEYS = st.sampled_from(["b64", "image_bytes", "features"])
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=8),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=2),
)


@settings(max_examples=150)
@given(st.sampled_from(["instances", "inputs"]), st.sampled_from(["", "features", "details", 1]), VALUES)
def test_no_json_makes_it_fail(url, form, signature, value):
    body = json.dumps({"signature_name": signature, form: value})
    assert error(HTTP.post(f"{url}{MODEL}:predict", content=body), 400)


def test_what_is_past_a_limit_gets_413(versions, photos, expected):
    with serving(versions, Limits(queue_size=4, max_body_mb=1)) as url:
        with contextlib.closing(http.client.HTTPConnection(url.removeprefix("http://"))) as connection:
            connection.request("POST", f"{MODEL}:predict", headers={"Content-Length": "1000001"})
            assert connection.getresponse().status == 413  # Before any of the body is sent.
        unannounced = (b" " * 100_000 for _ in range(11))
        assert "over 1 MB" in error(HTTP.post(f"{url}{MODEL}:predict", content=unannounced), 413)
        assert "over 4 images" in error(predict(url, *photos[:5]), 413)
        assert error(HTTP.post(f"{url}{MODEL}:predict", content="[" * (wire.MAX_CONTAINERS + 1)), 413)
        assert captions(predict(url, *photos[:4])) == expected[:4]


def test_requests_are_batched_and_a_full_queue_gets_503(versions, photos, expected):
    gate = Gate(versions)
    with serving(gate, Limits(batch_size=5, queue_size=8)) as url, ThreadPoolExecutor(8) as pool:
        try:
            waiting = [pool.submit(predict, url, photos[0])]
            wait_until(lambda: gate.batches)
            waiting += [pool.submit(predict, url, photo) for photo in photos[1:]]
            wait_until(lambda: HTTP.post(f"{url}{MODEL}:predict").status_code == 503)
            assert "queue is full" in error(refused := predict(url, photos[0]), 503)
            assert refused.headers["Retry-After"] and HTTP.get(url).is_success
            time.sleep(0.5)  # For the last photos to be checked, and join the queue.
        finally:
            gate.open.set()
        assert [captions(future.result())[0] for future in waiting] == expected
        assert gate.batches == [1, 5, 2]
        assert captions(predict(url, *photos)) == expected


def test_senders_that_stall_or_leave_hold_up_nobody(versions, photos, expected):
    with serving(versions, Limits(queue_size=1)) as url, contextlib.ExitStack() as senders:
        for _ in range(8):
            sender = senders.enter_context(socket.create_connection(("127.0.0.1", httpx.URL(url).port)))
            sender.sendall(
                f"POST {MODEL}:predict HTTP/1.1\r\nHost: x\r\nContent-Length: 99\r\n\r\n{{".encode()
            )
        assert captions(predict(url, photos[0])) == expected[:1]
        senders.close()
        assert captions(predict(url, photos[1])) == expected[1:2]


def test_a_new_version_takes_over_and_no_request_is_dropped(feature_export, records, tmp_path):
    folder = shutil.copytree(feature_export, tmp_path / "export")
    body, seen, done = {"instances": records[0].numpy().tolist()}, [], threading.Event()

    def keep_asking():
        while not done.wait(0.05):
            seen.append(tuple(captions(HTTP.post(f"{url}{MODEL}:predict", json=body))))

    def states():
        return {x["version"]: x["state"] for x in HTTP.get(url + MODEL).json()["model_version_status"]}

    with serving(Versions(folder, {})) as url, ThreadPoolExecutor() as pool:
        asking = pool.submit(keep_asking)
        try:
            shutil.copytree(folder / "1", tmp_path / "2", ignore=shutil.ignore_patterns("variables.data*"))
            (tmp_path / "2").rename(folder / "2")
            wait_until(lambda: states() == {"2": "END", "1": "AVAILABLE"})
            export([untrained(tmp_path / "run", None, "updown", seed=1)], str(folder))
            wait_until(lambda: states() == {"3": "AVAILABLE", "2": "END", "1": "END"})
            wait_until(lambda: asking.done() or len(set(seen)) == 2)
        finally:
            done.set()
        asking.result()
    assert seen == sorted(seen, key=seen.index) and seen[0] != seen[-1]


def test_mistakes_are_named(vrcda, url):
    for flag, cause in {
        "--port=0 --model_dir=": "--model_dir is empty",
        f"--port={httpx.URL(url).port}": "Address already in use",
        "--port=70000": "from 0 to 65535",
        "--host=": "--host is empty",
        "--queue_size=0": "--queue_size must be",
    }.items():
        assert cause in vrcda("serve", *flag.split(), status=1).err


@contextlib.contextmanager
def command(*flags, stop=signal.SIGTERM):
    """`vrcda serve` in a process of its own. Yields its URL and the process."""
    arguments = [sys.executable, "-m", "vrcda_tf", "serve", "--port=0", *flags]
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        try:
            yield re.search(r"http://127\.0\.0\.1:\d+", process.stdout.readline())[0], process
        finally:
            process.send_signal(stop)
        told = process.communicate(timeout=120)[1]
    assert told.startswith("Loading ") and "Traceback" not in told


@pytest.mark.slow
@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_the_command_serves_a_run_on_loopback_until_it_is_stopped(stop, run, photos, evaluated):
    with command(f"--model_dir={run.path}", "--beam_size=1", stop=stop) as (url, _):
        assert captions(predict(url, *photos)) == [best for [best] in evaluated(run, beam_size=1)]
        assert "caption" in HTTP.get(f"{url}{MODEL}/metadata").text


@pytest.mark.slow
def test_the_command_runs_the_encoder_in_int8(run, photos, model):
    with command(f"--model_dir={run.path}", "--encoder_precision=int8") as (url, _):
        served = [row["log_prob"] for row in predict(url, *photos).json()["predictions"]]
        assert HTTP.post(f"{url}/explain", content=photos[0].read_bytes()).json()["explanation"]["grid"]
        for name, (content, cause) in odd_photos.BAD.items():
            assert cause in error(predict(url, content), 413 if name == "huge.png" else 400)
    in_int8 = vrcda_tf.load(run.path, encoder_precision="int8")
    assert served == pytest.approx([caption.log_prob for caption in in_int8.describe(photos)], abs=1e-4)
    assert served != pytest.approx([caption.log_prob for caption in model.describe(photos)], abs=1e-4)


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_many_79_megapixel_photos_at_once_stay_under_2_5_gb(export_dir):
    size, files = (8888, 8888), [io.BytesIO(), io.BytesIO()]
    Image.new("RGBA", size, (200, 30, 30, 128)).save(files[0], "PNG", compress_level=1)
    Image.new("RGB", size, "green").save(files[1], "JPEG")
    png, jpeg = (file.getvalue() for file in files)
    with command(f"--model_dir={export_dir}") as (url, process), ThreadPoolExecutor(12) as pool:
        asked = [
            *(
                pool.submit(HTTP.post, f"{url}/caption", content=body)
                for body in [png] * 4 + [png[:-999]] * 4
            ),
            pool.submit(HTTP.post, f"{url}/explain", content=png),
            pool.submit(predict, url, jpeg, jpeg),
        ]
        assert [future.result().status_code for future in asked] == [200] * 4 + [400] * 4 + [200] * 2
        status = pathlib.Path(f"/proc/{process.pid}/status").read_text()
    peak = 1024 * int(re.search(r"VmHWM:\s*(\d+)", status)[1])
    print(f"The server's peak memory was {peak / 1e9:.2f} GB.")
    assert peak < 2.5e9


def test_a_server_leaves_its_programs_logs_open(versions, tmp_path):
    with contextlib.closing(logging.FileHandler(tmp_path / "log", "w")) as handler, serving(versions):
        handler.handle(logging.makeLogRecord({"msg": "still here"}))
    assert (tmp_path / "log").read_text() == "still here\n"
