"""The client against `vrcda serve`, a gRPC server built from the official stubs, and TF Serving itself."""

import contextlib
import http.server
import shutil
import socket
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

import grpc
import numpy as np
import pytest
import tensorflow as tf
from tensorflow_serving.apis import get_model_metadata_pb2, predict_pb2, prediction_service_pb2_grpc

from tests.serving import odd_photos
from tests.serving.test_loader import graph_of
from vrcda_tf import Client, UserError
from vrcda_tf.serving import client
from vrcda_tf.serving.transports import Address

Code = grpc.StatusCode


class StubServer(prediction_service_pb2_grpc.PredictionServiceServicer):
    """Runs a version in a bare session. `before` may look at each request, and fail it."""

    def __init__(self, version):
        self.signatures, self.before = graph_of(version).signature_def, lambda request, context: None
        self.session = tf.compat.v1.Session(graph=tf.Graph())
        with self.session.graph.as_default():
            tf.compat.v1.saved_model.load(self.session, ["serve"], str(version))
        self.server = grpc.server(ThreadPoolExecutor(4))
        prediction_service_pb2_grpc.add_PredictionServiceServicer_to_server(self, self.server)
        self.url = f"grpc://127.0.0.1:{self.server.add_insecure_port('127.0.0.1:0')}"
        self.server.start()

    def Predict(self, request, context):
        self.before(request, context)
        spec = request.model_spec
        if spec.name != "vrcda" or spec.version.value > 1:
            context.abort(Code.NOT_FOUND, "Servable not found for request")
        signature = self.signatures[spec.signature_name]
        if set(request.inputs) != set(signature.inputs):
            context.abort(Code.INVALID_ARGUMENT, "input tensor alias not found in signature")
        feeds = {signature.inputs[key].name: tf.make_ndarray(value) for key, value in request.inputs.items()}
        outputs = self.session.run({key: output.name for key, output in signature.outputs.items()}, feeds)
        return predict_pb2.PredictResponse(outputs={k: tf.make_tensor_proto(v) for k, v in outputs.items()})

    def GetModelMetadata(self, request, context):
        response = get_model_metadata_pb2.GetModelMetadataResponse()
        response.metadata["signature_def"].Pack(
            get_model_metadata_pb2.SignatureDefMap(signature_def=self.signatures)
        )
        return response


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@pytest.fixture(scope="module")
def stub(export_dir):
    yield (running := StubServer(export_dir / "1"))
    running.server.stop(0)


@pytest.fixture(scope="module")
def tf_serving(export_dir):
    """Its REST and gRPC addresses."""
    if not shutil.which("tensorflow_model_server"):
        pytest.skip("needs tensorflow_model_server on the PATH")
    rest, port = free_port(), free_port()
    command = [
        *("tensorflow_model_server", f"--rest_api_port={rest}", f"--port={port}", "--model_name=vrcda"),
        *(f"--model_base_path={export_dir}", "--enable_batching"),
        f"--batching_parameters_file={export_dir / 'batching.config'}",
    ]
    with subprocess.Popen(command) as process:
        try:
            with Client(f"127.0.0.1:{rest}", retries=12) as patient:  # It listens once the model is loaded.
                patient.caption_features(np.ones((9, 12)))
            yield {"REST": f"http://127.0.0.1:{rest}", "gRPC": f"grpc://127.0.0.1:{port}"}
        finally:
            process.terminate()


@pytest.fixture(params=["vrcda serve", "gRPC stubs", "TF Serving REST", "TF Serving gRPC"])
def address(request):
    if request.param.startswith("TF"):
        return request.getfixturevalue("tf_serving")[request.param[-4:]]
    return request.getfixturevalue("url") if "serve" in request.param else request.getfixturevalue("stub").url


@pytest.fixture
def pauses(monkeypatch):
    """The client's pauses, which take no time."""
    monkeypatch.setattr(client, "time", type("Clock", (), {"sleep": (taken := []).append}))
    return taken


def test_a_server_answers_as_the_model_does(address, model, photos, records, expected):
    with Client(address, batch_size=3) as remote:
        assert remote.caption(photos) == expected
        assert remote.caption_features(records[0][2]) == expected[2]
        there, here = remote.describe(photos[:2])[1], model.describe(photos[1])
    assert (there.words, there.draft) == (here.words, here.draft)
    for name in ["log_prob", "attention", "boxes", "beta", "distance", "draft_attention", "word_log_probs"]:
        np.testing.assert_allclose(getattr(there, name), getattr(here, name), atol=1e-3)


def test_odd_photos_are_evened_out_before_they_are_sent(address, model):
    odd, plain = zip(*odd_photos.GOOD.values(), strict=True)
    with Client(address) as remote:
        *captions, error = remote.stream([*odd, odd_photos.BAD["cut.jpg"][0]])
    assert captions == model.caption(plain) and "cut off" in str(error)


def test_more_photos_than_the_servers_batch_holds(address, photos, expected):
    with Client(address, batch_size=40) as remote:
        assert remote.caption(photos * 5) == expected * 5


