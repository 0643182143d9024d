"""Each export through TF Serving's C++ loader, in a process of its own."""

import json
import struct
import subprocess
import sys

import keras
import numpy as np
import pytest
import tensorflow as tf
from tensorflow.core.protobuf import saved_model_pb2
from tensorflow_serving.apis import prediction_log_pb2

import vrcda_tf
from tests.encoders import picture, raw_photos
from tests.serving import loader
from tests.serving.runs import untrained
from tfrecords_tools import encoders
from tfrecords_tools.io.photos import validate_and_convert
from vrcda_tf.decoding.options import Decoding
from vrcda_tf.exporting.exporter import export
from vrcda_tf.inference.predictor import Predictor
from vrcda_tf.models.config import MODELS

pytestmark = pytest.mark.skipif(not loader.library().exists(), reason="needs TensorFlow's Linux library")


def graph_of(version):
    [graph] = saved_model_pb2.SavedModel.FromString((version / "saved_model.pb").read_bytes()).meta_graphs
    return graph


def ask(version, *requests):
    """The outputs for each pair of a signature's name and a batch."""

    def wired(name, batch):
        signature = graph_of(version).signature_def[name]
        [feed] = signature.inputs.values()
        values = [item.decode("latin-1") if isinstance(item, bytes) else item.tolist() for item in batch]
        return feed.name, values, {key: output.name for key, output in signature.outputs.items()}

    sent = json.dumps([str(version), [wired(*request) for request in requests]])
    done = subprocess.run([sys.executable, "-P", loader.__file__], input=sent, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-2000:]
    return json.loads(done.stdout)


def warm_up_requests(version):
    for record in tf.data.TFRecordDataset(str(version / "assets.extra/tf_serving_warmup_requests")):
        request = prediction_log_pb2.PredictionLog.FromString(record.numpy()).predict_log.request
        [(name, tensor)] = request.inputs.items()
        assert list(graph_of(version).signature_def[request.model_spec.signature_name].inputs) == [name]
        yield request.model_spec.signature_name, tf.make_ndarray(tensor)


def assert_core_ops_only(version):
    graph = graph_of(version).graph_def
    nodes = [*graph.node, *(node for function in graph.library.function for node in function.node_def)]
    assert not {node.op for node in nodes if node.op.startswith(("_", "Xla")) or "PyFunc" in node.op}
    assert not [x for x in [*nodes, *graph.library.function] if x.attr["_XlaMustCompile"].b]


def assert_served(version, inputs, features, captions):
    """An op from outside the core library would fail the load itself."""
    assert_core_ops_only(version)
    warm_up = list(warm_up_requests(version))
    assert [name for name, _ in warm_up] == ["serving_default", "features", "details"]
    asked = [("serving_default", inputs), ("features", features), ("details", inputs)]
    default, from_features, details, *warmed = answers = ask(version, *asked, *warm_up)
    assert not [answer for answer in answers if "error" in answer]
    assert default["caption"] == from_features["caption"] == [n[0] for n in details["captions"]] == captions
    assert {len(value) for answer in answers[:3] for value in answer.values()} == {len(captions)}
    assert {len(value) for answer in warmed for value in answer.values()} == {1}
    return details


def contents(photos):
    return [photo.read_bytes() for photo in photos]


def test_the_model_with_every_part_gives_the_runs_captions(export_dir, photos, records, expected):
    details = assert_served(export_dir / "1", contents(photos), records[0].numpy(), expected)
    assert {"draft", "attention", "boxes", "beta", "distance"} < details.keys()


def test_a_model_of_imported_features_takes_them_in_every_signature(feature_export, feature_run, records):
    captions = Predictor.of([feature_run], Decoding()).captions(*records)["captions"].numpy()[:, 0]
    features = records[0].numpy()
    assert_served(feature_export / "1", features, features, [caption.decode() for caption in captions])


def test_a_raw_photo_gets_the_caption_of_the_converted_one(export_dir):
    raw = [raw_photos.RAW[name][0] for name in ("1 <", "3 >", "6 <", "8 >", "white logo", "12 bits in 16")]
    batches = raw, [*map(validate_and_convert, raw)]
    found, converted = ask(export_dir / "1", *(("serving_default", batch) for batch in batches))
    assert found["caption"] == converted["caption"] and len(set(np.round(found["log_prob"], 2))) == len(raw)
    np.testing.assert_allclose(found["log_prob"], converted["log_prob"], atol=5e-3)


