"""Judgements of captions against their pictures. verdicts.tsv keeps them, and they are model-labelled.

A caption is `wrong` if any part is plainly false, or if it is ungrammatical or repeats itself. It `misses` if
it is true but leaves out the picture's subject. Otherwise it is `right`.
"""

import csv
import itertools
import json
import pathlib
import random
import sys
from collections.abc import Iterable

from experiments.shipped.sheets import contact_sheet

FILE = pathlib.Path(__file__).with_name("verdicts.tsv")
_VERDICTS = ("right", "wrong", "misses")
_PER_SHEET, _COLUMNS, _SIDE = 12, 4, 310

Pair = tuple[str, str]  # A picture's file name, and a caption.


def judged(pairs: Iterable[Pair], pictures: pathlib.Path, sheets: pathlib.Path) -> dict[Pair, str]:
    """Each pair's verdict. If some have none, it draws contact sheets for them, and ends the program."""
    pairs, verdicts = [*pairs], _read()
    if (numbered := sheets / "pairs.json").exists():
        asked = json.loads(numbered.read_text())
        for answers in sheets.glob("*.txt"):
            for number, verdict in map(str.split, answers.read_text().splitlines()):
                assert verdict in _VERDICTS, f"{answers} says {verdict}, and not one of {_VERDICTS}."
                verdicts[tuple(asked[int(number)])] = verdict
        _write(verdicts)
    if missing := sorted(set(pairs) - verdicts.keys()):
        _draw(missing, pictures, sheets)
        sys.exit(
            f"{len(missing)} captions have no verdict. Beside each sheet in {sheets}, write a .txt file with "
            f"a line such as `7 wrong` for each, and run this again.\n\n{__doc__}"
        )
    return {pair: verdicts[pair] for pair in pairs}


def _draw(pairs: list[Pair], pictures: pathlib.Path, sheets: pathlib.Path) -> None:
    """The pictures, and each one's captions, come in a random order. Nothing says who wrote a caption."""
    sheets.mkdir(exist_ok=True)
    for old in [*sheets.iterdir()]:
        old.unlink()
    shuffle, numbers = random.Random(0).shuffle, itertools.count()
    groups = [[*group] for _, group in itertools.groupby(pairs, lambda pair: pair[0])]
    shuffle(groups)
    for own in groups:
        shuffle(own)
    tiles = [(pictures / own[0][0], [f"{next(numbers)}: {caption}" for _, caption in own]) for own in groups]
    for start in range(0, len(tiles), _PER_SHEET):
        sheet = contact_sheet(tiles[start : start + _PER_SHEET], _COLUMNS, _SIDE)
        sheet.save(sheets / f"{start // _PER_SHEET:03}.png", compress_level=1)
    (sheets / "pairs.json").write_text(json.dumps([*itertools.chain(*groups)]))


def _read() -> dict[Pair, str]:
    with FILE.open(newline="") as table:
        return {
            (row["picture"], row["caption"]): row["verdict"] for row in csv.DictReader(table, delimiter="\t")
        }


def _write(verdicts: dict[Pair, str]) -> None:
    with FILE.open("w", newline="") as table:
        rows = [
            ("picture", "caption", "verdict"),
            *sorted((*pair, verdict) for pair, verdict in verdicts.items()),
        ]
        csv.writer(table, delimiter="\t", lineterminator="\n").writerows(rows)
