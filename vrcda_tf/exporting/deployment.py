"""How to put an export to use: TF Serving's config files, and the commands that `vrcda export` prints."""

import os
import re
import shlex

from tfrecords_tools.io import files, storage
from tfrecords_tools.io.errors import require
from vrcda_tf.inference.export_folder import MODEL_NAME, Export
from vrcda_tf.inference.model import MAX_BATCH_SIZE

MODEL_CONFIG, BATCHING_CONFIG = CONFIGS = "models.config", "batching.config"
REST_TIMEOUT_MS = 600_000  # TF Serving's own is 30 s, which a large batch on a CPU can pass.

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
_SPLITTING = """\
enable_large_batch_splitting { value: true }
max_execution_batch_size { value: 32 }
"""
_PHOTO_BATCHING = f"""\
# The most images in one request.
max_batch_size {{ value: {MAX_BATCH_SIZE} }}
{_SPLITTING}\
# Features with different numbers of regions may share a batch. The model masks the padding.
pad_variable_length_inputs: true
batch_timeout_micros {{ value: 2000 }}
num_batch_threads {{ value: 2 }}
max_enqueued_batches {{ value: 64 }}
"""
# A model of imported features cannot have its requests split. The pieces may be padded to different numbers
# of regions, and TF Serving joins their `attention` without comparing shapes. A photo's regions never vary.
_FEATURE_BATCHING = _PHOTO_BATCHING.replace(_SPLITTING, "")
_SPLITS_REQUESTS = re.compile(rb"(?m)^[^#\n]*enable_large_batch_splitting[\s:]*\{\s*value\s*:\s*[tT1]")


def require_safe_batching(export_dir: str, takes_photos: bool) -> None:
    """Refuses to put a model of imported features beside a user's config that splits requests."""
    path = os.path.join(export_dir, BATCHING_CONFIG)
    require(
        takes_photos or _is_replaceable(path) or not _SPLITS_REQUESTS.search(files.read_bytes(path)),
        f"{path} splits large requests, which can abort TF Serving with a model of imported features. Delete "
        "its lines with enable_large_batch_splitting and max_execution_batch_size, or the whole file.",
    )


def write_configs(export_dir: str, takes_photos: bool) -> None:
    """Writes the config files, except any that a user has written or changed."""
    if not files.exists(path := os.path.join(export_dir, MODEL_CONFIG)):
        models = _MODELS.format(name=MODEL_NAME, path=_as_the_server_sees(export_dir))
        storage.write_bytes(path, models.encode())
    if _is_replaceable(path := os.path.join(export_dir, BATCHING_CONFIG)):
        storage.write_bytes(path, (_PHOTO_BATCHING if takes_photos else _FEATURE_BATCHING).encode())


def _is_replaceable(batching_config: str) -> bool:
    """The config for features stays, since it suits every version that the folder may hold."""
    return not files.exists(batching_config) or files.read_bytes(batching_config) == _PHOTO_BATCHING.encode()


def instructions(export_dir: str, export: Export) -> str:
    """Shell commands that serve an export on this machine's loopback, and try it."""
    serve = shlex.join(["vrcda", "serve", f"--model_dir={export_dir}"])
    if export.format == "litert":
        how = f"Serve it, without loading TensorFlow:\n  {serve}"
    else:
        how = f"{_docker(export_dir)}\nor without Docker:\n  {serve}"
    if export.encoder:
        body = r"""printf '{"instances": [{"b64": "%s"}]}' "$(base64 < photo.jpg | tr -d '\n')" """
    else:
        regions = f"[[[1.0] * {export.channels}] * {export.regions}]"
        body = f"""python3 -c 'import json; print(json.dumps(dict(instances={regions})))' """
    return f"{how}\nThen try:\n  {body}| curl -d @- http://localhost:8501/v1/models/{MODEL_NAME}:predict"


def _docker(export_dir: str) -> str:
    inside = _as_the_server_sees(export_dir)
    mount = ["-v", f"{os.path.abspath(export_dir)}:{_MOUNT}:ro"] if inside == _MOUNT else []
    command = [
        *("docker", "run", "--rm", "-p", "127.0.0.1:8500:8500", "-p", "127.0.0.1:8501:8501", *mount),
        *("tensorflow/serving", f"--model_config_file={inside}/{MODEL_CONFIG}"),
        *("--enable_batching", f"--batching_parameters_file={inside}/{BATCHING_CONFIG}"),
        f"--rest_api_timeout_in_ms={REST_TIMEOUT_MS}",
    ]
    return f"Serve it with TF Serving, whose official image is for amd64 only:\n  {shlex.join(command)}"


def _as_the_server_sees(export_dir: str) -> str:
    return export_dir.rstrip("/") if files.is_remote(export_dir) else _MOUNT
