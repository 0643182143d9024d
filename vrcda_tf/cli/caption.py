"""Captions photos, and the photos in folders.

  vrcda caption dog.jpg
  vrcda caption --model_dir=runs/first --out=captions.csv holiday/
  vrcda caption --xmp holiday/
  vrcda caption --annotations=image_info_test2014.json --out=results.json test2014/
  vrcda caption --server=http://localhost:8501 --json holiday/

A bad photo is named and the rest go on. The exit status is then 1.
With --out, --sidecars or --xmp, running a stopped command again resumes it.
"""

import contextlib
import dataclasses
import sys
from collections.abc import Iterator
from typing import Annotated, Any

from absl import flags as absl_flags

import vrcda_tf
from tfrecords_tools.encoders import EncoderPrecision
from tfrecords_tools.io import files, paths, terminal
from tfrecords_tools.io.errors import UserError, require
from tfrecords_tools.io.names import some
from tfrecords_tools.io.terminal import log, quantity
from vrcda_tf import options
from vrcda_tf.decoding.options import Decoding
from vrcda_tf.exporting import quick_start
from vrcda_tf.inference import loading
from vrcda_tf.inference.bulk import outputs, sources
from vrcda_tf.inference.bulk.job import Job, PartialResults
from vrcda_tf.inference.bulk.sources import Image
from vrcda_tf.inference.caption import Ranked
from vrcda_tf.inference.model import BATCH_SIZE, Model, require_batch_size
from vrcda_tf.inference.servable import DOUBTFUL
from vrcda_tf.runs.settings import Checkpoint, NamesFile

TAKES_ARGUMENTS = True
_LONG_JOB = 100  # Images. From this many on, progress is shown.


@dataclasses.dataclass(frozen=True)
class Local:
    model_dir: Annotated[
        str | None, "A run folder, several for an ensemble, or an export. By default, the shipped model."
    ] = None
    checkpoint: Annotated[Checkpoint, "A run's best weights, those of one phase, or the latest."] = "best"
    encoder_precision: Annotated[
        EncoderPrecision | None,
        "By default int8 for the shipped model on a CPU, a LiteRT export's own, or else float32.",
    ] = None
    names: NamesFile = None


@dataclasses.dataclass(frozen=True)
class CaptionFlags:
    out: Annotated[
        str | None, "Write the captions and their scores to a .csv, .jsonl or .json (COCO results) file."
    ] = None
    sidecars: Annotated[bool, "Write each caption to a .txt file beside a photo that has none."] = False
    xmp: Annotated[bool, "Write each caption to an XMP sidecar, unless the photo has a description."] = False
    min_confidence: Annotated[
        float, "--sidecars and --xmp leave out a caption of a lower confidence. 0 writes them all."
    ] = DOUBTFUL
    annotations: Annotated[
        tuple[str, ...], "A list of images, with or without captions. Only those are captioned, with its ids."
    ] = ()
    images: Annotated[str | None, "A folder of photos, as an alternative to naming it last."] = None
    features: Annotated[str | None, "Caption these imported features of the images in --annotations."] = None
    json: Annotated[bool, 'Print a JSON line a photo: "image", and "caption" or "error".'] = False
    batch_size: Annotated[int, "Photos to caption at once."] = BATCH_SIZE
    server: Annotated[str | None, "A server to ask: http://HOST:8501 or grpc://HOST:8500."] = None
    timeout: Annotated[float, "Seconds to wait for a server's answer to one batch."] = 60.0
    retries: Annotated[int, "Times to ask again when a server is busy, silent or away."] = 3

    def __post_init__(self) -> None:
        require_batch_size(self.batch_size)
        require(0 <= self.min_confidence <= 1, f"--min_confidence is from 0 to 1, not {self.min_confidence}.")
        require(
            self.writes_beside or self.min_confidence == DOUBTFUL,
            "--min_confidence is for --sidecars and --xmp. The other outputs give each caption's confidence.",
        )
        if self.features is not None:
            require(self.annotations, "--features needs --annotations, which lists the images.")
            require(
                not self.writes_beside, "Sidecars lie beside photos, and --features has none. Give --out."
            )

    @property
    def writes_beside(self) -> bool:
        return self.sidecars or self.xmp

    @property
    def prints_captions(self) -> bool:
        return self.json or not (self.out or self.writes_beside)


def define(flags: absl_flags.FlagValues) -> None:
    options.define(flags, Local, CaptionFlags, Decoding)


