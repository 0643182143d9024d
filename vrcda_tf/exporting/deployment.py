"""What TF Serving wants beside the graph: warm-up requests, config files and a command line."""

import io
import os
import shlex
from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf
from PIL import Image
from tensorflow_serving.apis import model_pb2, predict_pb2, prediction_log_pb2

from tfrecords_tools.io import storage
from vrcda_tf.inference.export_folder import MODEL_NAME, Export
from vrcda_tf.inference.signatures import DEFAULT, DETAILS, FEATURES

MODEL_CONFIG, BATCHING_CONFIG = CONFIGS = "models.config", "batching.config"
_MOUNT = f"/models/{MODEL_NAME}"
_MODELS = """\
model_config_list {{
  config {{
    name: "{name}"
    base_path: "{path}"
    model_platform: "tensorflow"
  }}
}}
"""
_BATCHING = """\
max_batch_size { value: 32 }
batch_timeout_micros { value: 2000 }
num_batch_threads { value: 2 }
max_enqueued_batches { value: 64 }
"""


def examples(takes_photos: bool, regions: int, channels: int) -> dict[str, Any]:
    """One input for each signature."""
    features = np.ones([regions, channels], np.float32)
    Image.radial_gradient("L").convert("RGB").save(jpeg := io.BytesIO(), "JPEG")
    usual = jpeg.getvalue() if takes_photos else features
    return {DEFAULT: usual, FEATURES: features, DETAILS: usual}


def predict_request(model: model_pb2.ModelSpec, batch: Sequence[Any]) -> predict_pb2.PredictRequest:
    """The gRPC request for a batch of photos' bytes, or of features."""
    name, dtype = ("image_bytes", object) if isinstance(batch[0], bytes) else ("features", np.float32)
    return predict_pb2.PredictRequest(
        model_spec=model, inputs={name: tf.make_tensor_proto(np.array(batch, dtype))}
    )


def write_warm_up(path: str, export: Export) -> None:
    """TF Serving runs these requests before it lets a version answer anyone."""
    with tf.io.TFRecordWriter(path) as writer:
        for signature, example in examples(bool(export.encoder), export.regions, export.channels).items():
            model = model_pb2.ModelSpec(name=MODEL_NAME, signature_name=signature)
            log = prediction_log_pb2.PredictionLog(predict_log={"request": predict_request(model, [example])})
            writer.write(log.SerializeToString())


def write_configs(export_dir: str) -> None:
    """Writes those that are missing, so that a user's changes stay."""
    models = _MODELS.format(name=MODEL_NAME, path=_as_the_server_sees(export_dir))
    for name, content in {MODEL_CONFIG: models, BATCHING_CONFIG: _BATCHING}.items():
        if not tf.io.gfile.exists(path := os.path.join(export_dir, name)):
            storage.write_bytes(path, content.encode())


def instructions(export_dir: str, export: Export) -> str:
    """Shell commands that start TF Serving on this machine's loopback, and try it."""
    inside = _as_the_server_sees(export_dir)
    mount = ["-v", f"{os.path.abspath(export_dir)}:{_MOUNT}:ro"] if inside == _MOUNT else []
    docker = [
        *("docker", "run", "--rm", "-p", "127.0.0.1:8500:8500", "-p", "127.0.0.1:8501:8501", *mount),
        *("tensorflow/serving", f"--model_config_file={inside}/{MODEL_CONFIG}"),
    ]
    if export.encoder:  # Imported features may differ in their number of regions, which fails a batch.
        docker += ["--enable_batching", f"--batching_parameters_file={inside}/{BATCHING_CONFIG}"]
        body = r"""printf '{"instances": [{"b64": "%s"}]}' "$(base64 < photo.jpg | tr -d '\n')" """
    else:
        regions = f"[[[1.0] * {export.channels}] * {export.regions}]"
        body = f"""python3 -c 'import json; print(json.dumps(dict(instances={regions})))' """
    return (
        f"Serve it with TF Serving:\n  {shlex.join(docker)}\n"
        f"or without Docker:\n  {shlex.join(['vrcda', 'serve', f'--model_dir={export_dir}'])}\n"
        f"Then try:\n  {body}| curl -d @- http://localhost:8501/v1/models/{MODEL_NAME}:predict"
    )


def _as_the_server_sees(export_dir: str) -> str:
    return export_dir.rstrip("/") if "://" in export_dir else _MOUNT
