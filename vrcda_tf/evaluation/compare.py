"""Gathers the captions of runs and results files, made alike, and compares them."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Annotated, Any

from tfrecords_tools.io import files, paths
from tfrecords_tools.io.errors import require
from tfrecords_tools.io.settings import check_types
from tfrecords_tools.io.terminal import log
from tfrecords_tools.records.data_folder import DataFolder
from vrcda_tf.decoding.options import Decoding
from vrcda_tf.evaluation import bootstrap, comparison, evaluate, results, stored, training_data
from vrcda_tf.evaluation.references import Captions, References, is_data_folder
from vrcda_tf.evaluation.results import Entry, Id, ResultsFormat
from vrcda_tf.evaluation.scoring import Scoring
from vrcda_tf.runs import photo_keys, shipped
from vrcda_tf.runs.run import Run
from vrcda_tf.runs.settings import Checkpoint, Precision


@dataclasses.dataclass(frozen=True)
class CompareSettings:
    """What `vrcda compare` compares the systems on."""

    references: Annotated[
        tuple[str, ...], "Caption files in any format, or a data folder. By default, the first run's data."
    ] = ()
    data_dir: Annotated[str | None, "A data folder for all runs to caption. By default, each its own."] = None
    split: Annotated[evaluate.Split, "The split that runs are compared on."] = "test"
    checkpoint: Annotated[
        Checkpoint | None, "The best weights of all, those of one phase, or the latest. By default, best."
    ] = None
    precision: Annotated[Precision | None, "The precision of the runs' arithmetic. By default, float32."] = (
        None
    )
    names: Annotated[
        tuple[str, ...], "The systems' names, separated by commas. By default, their paths."
    ] = ()
    resamples: Annotated[int, "How many times to resample the images."] = 1000
    seed: Annotated[int, "Seed of the resamples, and of --sample."] = 0

    def __post_init__(self) -> None:
        check_types(self)
        bootstrap.check(self.resamples, self.seed)


@dataclasses.dataclass(frozen=True)
class _RunOnData:
    """A run, and the split that it is to caption."""

    run: Run
    data: DataFolder | None  # None if its data folder is gone, and only its stored captions are left.
    split: str
    last: stored.Stored | None  # Its last evaluation on this data.
    notes: list[str]

    @classmethod
    def open(cls, run: Run, data_dir: str | None, split: str, allow_overlap: bool) -> "_RunOnData":
        last = stored.read(run, split)
        if last and not data_dir and not files.exists(run.data_dir):
            return cls(run, None, split, last, [])
        data = run.open_data(data_dir)
        evaluate.require_split(data, split)
        notes = training_data.check_held_out(run, data, split, allow_overlap)
        return cls(run, data, split, last if data.fingerprint == run.fingerprint else None, notes)

    def check(self, settings: stored.Settings) -> None:
        """Refuses settings for which it can give no captions."""
        if self.data or not self.last:
            return
        last, gone = self.last, f"its data folder, {self.run.data_dir}, is not there. Give --data_dir."
        require(
            last.settings == settings,
            f"{self.run.path} was evaluated with {last.settings.flags()}. It cannot be evaluated with "
            f"{settings.flags()}, since {gone}",
        )
        require(
            not last.digest or last.is_current(self.run),
            f"{self.run.path} has changed since it was evaluated, and {gone}",
        )

    def captions(self, settings: stored.Settings) -> dict[Id, str]:
        """The stored captions if they are still right, or else new ones."""
        run, data, last = self.run, self.data, self.last
        is_current = last is not None and (not data or last.is_current(run))
        if last and is_current and last.settings == settings:
            return last.captions
        assert data is not None  # `check` saw to that.
        log.info(f"Evaluating {_label(run)} on the {self.split} split.")
        weights = stored.weights_of(run, settings)
        written = evaluate.write_captions([run], data, self.split, settings)
        captions = {image: best for image, (best, *_) in written.items()}
        # The user's own evaluation, with other settings, is not replaced.
        if data.fingerprint == run.fingerprint and (not last or last.settings == settings):
            scoring = Scoring(java=False).for_vocabularies([run.vocabulary.tokenizer])
            [scores] = scoring.score({run.path: captions}, References.of(data)).values()
            stored.write(run, self.split, settings, weights, captions, scores)
        return captions

    def ids(self) -> list[Id]:
        if self.data:
            return [image.id for image in self.data.images(self.split)]
        return [*self.last.captions] if self.last else []

    def keyed_for(self, references: References, captions: Mapping[Id, str]) -> Captions:
        """The captions by file name where the references may number the photos differently."""
        if not self.data:
            return [Entry(image, caption) for image, caption in captions.items()]
        images = self.data.images(self.split)
        known = {(image.id, image.name) for image in references.images}
        if all((image.id, image.name) in known for image in images):
            return captions
        return [Entry(image.name, captions[image.id], image.name) for image in images]


def compare(
    systems: Sequence[paths.Path | Sequence[paths.Path]],
    settings: CompareSettings = CompareSettings(),
    scoring: Scoring = Scoring(),
    decoding: Mapping[str, Any] | None = None,
    form: ResultsFormat = ResultsFormat(),
    reading: Mapping[str, Any] | None = None,
) -> comparison.Comparison:
    """Compares systems. Every argument is checked before any run captions anything.

    Args:
        systems: For each system a run folder, a results file, or several of those that are its seeds.
        settings: What to compare them on.
        scoring: How to score.
        decoding: The fields of `Decoding` that the user gave.
        form: How to read the results files.
        reading: How to read the references, as fields of `Reading`.

    Returns:
        The scores with their intervals, and the differences.
    """
    seeds = _name(systems, settings.names)
    every = [*dict.fromkeys(path for group in seeds.values() for path in group)]
    notes: list[str] = []
    opened = {path: Run.open(path) for path in every if files.is_folder(shipped.resolve(path))}
    captions: dict[str, Captions] = {
        path: results.read_entries(path, form, notes) for path in every if path not in opened
    }
    own_data = [run.data_dir for run in opened.values() if run.data_dir and files.exists(run.data_dir)]
    sources = paths.split(settings.references or [settings.data_dir or next(iter(own_data), "")])
    spare_data = sources[0] if is_data_folder(sources) else next(iter(own_data), None)
    runs = {
        path: _RunOnData.open(
            run,
            settings.data_dir or (None if run.data_dir else spare_data),
            settings.split,
            allow_overlap=bool(settings.data_dir),
        )
        for path, run in opened.items()
    }
    require(sources, "Give the references with --references, since no system comes with a data folder.")
    alike = _common_settings([*runs.values()], settings, decoding or {})
    for run in runs.values():
        run.check(alike)
        if run.data and is_data_folder(sources) and run.data.path != sources[0]:
            photo_keys.require_same_photos(DataFolder.open(sources[0]), run.data, settings.split)
    references = References.read(sources, **reading or {})
    for note in [*notes, *references.notes]:
        log.info(note)
    given_training = scoring.read_training(references)
    blank = {path: run.keyed_for(references, dict.fromkeys(run.ids(), "")) for path, run in runs.items()}
    _require_common_images(captions | blank, references)

    captions |= {path: run.keyed_for(references, run.captions(alike)) for path, run in runs.items()}
    training = dict.fromkeys(every, given_training)
    if not given_training and settings.split != "train":
        training |= {path: training_data.training_captions(run) for path, run in opened.items()}
    scoring = scoring.for_vocabularies(run.vocabulary.tokenizer for run in opened.values() if run.data_dir)
    scores = scoring.score(captions, references, training)
    scores |= {path: scores[path].with_notes(run.notes) for path, run in runs.items()}
    compared = comparison.compare(
        {name: [scores[path] for path in group] for name, group in seeds.items()},
        resamples=settings.resamples,
        seed=settings.seed,
    )
    return dataclasses.replace(compared, settings=alike if runs else None)


def _name(systems: Sequence[paths.Path | Sequence[paths.Path]], names: Sequence[str]) -> dict[str, list[str]]:
    """Each system's paths under its name."""
    groups = [paths.split(system) for system in systems]
    require(len(groups) > 1 and all(groups), "Give two or more runs or results files.")
    for group in groups:
        require(len(set(group)) == len(group), f"{','.join(group)} names one seed twice.")
    names = names or [
        group[0] if len(group) == 1 else f"{group[0]} and {len(group) - 1} more" for group in groups
    ]
    require(len(names) == len(groups), f"Give --names {len(groups)} names, one for each system.")
    require(len(set(names)) == len(names), "Two systems have the same name. Tell them apart with --names.")
    return dict(zip(names, groups, strict=True))


def _common_settings(
    runs: Sequence[_RunOnData], settings: CompareSettings, decoding: Mapping[str, Any]
) -> stored.Settings:
    """The settings given. If none is, those that all the runs were last evaluated with, or the defaults."""
    options = Decoding(**decoding)
    if options.samples:
        options = dataclasses.replace(options, seed=settings.seed)
    if not (decoding or settings.checkpoint or settings.precision):
        used = {run.last.settings if run.last else stored.Settings() for run in runs}
        if len(used) == 1:
            return used.pop()
    return stored.Settings(options, settings.checkpoint or "best", settings.precision or "float32")


def _require_common_images(systems: Mapping[str, Captions], references: References) -> None:
    common = {image.id for image in references.images}
    for path, captions in systems.items():
        common &= references.match(captions, path).keys()
        require(
            common,
            f"{path} captions none of the images that the other systems caption. Give results of the same "
            "split, or one --data_dir for all runs.",
        )


def _label(run: Run) -> str:
    return shipped.NAME if run.path == shipped.FOLDER else run.path
