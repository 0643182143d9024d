"""The file of `--out`: CSV, JSON lines or COCO results."""

import csv
import io
import json
import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from tfrecords_tools.io import files
from tfrecords_tools.io.errors import require
from tfrecords_tools.io.names import normalized, some
from tfrecords_tools.io.output_file import OutputFile
from vrcda_tf.inference.bulk.sources import Image
from vrcda_tf.inference.caption import Ranked

Captions = Mapping[Image, Ranked]


def require_usable(path: str) -> None:
    """Refuses an unknown extension, and any file but an earlier job's that is unchanged."""
    require(
        _extension(path) in _FORMATS, f"Give --out a name that ends in {', '.join(_FORMATS)}, not {path!r}."
    )
    OutputFile(path, "--out", "captions").check()


def require_no_loss(path: str, failed: Sequence[Image]) -> None:
    """Refuses to replace a file that holds the caption of an image that could not be captioned this time."""
    if not (failed and files.exists(path) and files.size(path)):
        return
    from tfrecords_tools import annotations

    rows = annotations.listing_of(path, annotations.Source((path,), caption_columns=("caption",))).images
    held = {normalized(row.name) for row in rows}
    lost = [image.name for image in failed if held & {normalized(image.name), str(image.id)}]
    require(
        not lost,
        f"{path} is left as it is, since it has captions of images that now fail: {some(lost)}. Mend those "
        f"or remove {path}, and the same command finishes the job.",
    )


def write(path: str, captions: Captions) -> None:
    """Writes a UTF-8 file that appears whole or not at all."""
    text = _FORMATS[_extension(path)](captions)
    content = text.encode(errors="backslashreplace")  # A file's name may not be UTF-8.
    OutputFile(path, "--out", "captions").write(content)


def identity(image: Image) -> dict[str, Any]:
    """The fields that say which image a row is of."""
    return {"image": image.name} | ({} if image.id is None else {"image_id": image.id})


def fields(ranked: Ranked) -> dict[str, Any]:
    """The fields that hold a caption. What a model lacks is left out, as are the n best if n is 1."""
    captions, log_probs = zip(*((text, round(log_prob, 4)) for text, log_prob in ranked.n_best), strict=True)
    row = {"caption": captions[0], "log_prob": log_probs[0]}
    if ranked.confidence is not None:
        row["confidence"] = round(ranked.confidence, 3)
    if ranked.names is not None:
        row["names"] = [name._replace(score=round(name.score, 3))._asdict() for name in ranked.names]
    return row | ({"captions": captions, "log_probs": log_probs} if len(captions) > 1 else {})


def _json_lines(captions: Captions) -> str:
    rows = (identity(image) | fields(ranked) for image, ranked in captions.items())
    return "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows)


def _coco(captions: Captions) -> str:
    """In ASCII, since COCO's tools open a file in the machine's own encoding."""
    rows = (
        {"image_id": image.name if image.id is None else image.id, **fields(ranked)}
        for image, ranked in captions.items()
    )
    return "[\n" + ",\n".join(map(json.dumps, rows)) + "\n]\n"


def _csv(captions: Captions) -> str:
    """A row for each of the n best captions. Excel needs the byte-order mark to read UTF-8."""
    from tfrecords_tools.annotations.delimited import FORMULA

    rows = []
    for image, ranked in captions.items():
        source = identity(image) | {"image": f"./{image.name}" if FORMULA.match(image.name) else image.name}
        best = fields(Ranked(ranked.n_best[:1], ranked.confidence, ranked.names))
        for rank, name in enumerate(best.pop("names", ()), 1):
            best |= {f"{key}_{rank}": value for key, value in name.items()}
        rows += [source | best, *(source | fields(Ranked([other])) for other in ranked.n_best[1:])]
    writer = csv.DictWriter(text := io.StringIO(), max(rows, key=len))
    writer.writeheader()
    for row in rows:
        formulas = {key: cell for key, cell in row.items() if isinstance(cell, str) and FORMULA.match(cell)}
        writer.writerow(row | {key: f"'{cell}" for key, cell in formulas.items()})
    return f"\ufeff{text.getvalue()}"


def _extension(path: str) -> str:
    return os.path.splitext(path)[1].lower()


_FORMATS: dict[str, Callable[[Captions], str]] = {".csv": _csv, ".jsonl": _json_lines, ".json": _coco}