def test_a_name_and_a_version_can_be_given(address, photos, expected):
    with Client(f"{address}/v1/models/vrcda/versions/1") as remote:
        assert remote.caption(photos[0]) == expected[0]
    for path in "other", "vrcda/versions/2":
        with Client(f"{address}/v1/models/{path}") as remote, pytest.raises(UserError, match="not found"):
            remote.caption(photos[0])


def test_a_photo_that_the_server_refuses_fails_no_neighbour(stub, model, photos, expected, monkeypatch):
    jpeg = odd_photos.GOOD["plain.jpeg"][0]

    def refuse(request, context):
        if jpeg in request.inputs["image_bytes"].string_val:
            context.abort(Code.INVALID_ARGUMENT, "Invalid JPEG data")

    monkeypatch.setattr(stub, "before", refuse)
    with Client(stub.url) as remote:
        first, error, last = remote.stream([photos[0], jpeg, photos[1]])
    assert [first, str(error), last] == [expected[0], "Invalid JPEG data", expected[1]]


@pytest.mark.parametrize(
    "codes", [[Code.UNAVAILABLE] * 3, [Code.INVALID_ARGUMENT], [Code.FAILED_PRECONDITION]]
)
def test_a_full_queue_or_a_strangers_bad_input_passes(codes, stub, photos, expected, pauses, monkeypatch):
    left = list(codes)
    monkeypatch.setattr(stub, "before", lambda _, context: left and context.abort(left.pop(), "Not now."))
    with Client(stub.url, retries=3) as remote:
        assert remote.caption(photos[0]) == expected[0]
    assert pauses == pytest.approx([0.5, 1, 2] if len(codes) == 3 else [], rel=0.26)


def test_grpc_names_a_model_that_takes_features(feature_export, photos):
    running = StubServer(feature_export / "1")
    with Client(running.url) as remote, pytest.raises(UserError, match="trained on imported features"):
        remote.caption(photos)
    running.server.stop(0)


@pytest.mark.parametrize("scheme", ["http", "grpc"])
@pytest.mark.parametrize("listens", [True, False], ids=["silent", "away"])
def test_no_answer_ends_in_a_message(scheme, listens, photos, pauses):
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        if listens:
            held.listen()
        remote = Client(f"{scheme}://127.0.0.1:{held.getsockname()[1]}", timeout=0.2, retries=2)
        with remote, pytest.raises(UserError, match="gave no answer"):
            remote.caption(photos)
    assert len(pauses) == 2


@contextlib.contextmanager
def scripted(*answers):
    """A client whose server gives these statuses and bodies in turn."""
    left = list(answers)

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers.get("Content-Length", 0)))
            status, body = left.pop(0)
            self.send_response(status)
            self.end_headers()
            self.wfile.write(body.encode())

        do_GET = do_POST

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        with Client(f"127.0.0.1:{server.server_port}") as remote:
            yield remote
        server.shutdown()
    assert not left


def test_rest_is_asked_again_when_it_is_busy(photos, pauses):
    answer = '{"predictions": [{"log_prob": -1e+01, "caption": "一只狗"}]}'
    with scripted((503, '{ "error": "queue full" }'), (502, "<html>"), (200, answer)) as remote:
        assert remote.caption(photos[0]) == "一只狗"
    assert len(pauses) == 2


def test_the_servers_own_time_limit_is_named(photos, pauses):
    late = 504, '{ "error": "Timed out waiting for notification" }'
    with scripted(*[late] * 4) as remote, pytest.raises(UserError, match="--rest_api_timeout_in_ms"):
        remote.caption(photos[0])


def test_an_error_that_is_escaped_as_in_c_is_still_shown(photos):
    refusal = 400, r"""{ "error": "Can\'t decode \377" }"""
    with scripted(refusal, (404, ""), refusal) as remote:
        [error] = remote.stream(photos[:1])
    assert "decode" in str(error)


@pytest.mark.parametrize("body", ["<html>", "[]", '{"predictions": [[0.1]]}', '{"predictions": []}'])
def test_another_kind_of_server_is_named(body, photos):
    with scripted((200, body)) as remote, pytest.raises(UserError, match="did not answer with captions"):
        remote.caption(photos[0])


def test_addresses():
    for typed, meant in {
        "localhost:8501": "http://localhost:8501/v1/models/vrcda",
        " http://[::1]:8501/ ": "http://[::1]:8501/v1/models/vrcda",
        "https://host/ml/v1/models/mine:predict": "https://host/ml/v1/models/mine",
        "grpc://host:8500/v1/models/mine/labels/stable": "grpc://host:8500/v1/models/mine/labels/stable",
    }.items():
        assert str(Address.parse(typed)) == meant
    for wrong in "", "http://", "host:port", "host:99999", "file:///etc", "http://[::1":
        with pytest.raises(UserError, match="not a server's address"):
            Address.parse(wrong)
