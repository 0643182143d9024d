"""From one or two runs to the report's HTML file. docs/report.md is the manual."""

from collections.abc import Sequence

from tfrecords_tools.io import paths
from tfrecords_tools.io.output_file import OutputFile
from tfrecords_tools.io.terminal import log
from tfrecords_tools.records.data_folder import SPLITS, DataFolder
from vrcda_tf.decoding.options import Decoding
from vrcda_tf.evaluation import comparison
from vrcda_tf.evaluation.metrics import NAMES
from vrcda_tf.evaluation.references import References
from vrcda_tf.evaluation.run_on_data import RunOnData
from vrcda_tf.evaluation.scoring import Scoring
from vrcda_tf.evaluation.systems import Systems, own_data
from vrcda_tf.inference.display import pages
from vrcda_tf.inference.predictor import Predictor
from vrcda_tf.report import curves, gallery, labels
from vrcda_tf.report.gallery import PhotoSource
from vrcda_tf.report.reported_run import PHASES, ReportedRun
from vrcda_tf.report.request import Request
from vrcda_tf.runs import photo_keys, shipped
from vrcda_tf.runs.run import Run


def write(request: Request, options: Decoding = Decoding(), scoring: Scoring = Scoring()) -> str:
    """Captions and scores a split, and writes the report.

    The runs are only read, and results that `evaluate` left in them are never used.

    Args:
        request: The runs, their data and the file to write.
        options: How to decode.
        scoring: How to score.

    Returns:
        The report's path.
    """
    runs = [Run.open(path) for path in paths.split(request.run_dir)]
    systems = _systems(runs, request, scoring)
    out = OutputFile(paths.expand(request.out), "--out", "reports")
    out.check()
    reported = [
        ReportedRun(
            letter, name, one, request, Predictor.of([one.run], options, request.checkpoint, request.names)
        )
        for (letter, one), name in zip(systems.runs.items(), _names(runs), strict=True)
    ]
    out.write(f"<!doctype html>\n{_render(reported, systems, request)}".encode(errors="replace"))
    return out.path


def _systems(runs: Sequence[Run], request: Request, scoring: Scoring) -> Systems:
    """The runs as A and B, each on the folder that is given for it or its own, against A's references."""
    given = paths.split(request.data_dir)
    folders = [run.open_data(path) for run, path in zip(runs, 2 * given, strict=False)] or own_data(runs)
    split = request.split or _default_split(folders)
    on_data = {
        letter: RunOnData.of(run, data, split, allow_overlap=bool(given))
        for letter, run, data in zip("AB", runs, folders, strict=False)
    }
    photo_keys.require_same_photos(folders[0], folders[-1], split)
    return Systems(on_data, {}, References(on_data["A"].images), scoring)


def _render(runs: Sequence[ReportedRun], systems: Systems, request: Request) -> str:
    images, folders = systems.references.images, [one.data for one in runs]
    recorded = next((data.images_dir for data in folders if data.images_dir), None)
    split = runs[0].on_data.split
    digests = runs[-1].data.photo_digests(split) | runs[0].data.photo_digests(split)
    source = PhotoSource(
        {image.name: digests.get(image.name) or None for image in images}, request.images, recorded
    )
    early_warning = source.warning
    for note in filter(None, [*(note for one in runs for note in one.on_data.notes), early_warning]):
        log.info(note)
    explained = {one.letter: one.explanations() for one in runs}
    scores = systems.score({run: [one["caption"] for one in own.values()] for run, own in explained.items()})
    compared, names = comparison.compare(scores), {run: systems.image_names(run) for run in scores}
    cards = [
        gallery.Card(
            image,
            [explained[run][names[run][image.id]] for run in scores],
            [scored.per_image["CIDEr"][image.id] for scored in scores.values()],
        )
        for image in images
        if image.id in scores["A"].per_image["CIDEr"]
    ]
    shown = gallery.choose(cards, request.photos)
    photos = [card.thumbnail(source) for card in shown]
    if source.warning != early_warning:
        log.info(source.warning)
    short = _labels(runs)
    return pages.render(
        "page.html",
        "vrcda_tf.report",
        runs=runs,
        settings=_settings(runs),
        split=split,
        total=len(cards),
        rows=_rows(compared),
        remarks=[labels.substitute(note, short) for note in compared.notes()],
        phases=PHASES,
        charts=curves.charts([one.run.history() for one in runs]),
        curves_of_other_data=[one for one in runs if not one.has_curves_of(folders[0])],
        cards=shown,
        labels=short,
        photos=photos,
        warning=labels.substitute(source.warning, short),
    )


def _labels(runs: Sequence[ReportedRun]) -> dict[str, str]:
    """What the page shows in place of each path that a card or a note may hold."""
    images = [image for one in runs for image in one.on_data.images]
    return (
        labels.of_photos(name for image in images for name in (image.name, str(image.id)))
        | labels.of_paths(one.data.path for one in runs if "/" in one.data.path)
        | {one.run.path: one.name for one in runs if "/" in one.run.path}
    )


def _default_split(folders: Sequence[DataFolder]) -> str:
    """Test, or else val or train: the first that has captions, and that every folder has."""
    first = folders[0]
    held = (split for split in reversed(SPLITS) if all(split in data.splits for data in folders))
    return next((split for split in held if any(i.captions for i in first.images(split))), first.splits[0])


def _rows(compared: comparison.Comparison) -> dict[str, list[str]]:
    """Each score and statistic: a cell for each run, and for a score of two runs B's less A's."""
    rows = {label: [cell or "–" for cell in cells] for label, *cells in compared.score_rows()[1:]}
    for metric, difference in compared.differences.get(("B", "A"), {}).items():
        rows[NAMES[metric]].append(comparison.shown(difference, "+.1f").replace("-", "−"))
    return rows


def _names(runs: Sequence[Run]) -> list[str]:
    own = labels.of_paths(paths.absolute(run.path) for run in runs if run.path != shipped.FOLDER)
    return [own.get(paths.absolute(run.path), shipped.NAME) for run in runs]


def _settings(runs: Sequence[ReportedRun]) -> dict[str, list[str]]:
    """Each setting's value in each run."""
    settings = [one.settings() for one in runs]
    return {name: [str(own.get(name, "–")) for own in settings] for name in settings[0] | settings[-1]}
