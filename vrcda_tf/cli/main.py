"""The `vrcda` program: picks a command, parses its flags, and turns mistakes into short messages."""

import codecs
import contextlib
import importlib
import io
import json
import os
import sys
import types
from collections.abc import Sequence

from absl import flags as absl_flags

import vrcda_tf
from tfrecords_tools.io import paths, terminal
from tfrecords_tools.io.errors import UserError, require
from vrcda_tf.cli.noise import hide_start_up_noise
from vrcda_tf.models import plugins

COMMANDS = {
    "demo": "train and try a captioner on drawn scenes, with no data set",
    "inspect": "show what is understood of a caption file",
    "prepare": "turn captioned photos or features into TFRecords",
    "train": "train a captioner, or resume training",
    "evaluate": "caption a split with a run, and score it",
    "score": "score a results file against references",
    "compare": "put runs or results files side by side, with intervals",
    "report": "write an HTML report of a run",
    "export": "write a SavedModel for TF Serving, or a LiteRT model",
    "caption": "caption photos, to the terminal or into files",
    "serve": "serve a model over HTTP, with a web page",
    "check": "test that this machine's GPUs or TPU train as its CPU does",
}
HELP = {"-h", "--help", "-help", "--helpfull"}
_PLUGIN_HELP = (
    "A module or .py file that registers your own cells, decoders or rewards, or several with commas"
)


def main(argv: Sequence[str] | None = None) -> int:
    """Runs one command and returns the exit status."""
    name, *arguments = (sys.argv[1:] if argv is None else argv) or ["--help"]
    _escape_what_the_output_cannot_encode()
    if name == "--version":
        print(f"vrcda {vrcda_tf.__version__}")
        return 0
    if name in HELP:
        print("Usage: vrcda COMMAND [--flag=value ...]\n")
        print("\n".join(f"  {command:9} {summary}" for command, summary in COMMANDS.items()))
        print("\n`vrcda COMMAND --help` lists a command's flags.")
        return 0
    try:
        require(name in COMMANDS, f"No such command. Choose from {', '.join(COMMANDS)}.")
        run(name, arguments)
    except absl_flags.Error as error:
        return _fail(name, f"{error}\n`vrcda {name} --help` lists the flags.")
    except KeyboardInterrupt:
        return _fail(name, "Interrupted.", status=130)
    except BrokenPipeError:  # The reader of our output has left, as `head` does.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    except (UserError, OSError) as error:
        return _fail(name, str(error))
    except ModuleNotFoundError as error:
        return _fail(
            name, f"{error}. A light install only runs LiteRT exports: `pip install .` adds the rest."
        )
    except _file_errors() as error:
        return _fail(name, getattr(error, "message", str(error)))
    return 0


def run(name: str, arguments: Sequence[str]) -> None:
    """Parses a command's flags and runs it."""
    with contextlib.nullcontext() if "--verbose" in arguments else hide_start_up_noise():
        _run(name, importlib.import_module(f"vrcda_tf.cli.{name}"), arguments)


def _run(name: str, command: types.ModuleType, arguments: Sequence[str]) -> None:
    flags = absl_flags.FlagValues()
    absl_flags.DEFINE_bool("verbose", False, "Show TensorFlow's own messages.", flags)
    absl_flags.DEFINE_multi_string("plugin", [], _PLUGIN_HELP, flags)
    command.define(flags)
    if HELP.intersection(arguments):
        print(f"{command.__doc__}\n\n{_describe(flags)}")
        return
    positional = flags([name, *arguments])[1:]
    if positional and not getattr(command, "TAKES_ARGUMENTS", False):
        raise UserError(f"Unexpected argument {positional[0]!r}. Flags are written --name=value.")
    plugins.load(module.strip() for value in flags.plugin for module in paths.split(value))
    command.run(flags, positional)


def _describe(flags: absl_flags.FlagValues) -> str:
    lines = []
    for flag in (flags[name] for name in flags):
        default = "" if flag.default in (None, [], "") else f" (default: {flag.default_as_str})"
        lines += [f"--{flag.name}", absl_flags.text_wrap(f"{flag.help}{default}", 100, "    ")]
    return "\n".join(lines)


def _escape_what_the_output_cannot_encode() -> None:
    """A character that standard output cannot encode is written as a JSON escape, so JSON stays valid."""

    def escape(error: UnicodeError) -> tuple[str, int]:
        assert isinstance(error, UnicodeEncodeError)
        return json.dumps(error.object[error.start : error.end])[1:-1], error.end

    codecs.register_error("json_escape", escape)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="json_escape")


def _file_errors() -> tuple[type[Exception], ...]:
    """What `tf.io.gfile` raises in place of `OSError`, once TensorFlow is loaded."""
    kinds = ("NotFound", "PermissionDenied", "FailedPrecondition", "ResourceExhausted", "DataLoss")
    tf = sys.modules.get("tensorflow")
    return tuple(getattr(tf.errors, f"{kind}Error") for kind in kinds) if tf else ()


def _fail(name: str, message: str, status: int = 1) -> int:
    print(terminal.printable(f"vrcda {name}: {message}", keep="\n"), file=sys.stderr)
    return status
