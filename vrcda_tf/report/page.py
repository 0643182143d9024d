"""From one or two runs to the report's HTML file. docs/report.md is the manual."""

import os
from collections.abc import Sequence

from tfrecords_tools.annotations import CaptionedImage
from tfrecords_tools.io import paths, storage
from tfrecords_tools.io.errors import require
from tfrecords_tools.io.names import some
from tfrecords_tools.io.terminal import log
from tfrecords_tools.records.data_folder import SPLITS, DataFolder
from vrcda_tf.decoding.options import Decoding
from vrcda_tf.evaluation import training_data
from vrcda_tf.evaluation.evaluate import require_split
from vrcda_tf.evaluation.references import References
from vrcda_tf.evaluation.scoring import Scoring
from vrcda_tf.inference.display import assets
from vrcda_tf.inference.predictor import Predictor
from vrcda_tf.report import curves, gallery, scoreboard
from vrcda_tf.report.photo_source import PhotoSource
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
    folders = _open_data(runs, paths.split(request.data_dir))
    reported = [
        ReportedRun(
            letter, name, run, data, request.checkpoint, Predictor.of([run], options, request.checkpoint)
        )
        for letter, name, run, data in zip("AB", _names(runs), runs, folders, strict=False)
    ]
    out = paths.expand(request.out)
    with storage.writing(out) as file:  # Opened first, so that a wrong path shows before the work.
        file.write(b"<!doctype html>\n")
        file.write(_render(reported, request, scoring).encode(errors="replace"))
    return out


def _open_data(runs: Sequence[Run], given: Sequence[str]) -> list[DataFolder]:
    """What each run captions: the folder given for it, or its own. The shipped model takes the other's."""
    if given:
        return [run.open_data(path) for run, path in zip(runs, 2 * [*given], strict=False)]
    own = {run.path: run.open_data() for run in runs if run.data_dir}
    other = next((data.path for data in own.values()), None)
    return [own.get(run.path) or run.open_data(other) for run in runs]


def _render(runs: Sequence[ReportedRun], request: Request, scoring: Scoring) -> str:
    folders = [one.data for one in runs]
    split = request.split or _default_split(folders)
    images, notes = _common_images(folders, split)
    for one in runs:
        notes += training_data.check_held_out(one.run, one.data, split, allow_overlap=bool(request.data_dir))
    recorded = next((data.images_dir for data in folders if data.images_dir), None)
    source = PhotoSource([image.name for image in images], request.images, recorded)
    for note in filter(None, [*notes, source.warning]):
        log.info(note)

    references = References(images)
    given = scoring.read_training(references)
    training = {one.letter: given or (None if split == "train" else one.training_captions()) for one in runs}
    explanations = [one.explanations(split) for one in runs]
    captions = {
        one.letter: {image.id: explained[image.name]["caption"] for image in images}
        for one, explained in zip(runs, explanations, strict=True)
    }
    scoring = scoring.for_vocabularies(one.run.vocabulary.tokenizer for one in runs)
    scores = [*scoring.score(captions, references, training).values()]

    cards = [
        gallery.Card(
            image,
            [explained[image.name] for explained in explanations],
            [scored.per_image["CIDEr"][image.id] for scored in scores],
        )
        for image in images
        if image.captions
    ]
    shown = gallery.choose(cards, request.photos)
    photos = [card.thumbnail(source) for card in shown]
    if source.has_photos and source.warning:
        log.info(source.warning)
    local = [*(one.run.path for one in runs), *(data.path for data in folders), recorded, request.images]
    return assets.render(
        "page.html",
        "vrcda_tf.report",
        runs=runs,
        settings=_settings(runs),
        split=split,
        total=len(cards),
        rows=scoreboard.rows(scores),
        remarks=[_without_folders(note, local) for note in [*notes, *scoreboard.remarks(scores)]],
        phases=PHASES,
        charts=curves.charts([one.run.history() for one in runs]),
        curves_of_other_data=[one for one in runs if not one.has_curves_of(folders[0])],
        cards=shown,
        photos=photos,
        warning=_without_folders(source.warning, local),
    )


def _without_folders(text: str, folders: Sequence[str | None]) -> str:
    """A report is handed on, so it gives only the last part of each path."""
    for folder in sorted((paths.expand(folder) for folder in folders if folder), key=len, reverse=True):
        text = text.replace(folder, os.path.basename(os.path.normpath(folder))) if "/" in folder else text
    return text


def _default_split(folders: Sequence[DataFolder]) -> str:
    """Test, or else val or train: the first that has captions, and that every folder has."""
    first = folders[0]
    held = (split for split in reversed(SPLITS) if all(split in data.splits for data in folders))
    return next((split for split in held if any(i.captions for i in first.images(split))), first.splits[0])


def _common_images(folders: Sequence[DataFolder], split: str) -> tuple[list[CaptionedImage], list[str]]:
    """The first folder's images that the second has too, and notes on how the two splits differ."""
    for data in folders:
        require_split(data, split)
    first, second = (
        {image.name: image for image in data.images(split)} for data in (folders[0], folders[-1])
    )
    images = [image for name, image in first.items() if name in second]
    require(
        images,
        f"The {split} splits of {folders[0].path} and {folders[-1].path} have no photo of the same name. "
        "Give --data_dir data that was prepared from the same captions.",
    )
    photo_keys.require_same_photos(folders[0], folders[-1], split)
    notes = []
    if alone := sorted(first.keys() ^ second.keys()):
        notes.append(f"Photos that are in only one run's {split} split are left out: {some(alone)}.")
    if differing := [i.name for i in images if sorted(i.captions) != sorted(second[i.name].captions)]:
        notes.append(f"B's data has other references for some photos: {some(differing)}. A's are used.")
    return images, notes


def _names(runs: Sequence[Run]) -> list[str]:
    """The folders' own names, with as many parents as it takes to tell them apart."""
    own = {run.path: os.path.abspath(run.path) for run in runs if run.path != shipped.FOLDER}
    shared = os.path.commonpath([os.path.dirname(path) for path in own.values()]) if own else ""
    return [os.path.relpath(own[run.path], shared) if run.path in own else shipped.NAME for run in runs]


def _settings(runs: Sequence[ReportedRun]) -> dict[str, list[str]]:
    """Each setting's value in each run."""
    settings = [one.settings() for one in runs]
    return {name: [str(own.get(name, "–")) for own in settings] for name in settings[0] | settings[-1]}
