"""The Java programs that come with pycocoevalcap: Stanford's tokenizer, METEOR and SPICE.

Each is started once on all of its input, in an English locale, and is stopped if it falls silent.
pycocoevalcap's own wrappers of the first two have no time-out, and lose their place at a line break.
"""

import contextlib
import json
import os
import pathlib
import re
import shutil
import signal
import subprocess
import sys
import tempfile
from collections.abc import Sequence

import numpy as np
from pycocoevalcap.tokenizer import ptbtokenizer

from tfrecords_tools.io.errors import require
from tfrecords_tools.io.terminal import log

Pair = tuple[str, Sequence[str]]  # A caption and its references, tokenized and joined by spaces.

SPICE_NEEDS = (
    "SPICE needs 8 GB of memory, and takes minutes. On first use, pycocoevalcap downloads "
    "Stanford CoreNLP 3.6.0 (about 400 MB) from nlp.stanford.edu into its own folder, which must be writable."
)
_SPICE_JAVAS = range(8, 15)  # It runs JavaScript, whose engine left Java in version 15.
_JARS = pathlib.Path(ptbtokenizer.__file__).parents[1]
_ENGLISH = "-Duser.language=en -Duser.country=US -Dfile.encoding=UTF-8"
_METEOR_COUNTS = 23
# The tokenizer would read on through later captions for the end of such a tag.
_OPEN_TAG = re.compile(r"""<(?=[/!?A-Za-z])(?!(?:[^<>"']|"[^"]*"|'[^']*')*>)""")
_SPICE = """
import json, sys
from pycocoevalcap.spice.spice import Spice
pairs = dict(enumerate(map(json.loads, sys.stdin)))
tested, truth = {i: [p[0]] for i, p in pairs.items()}, {i: p[1] for i, p in pairs.items()}
scores = Spice().compute_score(truth, tested)[1]
print("\\n" + json.dumps([score["All"]["f"] for score in scores]))
"""


class JavaError(RuntimeError):
    """Java is missing, failed, stalled or gave an answer that cannot be read."""


def tokenize(captions: Sequence[str]) -> list[str]:
    """Each caption as the official scores see it: lower-case words, joined by spaces."""
    jar = _JARS / "tokenizer" / ptbtokenizer.STANFORD_CORENLP_3_4_1_JAR
    command = ["-cp", str(jar), "edu.stanford.nlp.process.PTBTokenizer", "-preserveLines", "-lowerCase"]
    one_line_each = [_OPEN_TAG.sub("< ", " ".join(caption.splitlines())) for caption in captions]
    lines = _answers(command, one_line_each, patience=30)
    dropped = set(ptbtokenizer.PUNCTUATIONS)
    return [" ".join(word for word in line.rstrip().split(" ") if word not in dropped) for line in lines]


def suits_meteor(captions: Sequence[str]) -> bool:
    """Whether METEOR keeps the words of 99% of these captions whole.

    It splits a word at any letter past Latin Extended-A, such as Vietnamese ạ, and then matches the pieces.
    """
    spoiled = sum(any(letter > "\u017f" and letter.isalpha() for letter in caption) for caption in captions)
    return 100 * spoiled <= len(captions)


def meteor_counts(pairs: Sequence[Pair]) -> np.ndarray:
    """[pairs, 23] lengths and matches of each caption and its best reference. `tallies.meteor` reads them."""
    jar = _JARS / "meteor" / "meteor-1.5.jar"
    command = ["-Xmx2G", "-jar", str(jar), "-", "-", "-stdio", "-l", "en", "-norm"]
    fields = (["SCORE", *references, caption] for caption, references in pairs)
    questions = [" ||| ".join(field.replace("|||", "") for field in row) for row in fields]
    lines = _answers(command, questions, patience=120)
    try:
        return np.array([line.split() for line in lines], float).reshape(len(pairs), _METEOR_COUNTS)
    except ValueError:
        raise JavaError(f"Java answered {lines[0][:80]!r} where METEOR's counts were due") from None


