"""The shipped model as a LiteRT export in the user's cache, which starts without TensorFlow."""

import glob
import os

from tfrecords_tools.encoders import EncoderPrecision
from tfrecords_tools.io import files, paths, process
from tfrecords_tools.io.digests import short_digest
from tfrecords_tools.io.terminal import log
from vrcda_tf.exporting import exporter
from vrcda_tf.inference import export_folder
from vrcda_tf.runs import shipped


def shipped_export(precision: EncoderPrecision, version: str) -> str | None:
    """The export's folder, written on first use. None if TensorFlow is the better way, or the only one."""
    if precision == "bfloat16" or (precision == "float32" and process.has_nvidia_gpu()):
        return None
    stem = os.path.join(paths.cache_folder(), f"shipped-{precision}")
    if export_folder.versions(folder := f"{stem}-{_fingerprint(version)}"):
        return folder
    try:
        for outdated in set(glob.glob(f"{glob.escape(stem)}-*")) - {folder}:
            files.remove(outdated)
        files.make_folder(folder)
        log.info("Converting the shipped model, so that it starts quickly. This happens once.")
        exporter.export(shipped.FOLDER, folder, format="litert", encoder_precision=precision)
    except OSError as error:
        log.info(f"Could not keep it ({error}). Set VRCDA_CACHE to a folder that can be written.")
        return None
    return folder


def _fingerprint(version: str) -> str:
    names = (name for name in files.listdir(shipped.FOLDER) if name.endswith((".json", ".npy", ".npz")))
    stored = (os.path.join(shipped.FOLDER, name) for name in names)
    return short_digest(b"".join([version.encode(), *map(files.read_bytes, stored)]))
