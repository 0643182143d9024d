"""Named training settings, as absl flagfiles. Each file says what it is for."""

import ast
import pathlib
from typing import Any

from tfrecords_tools.io.errors import require

NAMES = tuple(sorted(path.stem for path in pathlib.Path(__file__).parent.glob("*.flags")))


def path(name: str) -> pathlib.Path:
    require(
        name in NAMES, f"No recipe is named {name!r}. Choose from {', '.join(NAMES)}, or give --flagfile."
    )
    return pathlib.Path(__file__).with_name(f"{name}.flags")


def read(name: str) -> dict[str, Any]:
    """A recipe's settings by name."""
    lines = path(name).read_text(encoding="utf-8").splitlines()
    return dict(_setting(line.strip().removeprefix("--")) for line in lines if line.startswith("--"))


def _setting(flag: str) -> tuple[str, Any]:
    name, equals, text = flag.partition("=")
    if not equals:
        negated = name.startswith("no") and name != "normalize"
        return name.removeprefix("no") if negated else name, not negated
    try:
        return name, ast.literal_eval(text.capitalize() if text in ("true", "false") else text)
    except (ValueError, SyntaxError):
        return name, text
