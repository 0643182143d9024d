"""The size of captions' parse trees, by link-grammar's `link-parser`."""

import itertools
import os
import shutil
import statistics
import subprocess
from collections.abc import Sequence

from tfrecords_tools.io.errors import require

_COMMAND = ("link-parser", "en", "-constituents=3", "-graphics=0", "-verbosity=0", "-spell=0")


def describe(captions: Sequence[str]) -> dict[str, float]:
    """The mean height and leaves of the trees, and how many there are. An unlinked word is no leaf."""
    require(shutil.which(_COMMAND[0]), "The parse trees need link-parser, from Debian's link-grammar.")
    # These marks would start a command or a comment.
    lines = "".join(caption.lstrip("!% ") + "\n" for caption in captions)
    environment = os.environ | {"LC_ALL": "C.UTF-8"}
    printed = subprocess.run(
        _COMMAND, input=lines, capture_output=True, text=True, env=environment, check=True
    ).stdout
    trees = [line for line in printed.splitlines() if line.startswith("(")]
    heights = [max(itertools.accumulate((c == "(") - (c == ")") for c in tree)) for tree in trees]
    leaves = [sum(part[0] not in "({" for part in tree.split()) for tree in trees]
    return {"Height": statistics.fmean(heights), "Leaves": statistics.fmean(leaves), "Trees": len(trees)}
