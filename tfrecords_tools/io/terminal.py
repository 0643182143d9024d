"""Users' text on a terminal, progress bars, and the `vrcda` logger, which writes to standard error."""

import json
import logging
import re
import sys
from typing import Any

import tqdm

# Control characters, line separators, the marks that reverse a line, and a file name's undecodable bytes.
_UNSAFE = re.compile("[\0-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str, keep: str = "") -> str:
    r"""Makes a file name or a caption safe to print.

    Args:
        text: Any text.
        keep: Characters to leave as they are, such as "\n" in a message of several lines.

    Returns:
        The text with each control character spelt as its escape, such as `\x1b`. All else is unchanged.
    """
    return _UNSAFE.sub(lambda found: found[0] if found[0] in keep else ascii(found[0])[1:-1], text)


def json_line(value: object) -> str:
    """One line of JSON, with letters as they are unless it holds a control character."""
    line = json.dumps(value, ensure_ascii=False)
    return line if printable(line) == line else json.dumps(value)


def quantity(count: int, noun: str) -> str:
    """A phrase such as "1 photo" or "2,000 photos"."""
    return f"{count:,} {noun}{'s' * (count != 1)}"


def image_bar(total: int, unit: str = "image", **options: Any) -> tqdm.tqdm:
    """A progress bar with the rate and the time left. A log file gets an update twice a minute."""
    seconds = 0.2 if sys.stderr.isatty() else 30
    return tqdm.tqdm(total=total, unit=unit, mininterval=seconds, miniters=1, smoothing=0.05, **options)


class _AboveProgressBars(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        tqdm.tqdm.write(printable(record.getMessage()), sys.stderr)


log = logging.getLogger("vrcda")
log.addHandler(_AboveProgressBars())
log.setLevel(logging.INFO)
log.propagate = False
