"""Captions photos, and the photos in folders.

  vrcda caption dog.jpg
  vrcda caption --model_dir=runs/first dog.jpg holiday/
  vrcda caption --server=http://localhost:8501 --json holiday/

A bad photo is named and the rest go on. The exit status is then 1.
"""

import contextlib
import dataclasses
import json
import os
import sys
from collections.abc import Iterator
from typing import Annotated, Any

from absl import flags as absl_flags

import vrcda_tf
from tfrecords_tools.io import photos
from tfrecords_tools.io.errors import UserError, require
from vrcda_tf.cli import options
from vrcda_tf.decoding.options import Decoding
from vrcda_tf.inference.caption import Caption
from vrcda_tf.inference.model import BATCH_SIZE, Model
from vrcda_tf.runs.run import Checkpoint

TAKES_ARGUMENTS = True


@dataclasses.dataclass(frozen=True)
class Local:
    model_dir: Annotated[
        str | None, "A run folder, several for an ensemble, or an export. By default, the shipped model."
    ] = None
    checkpoint: Annotated[Checkpoint, "A run's best weights, those of one phase, or the latest."] = "best"


@dataclasses.dataclass(frozen=True)
class Request:
    server: Annotated[str | None, "A server to ask: http://HOST:8501 or grpc://HOST:8500."] = None
    timeout: Annotated[float, "Seconds to wait for a server's answer to one batch."] = 60.0
    retries: Annotated[int, "Times to ask again when a server is busy, silent or away."] = 3
    batch_size: Annotated[int, "Photos to caption at once."] = BATCH_SIZE
    json: Annotated[bool, 'Print a JSON line a photo: "image", and "caption" or "error".'] = False


def define(flags: absl_flags.FlagValues) -> None:
    options.define(flags, Local, Request, Decoding)


def run(flags: absl_flags.FlagValues, arguments: list[str]) -> None:
    request = options.read(flags, Request)
    require(arguments, "Name the photos or folders to caption, as in `vrcda caption dog.jpg`.")
    paths = photos.find([os.path.expanduser(argument) for argument in arguments])
    skipped = 0
    with _model(request, options.given(flags, Local) | options.given(flags, Decoding)) as model:
        for path, result in zip(paths, model.stream(paths, detailed=model.n_best > 1), strict=True):
            skipped += isinstance(result, UserError)
            (_print_json if request.json else _print_text)(path, result)
    require(not skipped, f"Skipped {skipped:,} of {len(paths):,} photos.")


@contextlib.contextmanager
def _model(request: Request, local: dict[str, Any]) -> Iterator[Model]:
    if request.server is None:
        yield vrcda_tf.load(batch_size=request.batch_size, **local)
        return
    require(
        not local,
        f"--{' and --'.join(local)} cannot be used with --server, which has its own model and decoding "
        "options. Set them with `vrcda export` or `vrcda serve`.",
    )
    with vrcda_tf.Client(request.server, request.batch_size, request.timeout, request.retries) as client:
        yield client


def _print_json(path: str, result: str | Caption | UserError) -> None:
    line: dict[str, Any] = {
        "image": path,
        "error" if isinstance(result, UserError) else "caption": str(result),
    }
    if isinstance(result, Caption):
        line["captions"], line["log_probs"] = zip(*result.n_best, strict=True)
    _print(json.dumps(line, ensure_ascii=False))


def _print_text(path: str, result: str | Caption | UserError) -> None:
    if isinstance(result, UserError):
        print(f"{path}: {result}", file=sys.stderr)
        return
    for text in [result] if isinstance(result, str) else [text for text, _ in result.n_best]:
        _print(f"{path}\t{text}")


def _print(line: str) -> None:
    print(line.encode(errors="backslashreplace").decode(), flush=True)  # A file's name may not be UTF-8.
