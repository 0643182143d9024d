"""`everyday`: varied pictures with model-labelled captions. SOURCES.md credits the pictures."""

import gzip
import json
import pathlib
from typing import Any


def read_list(name: str) -> list[dict[str, Any]]:
    """The rows of `pictures`, `coco` or `second-captions`."""
    with gzip.open(pathlib.Path(__file__).with_name(f"{name}.jsonl.gz")) as lines:
        return [*map(json.loads, lines)]
