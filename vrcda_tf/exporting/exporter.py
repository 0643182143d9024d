"""Writes a run in either format, and keeps the shipped model's quick start in the user's cache."""

import glob
import os

from tfrecords_tools.encoders import EncoderPrecision
from tfrecords_tools.io import files, paths, process
from tfrecords_tools.io.errors import require
from tfrecords_tools.io.settings import converted
from tfrecords_tools.io.storage import short_digest
from tfrecords_tools.io.terminal import log
from vrcda_tf.decoding.options import Decoding
from vrcda_tf.exporting import publishing
from vrcda_tf.inference import export_folder, loading
from vrcda_tf.inference.export_folder import Export, Format
from vrcda_tf.runs import shipped
from vrcda_tf.runs.settings import Checkpoint


def export(
    run_dir: loading.Location,
    export_dir: paths.Path,
    options: Decoding = Decoding(),
    checkpoint: Checkpoint = "best",
    format: Format = "saved_model",
    encoder_precision: EncoderPrecision | None = None,
    names: paths.Path | None = None,
) -> Export:
    """Writes a run as the next numbered version of an export folder.

    Args:
        run_dir: A run folder, or several for an ensemble. None is the shipped model.
        export_dir: A new folder, or one that holds earlier versions in the same format.
        options: How the export decodes.
        checkpoint: Which of each run's weights to use.
        format: `saved_model` for TF Serving, or `litert` for one .tflite model.
        encoder_precision: A SavedModel is float32. A LiteRT model is int8 by default, or float32.
        names: A text file of more names that the model may write, one on each line.

    Returns:
        The new version, whose `path` is its folder.
    """
    format = converted("format", format, Format)
    checkpoint = converted("checkpoint", checkpoint, Checkpoint)
    precision = converted("encoder_precision", encoder_precision, EncoderPrecision | None)
    names = converted("names", names, str | None)
    _require_supported(format, precision, options)
    export_dir = paths.expand(export_dir)
    folders = loading.locate(run_dir, "--run_dir")
    for folder in folders:
        require(files.exists(folder), f"{folder} does not exist. Make it with `vrcda train`.")
    publishing.require_export_dir(export_dir, format)

    from vrcda_tf.runs.run import Run

    runs = Run.open_all(folders)
    if format == "litert":
        from vrcda_tf.exporting import litert

        return litert.export(runs, export_dir, options, checkpoint, precision or "int8", names)
    from vrcda_tf.exporting import saved_model

    return saved_model.export(runs, export_dir, options, checkpoint, names)


def _require_supported(format: Format, precision: EncoderPrecision | None, options: Decoding) -> None:
    if format == "saved_model":
        require(
            precision in (None, "float32"),
            f"A SavedModel's encoder is float32, not {precision}. For int8, give --format=litert.",
        )
        return
    require(precision != "bfloat16", "LiteRT has no bfloat16. Give --encoder_precision=int8 or float32.")
    require(
        not options.samples,
        "LiteRT has no op for seeded sampling. Leave out --sample, --temperature, --top_k and --top_p, "
        "or export a SavedModel.",
    )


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
        export(shipped.FOLDER, folder, format="litert", encoder_precision=precision)
    except OSError as error:
        log.info(f"Could not keep it ({error}). Set VRCDA_CACHE to a folder that can be written.")
        return None
    return folder


def _fingerprint(version: str) -> str:
    names = (name for name in files.listdir(shipped.FOLDER) if name.endswith((".json", ".npy", ".npz")))
    stored = (os.path.join(shipped.FOLDER, name) for name in names)
    return short_digest(b"".join([version.encode(), *map(files.read_bytes, stored)]))