def spice(pairs: Sequence[Pair]) -> np.ndarray:
    """Each caption's SPICE. It runs in a process of its own, so that its download can be timed out too."""
    if (found := _version()) and found not in _SPICE_JAVAS:
        raise JavaError(
            f"it needs Java {_SPICE_JAVAS[0]} to {_SPICE_JAVAS[-1]}, and the `java` on the PATH is version "
            f"{found}. Put Java 8 first on the PATH, such as conda-forge's openjdk=8"
        )
    log.info(SPICE_NEEDS)
    lines = _run([sys.executable, "-P", "-c", _SPICE], [json.dumps(pair) for pair in pairs], patience=3600)
    return np.nan_to_num(json.loads(lines[-1]))


def _find_java() -> str:
    if java := shutil.which("java"):
        return java
    raise JavaError("there is no `java` on the PATH. Install one, such as Debian's default-jre-headless")


def _version() -> int | None:
    """Java's major version, which is 8 for 1.8.0. None if it does not say."""
    try:
        said = subprocess.run([_find_java(), "-version"], input=b"", capture_output=True, timeout=30).stderr
    except (OSError, subprocess.TimeoutExpired):
        raise JavaError("`java -version` gave no answer") from None
    found = re.search(rb'version "(?:1\.)?(\d+)', said)
    return int(found[1]) if found else None


def _answers(arguments: list[str], questions: Sequence[str], patience: float) -> list[str]:
    """Runs a Java program that writes one line for each that it reads."""
    answers = _run([_find_java(), *arguments], questions, patience)
    if len(answers) != len(questions):
        raise JavaError(f"Java answered {len(questions):,} lines with {len(answers):,}")
    return answers


def _run(command: list[str], lines: Sequence[str], patience: float) -> list[str]:
    """A command's output. It is killed, children and all, once it writes nothing for `patience` seconds."""
    if setting := os.environ.get("VRCDA_JAVA_TIMEOUT"):
        require(
            setting.replace(".", "", 1).isdecimal(),
            f"VRCDA_JAVA_TIMEOUT is {setting!r}. Set it to a number of seconds.",
        )
        patience = float(setting)
    # Java reads _JAVA_OPTIONS last, so nothing else can undo the locale.
    options = f"{os.environ.get('_JAVA_OPTIONS', '')} {_ENGLISH}"
    environment = {**os.environ, "LC_ALL": "C.UTF-8", "_JAVA_OPTIONS": options}
    with tempfile.TemporaryDirectory() as folder:
        source, output, errors = (pathlib.Path(folder, name) for name in ("in", "out", "errors"))
        source.write_text("".join(f"{line}\n" for line in lines), "utf-8", errors="ignore")
        with source.open("rb") as stdin, output.open("wb") as stdout, errors.open("wb") as stderr:
            try:
                process = subprocess.Popen(
                    command, stdin=stdin, stdout=stdout, stderr=stderr, env=environment, process_group=0
                )
            except OSError as error:
                raise JavaError(f"Java could not start ({error.strerror})") from None
        _wait(process, output, patience)
        if process.returncode:
            cause = _last_words(errors) or _last_words(output) or "no message"
            raise JavaError(f"it ended with status {process.returncode} ({cause})")
        return output.read_bytes().decode(errors="replace").split("\n")[:-1]


def _wait(process: subprocess.Popen[bytes], output: pathlib.Path, patience: float) -> None:
    written = 0
    try:
        while process.poll() is None:
            try:
                process.wait(patience)
            except subprocess.TimeoutExpired:
                if written == (written := output.stat().st_size):
                    raise JavaError(
                        f"Java was silent for {patience:g} s. To wait longer, set VRCDA_JAVA_TIMEOUT"
                    ) from None
    finally:
        if process.poll() is None:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()


def _last_words(path: pathlib.Path) -> str:
    """The last line that is neither a stack frame nor Java's greeting."""
    lines = path.read_text("utf-8", errors="replace").splitlines()
    said = [line for line in lines if line and not line.startswith((" ", "\t", "Picked up"))]
    return said[-1][:200] if said else ""
