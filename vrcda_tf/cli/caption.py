"""Captions photos, and the photos in folders.

  vrcda caption dog.jpg
  vrcda caption --model_dir=runs/first --out=captions.csv holiday/
  vrcda caption --annotations=image_info_test2014.json --out=results.json test2014/
  vrcda caption --server=http://localhost:8501 --json holiday/

A bad photo is named and the rest go on. The exit status is then 1.
With --out or --sidecars, running a stopped command again resumes it.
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
from tfrecords_tools.io.terminal import log
from vrcda_tf import api, options
from vrcda_tf.decoding.options import Decoding
from vrcda_tf.exporting import exporter
from vrcda_tf.inference.bulk import outputs, sources
from vrcda_tf.inference.bulk.job import Job
from vrcda_tf.inference.bulk.outputs import Sidecars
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
        "int8 is the fastest on a CPU. By default float32, or what a LiteRT export was written in.",
    ] = None
    names: NamesFile = None


@dataclasses.dataclass(frozen=True)
class CaptionFlags:
    out: Annotated[
        str | None, "Write the captions and their scores to a .csv, .jsonl or .json (COCO results) file."
    ] = None
    sidecars: Annotated[bool, "Write each caption to a .txt file beside its photo, unless it has one."] = (
        False
    )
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
        if self.features is not None:
            require(self.annotations, "--features needs --annotations, which lists the images.")
            require(
                not self.sidecars, "--sidecars writes beside photos, and --features has none. Give --out."
            )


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
    if doubtful and not _prints_captions(request):
        log.info(f"{doubtful:,} of the captions are doubtful, with a confidence below {DOUBTFUL}.")
    if job.sidecars:
        log.info(f"Wrote {job.sidecars.written:,} .txt files. A photo that had one keeps it.")
    require(not skipped, f"Skipped {skipped:,} of {len(job.images):,} photos.")


def _plan(request: CaptionFlags, photos: list[str]) -> Job:
    """Finds the images and checks the outputs, before a model is loaded."""
    if request.features is None:
        require(photos, "Name the photos or folders to caption, as in `vrcda caption dog.jpg`.")
    else:
        require(not photos, "Give photos or --features, not both.")
    out = None if request.out is None else paths.expand(request.out)
    if out is not None:
        outputs.require_usable(out)
    listed = None
    if request.annotations:
        from tfrecords_tools import annotations

        listed = annotations.list_images(annotations.Source(request.annotations))
    if request.features is not None:
        features = sources.Features(request.features, listed or [])
        return Job(features, features.images, out, None)
    source = sources.Photos(photos, listed)
    images = source.images
    sidecars = Sidecars() if request.sidecars else None
    if sidecars and not (out or request.json):  # Nothing else wants the captions of photos that have one.
        images = [image for image in images if not sidecars.exists(image.name)]
        if kept := len(source.images) - len(images):
            log.info(f"{kept:,} of {len(source.images):,} photos have a .txt file already.")
    return Job(source, images, out, sidecars)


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
    is_as_shipped = local == Local(encoder_precision=local.encoder_precision) and not decoding
    if is_as_shipped and request.features is None and (model := _converted_shipped(request, local)):
        return contextlib.nullcontext(model)
    settings = dataclasses.asdict(local)
    return contextlib.nullcontext(api.load(batch_size=request.batch_size, **settings, **decoding))


def _converted_shipped(request: CaptionFlags, local: Local) -> Model | None:
    """The shipped model from its LiteRT export in the cache, if that is the quicker way and it loads."""
    if not (folder := exporter.shipped_export(local.encoder_precision or "float32", vrcda_tf.__version__)):
        return None
    try:
        return api.load(folder, batch_size=request.batch_size)
    except (UserError, OSError):
        log.info(f"The converted model in {folder} is damaged. The next use converts it again.")
        files.remove(folder)
        return None


def _with_progress(results: Iterator[Any], total: int, request: CaptionFlags) -> Iterator[Any]:
    """A bar with the time left, unless the captions themselves scroll by."""
    if total < _LONG_JOB or (_prints_captions(request) and sys.stdout.isatty()):
        return results
    return iter(terminal.image_bar(total, iterable=results))


def _prints_captions(request: CaptionFlags) -> bool:
    return request.json or not (request.out or request.sidecars)


def _print(image: Image, result: Ranked | UserError, request: CaptionFlags) -> None:
    if request.json:
        row = outputs.identity(image)
        if isinstance(result, UserError):
            row["error"] = str(result)
        else:
            row |= {
                "caption": result.text,
                **outputs.confidence(result),
                **outputs.alternatives(result.n_best),
            }
        print(terminal.json_line(row), flush=True)
    elif isinstance(result, UserError):
        log.info(f"{image.name}: {result}")
    elif _prints_captions(request):
        for caption, _ in result.n_best:
            print(terminal.printable(image.name), terminal.printable(caption), sep="\t", flush=True)
        if result.is_doubtful:
            log.info(f"{image.name}: This caption is doubtful, with a confidence of {result.confidence:.2f}.")
