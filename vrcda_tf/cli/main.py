"""The `vrcda` program: picks a command, parses its flags, and turns mistakes into short messages."""

import contextlib
import importlib
import logging
import os
import sys
import warnings
from collections.abc import Iterator, Sequence

from absl import flags as absl_flags

from tfrecords_tools.io.errors import UserError, require

COMMANDS = {
    "demo": "train and try a captioner on drawn scenes, with no data set",
    "inspect": "show what is understood of a caption file",
    "prepare": "turn captioned photos or features into TFRecords",
    "train": "train a captioner, or resume training",
    "evaluate": "caption a split with a run, and score it",
    "score": "score a results file against references",
    "compare": "put runs or results files side by side, with intervals",
    "report": "write an HTML report of a run",
    "export": "write a SavedModel for TF Serving",
    "caption": "caption photos",
    "serve": "serve a model over HTTP, with a web page",
}
HELP = {"-h", "--help", "-help", "--helpfull"}


def main(argv: Sequence[str] | None = None) -> int:
    """Runs one command and returns the exit status."""
    name, *arguments = (sys.argv[1:] if argv is None else argv) or ["--help"]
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
    except _file_errors() as error:
        return _fail(name, getattr(error, "message", str(error)))
    return 0


def run(name: str, arguments: Sequence[str]) -> None:
    """Parses a command's flags and runs it."""
    with contextlib.nullcontext() if "--verbose" in arguments else hide_start_up_noise():
        command = importlib.import_module(f"vrcda_tf.cli.{name}")
    flags = absl_flags.FlagValues()
    absl_flags.DEFINE_bool("verbose", False, "Show TensorFlow's own messages.", flags)
    command.define(flags)
    if HELP.intersection(arguments):
        print(f"{command.__doc__}\n\n{_describe(flags)}")
        return
    positional = flags([name, *arguments])[1:]
    if positional and not getattr(command, "TAKES_ARGUMENTS", False):
        raise UserError(f"Unexpected argument {positional[0]!r}. Flags are written --name=value.")
    command.run(flags, positional)


def _describe(flags: absl_flags.FlagValues) -> str:
    lines = []
    for flag in (flags[name] for name in flags):
        default = "" if flag.default in (None, [], "") else f" (default: {flag.default_as_str})"
        lines += [f"--{flag.name}", absl_flags.text_wrap(f"{flag.help}{default}", 100, "    ")]
    return "\n".join(lines)


@contextlib.contextmanager
def hide_start_up_noise() -> Iterator[None]:
    """Closes standard error while TensorFlow loads, since it logs before it reads any setting."""
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    os.environ.setdefault("HF_HUB_VERBOSITY", "error")
    warnings.filterwarnings("ignore", module="keras|tensorflow|google|PIL")
    saved = os.dup(2)
    with open(os.devnull, "w") as nowhere:
        os.dup2(nowhere.fileno(), 2)
    try:
        yield
    finally:
        os.dup2(saved, 2)
        os.close(saved)
    for library in ("tensorflow", "absl"):
        logging.getLogger(library).setLevel(logging.ERROR)


def _file_errors() -> tuple[type[Exception], ...]:
    """What `tf.io.gfile` raises in place of `OSError`, once TensorFlow is loaded."""
    kinds = ("NotFound", "PermissionDenied", "FailedPrecondition", "ResourceExhausted", "DataLoss")
    tf = sys.modules.get("tensorflow")
    return tuple(getattr(tf.errors, f"{kind}Error") for kind in kinds) if tf else ()


def _fail(name: str, message: str, status: int = 1) -> int:
    print(f"vrcda {name}: {message}", file=sys.stderr)
    return status
