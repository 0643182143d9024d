"""Writes a run in either format."""

from typing import Any

from tfrecords_tools.io import paths
from tfrecords_tools.io.errors import require
from tfrecords_tools.io.settings import converted
from vrcda_tf.decoding.options import Decoding
from vrcda_tf.exporting import deployment, publishing
from vrcda_tf.exporting.settings import ExportSettings
from vrcda_tf.inference import loading
from vrcda_tf.inference.export_folder import Export
from vrcda_tf.runs.run import Run


def export(
    run_dir: loading.Location, export_dir: paths.Path, options: Decoding = Decoding(), **flags: Any
) -> Export:
    """Writes a run as the next numbered version of an export folder.

    Args:
        run_dir: A run folder, or several for an ensemble. None is the shipped model.
        export_dir: A new folder, or one that holds earlier versions in the same format.
        options: How the export decodes.
        **flags: The other fields of `ExportSettings`.

    Returns:
        The new version, whose `path` is its folder.
    """
    settings = ExportSettings(converted("export_dir", export_dir, str), **flags)
    require(
        settings.format != "litert" or not options.samples,
        "LiteRT has no op for seeded sampling. Leave out --sample, --temperature, --top_k and --top_p, "
        "or export a SavedModel.",
    )
    folders = loading.locate(run_dir, "--run_dir")
    publishing.require_export_dir(settings.export_dir, settings.format)
    runs = Run.open_all(folders)
    if settings.format == "litert":
        from vrcda_tf.exporting import litert  # Here, since both formats load TensorFlow.

        return litert.export(runs, settings, options)
    deployment.require_safe_batching(settings.export_dir, takes_photos=bool(runs[0].encoder))
    from vrcda_tf.exporting import saved_model

    return saved_model.export(runs, settings, options)
