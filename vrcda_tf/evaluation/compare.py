"""`vrcda compare`: decodes runs alike, reads results files, and tests their differences."""

import dataclasses
import os
from collections.abc import Sequence
from typing import Annotated, Any

from tfrecords_tools.io import files, paths
from tfrecords_tools.io.errors import require
from tfrecords_tools.io.settings import split_kwargs
from tfrecords_tools.io.terminal import log
from tfrecords_tools.records.data_folder import DataFolder
from vrcda_tf.decoding.options import Decoding
from vrcda_tf.evaluation import bootstrap, comparison, evaluate, results, stored
from vrcda_tf.evaluation.references import Reading, References, is_data_folder
from vrcda_tf.evaluation.results import ResultsFormat
from vrcda_tf.evaluation.run_on_data import RunOnData
from vrcda_tf.evaluation.scoring import Scoring, check_against_itself
from vrcda_tf.evaluation.systems import Systems, own_data
from vrcda_tf.runs import photo_keys, shipped
from vrcda_tf.runs.run import Run


@dataclasses.dataclass(frozen=True)
class CompareSettings(evaluate.SplitSettings):
    """What `vrcda compare` compares the systems on."""

    references: Annotated[
        tuple[str, ...], "Caption files in any format, or a data folder. By default, the first run's data."
    ] = ()
    labels: Annotated[
        tuple[str, ...], "The systems' labels, separated by commas. By default, their paths."
    ] = ()
    resamples: Annotated[int, "How many times to resample the images."] = 1000
    seed: Annotated[int, "Seed of the resamples, and of --sample."] = 0

    def __post_init__(self) -> None:
        require(
            not self.names
            or (isinstance(self.names, str | os.PathLike) and files.is_file(paths.expand(self.names))),
            f"--names takes a text file of names that the runs may write, and {self.names} is no file. "
            "To label the systems, give --labels=first,second.",
        )
        super().__post_init__()
        bootstrap.check(self.resamples, self.seed)


def compare(systems: Sequence[list[str]], **flags: Any) -> comparison.Comparison:
    """`vrcda_tf.compare`, given each system's paths. All is checked before any run captions anything."""
    own, scored, decoding, layout, reading = split_kwargs(
        flags, CompareSettings, Scoring, Decoding, ResultsFormat, Reading
    )
    settings, scoring, form = CompareSettings(**own), Scoring(**scored), ResultsFormat(**layout)
    alike = settings.with_decoding(Decoding(**decoding))
    seeds = _labelled(systems, settings.labels)
    every = [*dict.fromkeys(path for group in seeds.values() for path in group)]
    located = {path: shipped.resolve(path) for path in every}
    opened = {path: Run.open(folder) for path, folder in located.items() if files.is_folder(folder)}
    require(
        opened or not settings.names,
        "--names gives runs more names to write, and no system is a run. To label them, give --labels.",
    )
    entries = {path: results.read_entries(path, form) for path in every if path not in opened}
    sources = paths.split(settings.references)
    if settings.data_dir:
        folders = [run.open_data(settings.data_dir) for run in opened.values()]
    else:
        folders = own_data([*opened.values()], sources[0] if is_data_folder(sources) else None)
    runs = {
        path: RunOnData.of(run, data, settings.split, allow_overlap=bool(settings.data_dir))
        for (path, run), data in zip(opened.items(), folders, strict=True)
    }
    sources = sources or paths.split([settings.data_dir or next((data.path for data in folders), "")])
    require(sources, "Give the references with --references, since no system comes with a data folder.")
    for data in folders if is_data_folder(sources) else ():
        photo_keys.require_same_photos(DataFolder.open(sources[0]), data, settings.split)
    together = Systems(runs, entries, References.read(sources, **reading), scoring)
    scores = together.score({path: _best_captions(path, one, alike) for path, one in runs.items()})
    scores |= {path: check_against_itself(scores[path], path, sources) for path in entries}
    compared = comparison.compare(
        {name: [scores[path] for path in group] for name, group in seeds.items()},
        resamples=settings.resamples,
        seed=settings.seed,
    )
    return dataclasses.replace(compared, settings=alike if runs else None)


def _labelled(groups: Sequence[list[str]], labels: Sequence[str]) -> dict[str, list[str]]:
    """Each system's paths under its label."""
    require(len(groups) > 1 and all(groups), "Give two or more runs or results files.")
    for group in groups:
        require(len(set(group)) == len(group), f"{','.join(group)} names one seed twice.")
    labels = labels or [
        group[0] if len(group) == 1 else f"{group[0]} and {len(group) - 1} more" for group in groups
    ]
    require(len(labels) == len(groups), f"Give --labels {len(groups)} labels, one for each system.")
    require(
        len(set(labels)) == len(labels), "Two systems have the same label. Tell them apart with --labels."
    )
    return dict(zip(labels, groups, strict=True))


def _best_captions(label: str, one: RunOnData, settings: stored.Settings) -> list[str]:
    log.info(f"Evaluating {label} on the {one.split} split.")
    return [best for best, *_ in evaluate.write_captions([one.run], one.data, one.split, settings).values()]
