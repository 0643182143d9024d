"""From one or two runs to the report's HTML file. docs/report.md is the manual."""

import dataclasses
import os
import sys
from collections.abc import Sequence

from tfrecords_tools.annotations import CaptionedImage
from tfrecords_tools.io import files, storage
from tfrecords_tools.io.errors import require
from tfrecords_tools.records.data_folder import SPLITS, DataFolder
from tfrecords_tools.text import tokenizers
from vrcda_tf.decoding.options import Decoding
from vrcda_tf.evaluation.references import References
from vrcda_tf.evaluation.scoring import Scoring
from vrcda_tf.inference.display import assets
from vrcda_tf.inference.predictor import Predictor
from vrcda_tf.report import curves, gallery, scoreboard
from vrcda_tf.report.album import Album
from vrcda_tf.report.request import Request
from vrcda_tf.report.subject import PHASES, Subject
from vrcda_tf.runs.run import Run


def write(request: Request, options: Decoding = Decoding(), scoring: Scoring = Scoring()) -> str:
    """Captions and scores a split, writes the report, and returns its path. The runs are only read."""
    out = os.path.expanduser(request.out)
    require(not files.is_folder(out), f"{out} is a folder. Give --out a file name.")
    subjects = []
    for run_dir, data_dir in zip(request.run_dir, 2 * (request.data_dir or (None,)), strict=False):
        run = Run.open(os.path.expanduser(run_dir))
        data = run.open_data(data_dir)
        subjects.append(
            Subject(run, data, request.checkpoint, Predictor.of([run], options, request.checkpoint))
        )
    with storage.writing(out) as file:  # Opened first, so that a wrong path shows before the work.
        file.write(b"<!doctype html>\n")
        file.write(_render(subjects, request, scoring).encode(errors="replace"))
    return out


def _render(subjects: Sequence[Subject], request: Request, scoring: Scoring) -> str:
    first, folders = subjects[0], [subject.data for subject in subjects]
    split = request.split or _default_split(first.data)
    images = _common_images(folders, split)
    recorded = next((data.images_dir for data in folders if data.images_dir), None)
    album = Album([image.name for image in images], request.images, recorded)
    _say(album.absence)

    explanations = [subject.explanations(split) for subject in subjects]
    captions = {
        letter: {image.id: found[image.name]["caption"] for image in images}
        for letter, found in zip("AB", explanations, strict=False)
    }
    tokenizer = scoring.tokenizer or tokenizers.for_scores(first.run.vocabulary.tokenizer)
    scoring = dataclasses.replace(scoring, tokenizer=tokenizer)
    scores = [*scoring.score(captions, References.of(first.data)).values()]

    cards = [
        gallery.Card(
            i, [found[i.name] for found in explanations], [s.per_image["CIDEr"][i.id] for s in scores]
        )
        for i in images
        if i.captions
    ]
    shown = gallery.choose(cards, request.photos)
    photos = [card.thumbnail(album) for card in shown]
    _say(album.gaps)
    return assets.render(
        "page.html",
        "vrcda_tf.report",
        runs=[*zip("AB", _names([subject.run.path for subject in subjects]), subjects, strict=False)],
        settings=[subject.settings() for subject in subjects],
        split=split,
        total=len(cards),
        rows=scoreboard.rows(scores),
        remarks=scoreboard.remarks(scores),
        phases=PHASES,
        charts=curves.charts([subject.run.history() for subject in subjects]),
        cards=shown,
        photos=photos,
        warning=album.absence or album.gaps,
    )


def _default_split(data: DataFolder) -> str:
    held = (split for split in reversed(SPLITS) if split in data.splits)
    return next(
        (split for split in held if any(image.captions for image in data.images(split))), data.splits[0]
    )


def _common_images(folders: Sequence[DataFolder], split: str) -> list[CaptionedImage]:
    names = {image.name for image in folders[-1].images(split)}
    images = [image for image in folders[0].images(split) if image.name in names]
    require(
        images,
        f"The {split} splits of {folders[0].path} and {folders[-1].path} have no photo of the same name. "
        "Give --data_dir data that was prepared from the same captions.",
    )
    return images


def _names(paths: Sequence[str]) -> list[str]:
    """The folders' own names, with as many parents as it takes to tell them apart."""
    paths = [os.path.abspath(path) for path in paths]
    shared = os.path.commonpath([os.path.dirname(path) for path in paths])
    return [os.path.relpath(path, shared) for path in paths]


def _say(message: str) -> None:
    if message:
        print(message, file=sys.stderr)