def test_the_graph_refuses_a_huge_image_by_its_header(export_dir, photos):
    png, jpeg = photos[0].read_bytes(), picture.saved(picture.draw(), "JPEG")
    size = jpeg.index(b"\xff\xc0") + 5
    huge_png = png[:16] + struct.pack(">II", 9000, 9000) + png[24:]
    huge_jpeg = jpeg[:size] + struct.pack(">HH", 9000, 9000) + jpeg[size + 4 :]
    batches = [huge_png], [huge_jpeg], [b"GIF89a"], [jpeg[: len(jpeg) // 2]], [jpeg]
    *refused, good = ask(export_dir / "1", *(("serving_default", batch) for batch in batches))
    for answer, cause in zip(refused, ["80 megapixels", "80 megapixels", "neither a JPEG", ""], strict=True):
        assert answer["error"].startswith("Code 3") and cause in answer["error"]  # INVALID_ARGUMENT: 400.
    assert good["caption"][0]


def test_this_loader_does_refuse_xla(tmp_path):
    function = tf.function(lambda x: {"y": x + 1}, [tf.TensorSpec([None])], jit_compile=True)
    tf.saved_model.save(tf.Module(), str(tmp_path), function)
    assert "XLA" in ask(tmp_path, ("serving_default", np.ones(1)))[0]["error"]
    with pytest.raises(AssertionError):
        assert_core_ops_only(tmp_path)


@pytest.mark.slow
def test_an_encoder_with_grouped_convolutions_is_served(photos, tmp_path):
    """Keras would compile them with XLA."""
    layers = [
        keras.layers.Rescaling(1 / 128),
        keras.layers.Conv2D(24, 4, 4),
        keras.layers.Conv2D(12, 2, 2, groups=12),
    ]
    network = keras.Sequential([keras.Input((24, 24, 3)), *layers])
    network.save(tmp_path / "grouped.keras")
    spec = encoders.EncoderSpec.of(str(tmp_path / "grouped.keras"))
    regions = np.reshape(
        network(np.stack([*map(encoders.load(spec).read, contents(photos))])), [-1, 9, 12]
    ).astype(np.float16)
    run = untrained(tmp_path / "run", spec, "updown")
    captions = Predictor.of([run], Decoding()).captions(regions, np.ones([8, 9], bool))["captions"].numpy()
    export([run], str(tmp_path / "export"))
    assert_served(tmp_path / "export/1", contents(photos), regions, [best.decode() for [best] in captions])


@pytest.mark.slow
@pytest.mark.parametrize("name", MODELS)
def test_every_model_is_served(name, tiny_data, photos, records, evaluated, tmp_path):
    run = untrained(tmp_path / "run", tiny_data.encoder, name)
    export([run], str(tmp_path / "export"))
    captions = [best for [best] in evaluated(run)]
    assert_served(tmp_path / "export/1", contents(photos), records[0].numpy(), captions)


@pytest.mark.slow
@pytest.mark.parametrize(
    "options",
    [
        {"n_best": 2, "top_k": 5, "top_p": 0.9, "temperature": 0.8, "seed": 3, "mu": 2.0},
        {"beam_size": 4, "groups": 2, "block_trigrams": True, "block_bad_endings": True, "prefix": "A café"},
    ],
)
def test_every_way_to_decode_an_ensemble_is_served(options, run, photos, records, evaluated, tmp_path):
    runs = [run, untrained(tmp_path / "run", run.encoder, "updown", seed=1)]
    export(runs, str(tmp_path / "export"), Decoding(**options))
    captions = [best for best, *_ in evaluated(*runs, **options)]
    assert_served(tmp_path / "export/1", contents(photos), records[0].numpy(), captions)


@pytest.mark.slow
@pytest.mark.parametrize("name", encoders.NAMES)
def test_every_pretrained_encoder_is_served(name, photos, tmp_path):
    """All the other tests' encoder is a user's own `.keras` file."""
    spec, images = (
        encoders.EncoderSpec.of(name),
        [photos[0].read_bytes(), picture.saved(picture.draw(), "JPEG")],
    )
    try:
        encoder = encoders.load(spec)
    except encoders.hub.DownloadFailed as error:
        pytest.skip(str(error))
    regions, boxes = (output.numpy() for output in encoder.encode(np.stack([*map(encoder.read, images)])))
    run = untrained(tmp_path / "run", spec, "updown", 0, *regions.shape[1:])
    found = Predictor.of([run], Decoding()).captions(regions, np.ones(regions.shape[:2], bool))
    captions = [caption.decode() for caption in found["captions"].numpy()[:, 0]]
    export([run], str(tmp_path / "export"))
    details = assert_served(tmp_path / "export/1", images, regions, captions)
    np.testing.assert_allclose(details["log_probs"], found["log_probs"], atol=0.05)
    np.testing.assert_allclose(details["boxes"], boxes, atol=1e-3)
    assert vrcda_tf.load(tmp_path / "export", max_words=5).caption(images) == captions  # With a new search.
