"""Draws scenes with true captions, and takes them through prepare, train, evaluate, export and caption.

  vrcda demo --out_dir=vrcda-demo

It takes a few minutes, and downloads ResNet-18 (45 MB) once. Run again, it resumes.
"""

import contextlib
import io
import json
import pathlib
import shlex
import sys

from absl import flags as absl_flags

from tfrecords_tools.io import paths, storage
from tfrecords_tools.records.data_folder import DataFolder
from vrcda_tf import scenes
from vrcda_tf.cli import main

SCENES, SHOWN = 1200, 10
_MARK = ".vrcda-demo"


def define(flags: absl_flags.FlagValues) -> None:
    absl_flags.DEFINE_string("out_dir", "vrcda-demo", "A new local folder for all that it writes.", flags)


def run(flags: absl_flags.FlagValues, arguments: list[str]) -> None:
    folder = pathlib.Path(paths.expand(flags.out_dir))
    if not (folder / _MARK).exists():
        storage.require_empty(str(folder), "--out_dir")
        storage.write_bytes(str(folder / _MARK), b"")
    pictures, data, trained, export = (folder / name for name in ("pictures", "data", "run", "export"))

    print(f"Drawing {SCENES:,} scenes in {pictures}.", file=sys.stderr)
    captions = scenes.draw(pictures, SCENES)
    _command("prepare", annotations=captions, images=pictures, encoder="resnet18", out_dir=data)
    _command("train", data_dir=data, run_dir=trained, recipe="scenes")
    _command("evaluate", run_dir=trained)
    _command("export", run_dir=trained, export_dir=export)

    unseen = DataFolder.open(data).images("test")[:SHOWN]
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        _command("caption", "--json", *(pictures / image.name for image in unseen), model_dir=export)
    print(f"\n{'Unseen':10}{'Caption from the export':52}Truth")
    for image, line in zip(unseen, printed.getvalue().splitlines(), strict=True):
        print(f"{image.name:10}{json.loads(line)['caption']:52}{image.captions[0]}")
    print("\nTo see where the model looks, try one of these:")
    print("  " + shlex.join(["vrcda", "report", f"--run_dir={trained}", f"--out={folder / 'report.html'}"]))
    print("  " + shlex.join(["vrcda", "serve", f"--model_dir={export}"]))


def _command(name: str, *rest: object, **flags: object) -> None:
    """Shows a command as it would be typed, and runs it."""
    arguments = [*(f"--{flag}={value}" for flag, value in flags.items()), *map(str, rest)]
    print("\n$ " + shlex.join(["vrcda", name, *arguments]), file=sys.stderr)
    main.run(name, arguments)
    sys.stdout.flush()