def run(flags: absl_flags.FlagValues, arguments: list[str]) -> None:
    request, local = options.read(flags, CaptionFlags), options.read(flags, Local)
    decoding = options.given(flags, Decoding)
    given = [*options.given(flags, Local), *decoding]
    require(
        request.server is None or not given,
        f"--{' and --'.join(given)} cannot be used with --server, which has its own model and decoding "
        "options. Set them with `vrcda export` or `vrcda serve`.",
    )
    job = _plan(request, [*arguments, *([request.images] if request.images else [])])
    skipped = doubtful = 0
    for image, result in _with_progress(_results(job, request, local, decoding), len(job.images), request):
        skipped += isinstance(result, UserError)
        doubtful += isinstance(result, Ranked) and result.is_doubtful
        _print(image, result, request)
    if doubtful and request.out and not request.json:
        log.info(f"{doubtful:,} of the captions are doubtful, with a confidence below {DOUBTFUL}.")
    _summarize_sidecars(job)
    require(not skipped, f"Skipped {skipped:,} of {len(job.images):,} photos.")


def _plan(request: CaptionFlags, photos: list[str]) -> Job:
    """Finds the images and checks the outputs, before a model is loaded."""
    if request.features is None:
        require(photos, "Name the photos or folders to caption, as in `vrcda caption dog.jpg`.")
    else:
        require(not photos, "Give photos or --features, not both.")
    out = None if request.out is None else paths.expand(request.out)
    if out is not None:
        absent = [photo for photo in photos if not files.exists(paths.expand(photo))]
        for earlier in filter(files.exists, (out, PartialResults.path_of(out))):
            require(not absent, f"Paths that do not exist: {some(absent)}. {earlier} is left as it is.")
        outputs.require_usable(out)
    listed = None
    if request.annotations:
        from tfrecords_tools import annotations

        listed = annotations.list_images(annotations.Source(request.annotations))
    if request.features is not None:
        features = sources.Features(request.features, listed or [])
        return Job(features, features.images, out)
    source = sources.Photos(photos, listed)
    if not request.writes_beside:
        return Job(source, source.images, out)
    from vrcda_tf.inference.bulk.sidecars import TextSidecars, XmpSidecars

    sidecars: list[TextSidecars | XmpSidecars] = [TextSidecars()] if request.sidecars else []
    sidecars += [XmpSidecars()] if request.xmp else []
    images = source.images
    if not (out or request.json):  # Nothing else wants the captions of photos that have one.
        images = [image for image in images if not all(kind.has_caption(image.name) for kind in sidecars)]
        if kept := len(source.images) - len(images):
            log.info(f"{kept:,} of {len(source.images):,} photos have a caption already.")
    return Job(source, images, out, sidecars, request.min_confidence)


def _summarize_sidecars(job: Job) -> None:
    for photo, confidence in job.withheld.items():
        log.info(f"{photo}: Not written, since its caption has a confidence of {confidence:.2f}.")
    for sidecars in job.sidecars:
        written = quantity(job.written[sidecars.kind], sidecars.kind)
        log.info(f"Wrote {written}. A photo that had a caption keeps it.")
    if job.withheld:
        log.info(
            f"Left out {quantity(len(job.withheld), 'doubtful caption')}, with a confidence below "
            f"{job.min_confidence}. --min_confidence=0 writes those too."
        )


def _results(
    job: Job, request: CaptionFlags, local: Local, decoding: dict[str, Any]
) -> Iterator[tuple[Image, Ranked | UserError]]:
    if request.features is None and not any(files.exists(image.name) for image in job.images):
        yield from ((image, UserError("The file does not exist.")) for image in job.images)
        return  # No model is loaded for nothing.
    with _model(request, local, decoding) as model:
        yield from job.run(model, decoding | {"encoder_precision": local.encoder_precision})


def _model(
    request: CaptionFlags, local: Local, decoding: dict[str, Any]
) -> contextlib.AbstractContextManager[Model]:
    if request.server is not None:
        return vrcda_tf.Client(request.server, request.batch_size, request.timeout, request.retries)
    load = quick_start.load if request.features is None else loading.load
    servable = load(local.model_dir, decoding, local.checkpoint, local.encoder_precision, local.names)
    return contextlib.nullcontext(Model.of(servable, request.batch_size))


def _with_progress(results: Iterator[Any], total: int, request: CaptionFlags) -> Iterator[Any]:
    """A bar with the time left, unless the captions themselves scroll by."""
    if total < _LONG_JOB or (request.prints_captions and sys.stdout.isatty()):
        return results
    return iter(terminal.image_bar(total, iterable=results))


def _print(image: Image, result: Ranked | UserError, request: CaptionFlags) -> None:
    if request.json:
        row = {"error": str(result)} if isinstance(result, UserError) else outputs.fields(result)
        row.pop("log_prob", None)
        print(terminal.json_line(outputs.identity(image) | row), flush=True)
    elif isinstance(result, UserError):
        log.info(f"{image.name}: {result}")
    elif request.prints_captions:
        for caption, _ in result.n_best:
            print(terminal.printable(image.name), terminal.printable(caption), sep="\t", flush=True)
        if result.is_doubtful:
            log.info(f"{image.name}: This caption is doubtful, with a confidence of {result.confidence:.2f}.")
