"""Writes a run in either format."""

from tfrecords_tools.encoders import EncoderPrecision
from tfrecords_tools.io import files, paths
from tfrecords_tools.io.errors import require
from tfrecords_tools.io.settings import converted
from vrcda_tf.decoding.options import Decoding
from vrcda_tf.exporting import publishing
from vrcda_tf.inference import loading
from vrcda_tf.inference.export_folder import Export, Format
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
