"""The main commands as functions, with the flags as keyword arguments. docs/python.md is the manual.

    data = vrcda_tf.prepare("captions.csv", images="photos", out_dir="data")
    run = vrcda_tf.train(data, run_dir="run", xe_epochs=5)
    print(vrcda_tf.evaluate(run, java=False).metrics["CIDEr"])
    vrcda_tf.export(run, export_dir="export")

A folder is given as a string, a `Path`, or what the step before returned. A mistake raises `UserError`.
Each function imports what it needs when it is called, so that none waits for the libraries of another.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from tfrecords_tools.io import paths
from tfrecords_tools.io.errors import require
from tfrecords_tools.io.settings import converted, split_kwargs

if TYPE_CHECKING:
    from tfrecords_tools.encoders import EncoderPrecision
    from tfrecords_tools.records.data_folder import DataFolder
    from vrcda_tf.evaluation.comparison import Comparison
    from vrcda_tf.evaluation.metrics import Scores
    from vrcda_tf.inference.export_folder import Export
    from vrcda_tf.inference.model import Model
    from vrcda_tf.runs.run import Run
    from vrcda_tf.runs.settings import Checkpoint

    Folder = paths.Path | DataFolder | Run | Export
    Folders = Folder | Sequence[Folder]

# Settings that may be one string with commas in it, as on the command line.
_LISTS = ("annotations", "references", "training_captions", "labels", "plugin")


def prepare(
    annotations: Folders, out_dir: paths.Path, *, like: Folder | None = None, **settings: Any
) -> DataFolder | None:
    """Turns captions with photos, or with precomputed features, into a data folder. Called again, it resumes.

    Args:
        annotations: One or several caption files or folders, in any format of docs/formats.md.
        out_dir: The data folder to write.
        like: A run, a data folder or `shipped`, whose encoder and grid to use.
        **settings: The other flags of `vrcda prepare`, such as `images` (the folder of photos), `features`,
            `encoder`, `encoder_precision` or `val_fraction`.

    Returns:
        The data folder. With `jobs`, None as long as other jobs have shards to write.

    Example:
        data = vrcda_tf.prepare("captions.csv", images="photos", out_dir="data", like="shipped")
    """
    from tfrecords_tools import prepare as preparation
    from tfrecords_tools.annotations import Source
    from vrcda_tf.runs.like import with_encoder_of

    given = _as_flags({"annotations": annotations, "out_dir": out_dir, **settings})
    source, own = split_kwargs(given, Source, preparation.Preparation)
    own = with_encoder_of(converted("like", _path(like), str | None), own)
    return preparation.prepare(Source(**source), preparation.Preparation(**own))


def train(
    data_dir: Folders,
    run_dir: paths.Path | Run,
    *,
    recipe: str | None = None,
    data_weights: Sequence[float] | None = None,
    on_epoch: Callable[[dict[str, Any]], object] | None = None,
    **settings: Any,
) -> Run:
    """Trains a captioner with cross-entropy, and then with SCST. Called again, it resumes.

    A keyword overrides the recipe, which overrides the settings that the run has stored. On Ctrl-C or SIGTERM
    it saves a checkpoint and raises `KeyboardInterrupt`.

    Args:
        data_dir: One or several data folders.
        run_dir: The run folder to write, or to resume.
        recipe: A named set of settings to start from, such as `finetune` or `flickr8k`. By default, one
            that suits the data.
        data_weights: For each data folder, how many passes an epoch makes over it. By default, 1.
        on_epoch: Called after each epoch, once it is saved, with that epoch's row of `Run.history()`.
        **settings: The other flags of `vrcda train`, such as `model`, `xe_epochs`, `width` or `init_from`.

    Returns:
        The run.

    Example:
        run = vrcda_tf.train(data, run_dir="run", model="transformer", xe_epochs=5, on_epoch=print)
    """
    from vrcda_tf.models.config import ModelConfig
    from vrcda_tf.runs.settings import Hardware, Training
    from vrcda_tf.training.plan import plan

    require(on_epoch is None or callable(on_epoch), "on_epoch must be a function that takes an epoch's row.")
    model, training, own = split_kwargs(_as_flags(settings), ModelConfig, Training, Hardware)
    hardware, path = Hardware(**own), paths.expand(converted("run_dir", run_dir, str))
    weights = converted("data_weights", () if data_weights is None else data_weights, tuple[float, ...])
    planned = plan(_folders("data_dir", data_dir), path, model | training, recipe, weights)
    from vrcda_tf.training import trainer  # Only now, so that a mistake does not wait for TensorFlow.

    return trainer.fit(planned, hardware, on_epoch)


def evaluate(run_dir: Folders, **settings: Any) -> Scores:
    """Captions a split with a run, and scores the captions.

    Args:
        run_dir: A run, several for an ensemble, or `shipped`.
        **settings: The flags of `vrcda evaluate`, such as `data_dir`, `split`, `checkpoint`, `beam_size`,
            `java`, or `results` for a file to write the captions to.

    Returns:
        The scores. `.metrics["CIDEr"]` is on pycocoevalcap's scale, and `print` shows a table.

    Example:
        scores = vrcda_tf.evaluate(run, split="val", beam_size=5, java=False)
    """
    from vrcda_tf.decoding.options import Decoding
    from vrcda_tf.evaluation import evaluate as evaluation
    from vrcda_tf.evaluation.scoring import Scoring

    own, decoding, scoring = split_kwargs(_as_flags(settings), evaluation.Evaluation, Decoding, Scoring)
    folders = _folders("run_dir", run_dir)
    return evaluation.evaluate(folders, options=Decoding(**decoding), scoring=Scoring(**scoring), **own)


def score(
    results: paths.Path | Mapping[Any, str],
    references: Folders | Mapping[Any, Sequence[str]],
    **settings: Any,
) -> Scores:
    """Scores one caption an image against references, as pycocoevalcap does.

    Args:
        results: A results file, or a dictionary from each image's id or file name to its caption.
        references: Caption files, a data folder, or a dictionary from each image to a list of its references.
        **settings: The flags of `vrcda score`, such as `java`, `spice`, `tokenizer` or `caption_columns`.

    Returns:
        The scores, as `evaluate` returns them.

    Example:
        scores = vrcda_tf.score("results.json", references="captions_val2017.json")
    """
    from vrcda_tf.evaluation.references import Reading, References
    from vrcda_tf.evaluation.results import ResultsFormat, from_mapping, read_entries
    from vrcda_tf.evaluation.scoring import Scoring, check_against_itself

    own, reading, form = split_kwargs(_as_flags(settings), Scoring, Reading, ResultsFormat)
    scoring, sources = (
        Scoring(**own),
        [] if isinstance(references, Mapping) else _folders("references", references),
    )
    name = "the results" if isinstance(results, Mapping) else converted("results", results, str)
    entries = (
        from_mapping(results) if isinstance(results, Mapping) else read_entries(name, ResultsFormat(**form))
    )
    if isinstance(references, Mapping):
        truth = dataclasses.replace(References.from_mapping(references), reading=reading)
    else:
        truth = References.read(sources, **reading)
    scores = scoring.score({name: entries}, truth)[name]
    return scores if isinstance(results, Mapping) else check_against_itself(scores, name, sources)


def compare(*systems: Folders | Mapping[str, Folders], **settings: Any) -> Comparison:
    """Puts systems side by side, with 95% intervals and a paired bootstrap of each difference.

    All runs are decoded alike, as the keywords say.

    Args:
        *systems: Two or more systems, a list of them, or a dictionary of them by label. A system is a run,
            `shipped`, a results file, or a list of those: its seeds, whose scores are averaged.
        **settings: The flags of `vrcda compare`, such as `references`, `split`, `labels` or `java`.

    Returns:
        The comparison. `print` shows its tables, and so does `.table("markdown")` or `.table("latex")`.

    Example:
        print(vrcda_tf.compare({"updown": ["updown-0", "updown-1"], "vrcda": ["vrcda-0", "vrcda-1"]}))
    """
    from vrcda_tf.evaluation.compare import compare

    listed: Any = systems
    if len(systems) == 1 and isinstance(systems[0], Mapping):
        listed, settings = systems[0].values(), {"labels": [*systems[0]], **settings}
    elif len(systems) == 1 and isinstance(systems[0], list | tuple):
        listed = systems[0]
    return compare([_folders("systems", system) for system in listed], **_as_flags(settings))


def export(run_dir: Folders | None = None, export_dir: paths.Path = "", **settings: Any) -> Export:
    """Writes a model with its encoder and its search inside, as the next numbered version in a folder.

    Args:
        run_dir: A run, or several for an ensemble. By default, the shipped model.
        export_dir: A new folder, or one that holds earlier versions.
        **settings: The other flags of `vrcda export`, such as `format` (`saved_model` or `litert`),
            `checkpoint`, `encoder_precision`, `names`, or a decoding option to build in.

    Returns:
        The version that was written. `load` takes it, and its folder is `.path`.

    Example:
        model = vrcda_tf.load(vrcda_tf.export(run, export_dir="export", format="litert"))
    """
    from vrcda_tf.decoding.options import Decoding
    from vrcda_tf.exporting import exporter
    from vrcda_tf.exporting.settings import ExportSettings

    own, decoding = split_kwargs(_as_flags(settings), ExportSettings, Decoding)
    folders = None if run_dir is None else _folders("run_dir", run_dir)
    return exporter.export(folders, export_dir, Decoding(**decoding), **own)


def load(
    model_dir: Folders | None = None,
    *,
    checkpoint: Checkpoint = "best",
    batch_size: int = 16,
    encoder_precision: EncoderPrecision | None = None,
    names: paths.Path | None = None,
    **options: Any,
) -> Model:
    """Loads a model that captions photos.

    Args:
        model_dir: A run, several for an ensemble, an export folder (its newest version), or one version. By
            default, the shipped model.
        checkpoint: A run's weights: `best`, `xe`, `scst` or `latest`.
        batch_size: How many photos are captioned at once.
        encoder_precision: `float32`, `bfloat16` or `int8`. By default float32, or a LiteRT export's own.
        names: A text file of more names that the model may write, one on each line.
        **options: Decoding options, such as `beam_size=5` or `prefix="two dogs"`.

    Returns:
        The model.

    Example:
        print(vrcda_tf.load().caption("dog.jpg"))
    """
    from vrcda_tf.inference import loading, model

    location = None if model_dir is None else _folders("model_dir", model_dir)
    names = converted("names", names, str | None)
    servable = loading.load(location, _as_flags(options), checkpoint, encoder_precision, names)
    return model.Model.of(servable, converted("batch_size", batch_size, int))


def _as_flags(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Puts paths in place of returned folders, and loads `plugin`, which is a flag of every command."""
    flags = {
        name: _folders(name, value) if name in _LISTS and value else _path(value)
        for name, value in settings.items()
    }
    if modules := flags.pop("plugin", None):
        from vrcda_tf.models import plugins

        plugins.load(modules)
    return flags


def _folders(name: str, value: Any) -> list[str]:
    """The paths in a string, a `Path`, a returned folder, or a list of those."""
    if isinstance(value, str):
        parts = paths.split(value)
        return [part.strip() for part in parts] if len(parts) > 1 else parts
    return paths.split(converted(name, _path(value), tuple[str, ...]))


def _path(value: Any) -> Any:
    """The path of a `DataFolder`, a `Run` or an `Export`, or of each in a list. Any other value is kept."""
    if isinstance(value, list | tuple):
        return [_path(item) for item in value]
    return getattr(value, "path", value) if dataclasses.is_dataclass(value) else value
