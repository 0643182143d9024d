"""Reads the file of `--names`: one plain name on each line."""

import re
import unicodedata

from tfrecords_tools.io import files, paths
from tfrecords_tools.io.errors import UserError, require
from tfrecords_tools.io.names import is_photo

MAX_NAMES, MAX_CHARACTERS = 20_000, 200

_FORM = "Write one plain name on each line, such as 'savanna elephant'"
_QUOTE = " If the line is the name, put it in double quotes."
# What detectors' label files put in place of an unused class, and a row of empty cells.
_PLACEHOLDER = re.compile(r"[-?_.=*#,;|\"\s]*|n/a|_+(background|ignore)_+", re.IGNORECASE)
_HEADER = re.compile(r"(\w+ )?names?|class(es)?|labels?|species|categor(y|ies)")
_SEPARATOR = re.compile(r"[,;|\t，、；]")
# Each of these is seldom part of a name, so double quotes allow it.
_FAULTS = {
    # Not a model year, as in "1967 Mustang", and not "3D printer", "7-Eleven" or "2.5 mm jack".
    "begins with a class number or an id": r"^(?!(18|19|20)\d\d )\d+( |[.:)](?!\d))|^0\d*-|^[a-z]\d{6}",
    "is a bullet, a heading or a comment": r"^[-–*•#>]|:$",
    "has brackets": r"[][(){}<>（）]",
    "is a path, or has a second field": r"[/\\=:]",
    "has stray quotes": r"^['‘“].*['’”]$|^`|^\"[^\"]*$",
    "is a header, but not the first line": r"(?i)^((common |product )?names?|species)$",
}


def read_names(path: paths.Path) -> list[str]:
    """Reads a user's list of names. Empty lines, placeholders and a column's header are passed over.

    Returns:
        Each name once and as it was typed, with spaces for underscores.

    Raises:
        UserError: A line is no plain name. The message gives its number.
    """
    path = paths.expand(path)
    lines = files.read_text(path, flag=None).replace("\ufeff", "").splitlines()
    cells = {number: line.strip().rstrip(",; \t") for number, line in enumerate(lines, 1)}
    cells = {number: cell for number, cell in cells.items() if not _PLACEHOLDER.fullmatch(cell)}
    if cells and _HEADER.fullmatch(_name(cells[min(cells)]).lower()):
        del cells[min(cells)]
    require(cells, f"{path} holds no names. {_FORM}.")
    require(len(cells) <= MAX_NAMES, f"{path} has over {MAX_NAMES:,} names, the limit. Give fewer.")
    is_numbered = _ends_count_up(list(cells.values()))
    faults = [(number, fault) for number, cell in cells.items() if (fault := _fault(cell, is_numbered))]
    if faults:
        (number, fault), others = faults[0], [str(number) for number, _ in faults[1:]]
        also = f" Mend these lines too: {', '.join(others[:10])}{', ...' if others[10:] else '.'}"
        raise UserError(f"{path}, line {number}: {cells[number][:60]!r} {fault}{also if others else ''}")
    names: dict[str, str] = {}
    for name in map(_name, cells.values()):
        names.setdefault(unicodedata.normalize("NFC", name.casefold()), name)
    return list(names.values())


def _is_quoted(cell: str) -> bool:
    return cell.startswith('"') and cell.endswith('"')


def _name(cell: str) -> str:
    unquoted = cell[1:-1].replace('""', '"') if _is_quoted(cell) else cell
    return " ".join(unquoted.replace("_", " ").split())


def _ends_count_up(cells: list[str]) -> bool:
    """Whether the lines end in class numbers, as in "cat 0" and "dog 1". A lone "Boeing 747" is a name."""
    ends = [_name(cell).rpartition(" ")[2] for cell in cells]
    return len(ends) > 1 and any(ends == [str(n + start) for n in range(len(ends))] for start in (0, 1))


def _fault(cell: str, is_numbered: bool) -> str | None:
    """Why a line is no plain name, and the remedy."""
    name = _name(cell)
    if _SEPARATOR.search(cell):
        return f"has several names or columns. {_FORM}."
    if len(name) > MAX_CHARACTERS:
        return f"has over {MAX_CHARACTERS} characters. {_FORM}."
    if not any(map(str.isalpha, name)) or is_photo(name) or re.search("[\0-\x1f]", name):
        return f"is no name. {_FORM}."
    faults = [fault for fault, pattern in _FAULTS.items() if re.search(pattern, name)]
    faults += ["ends with a class number"] * is_numbered
    return f"{faults[0]}. {_FORM}.{_QUOTE}" if faults and not _is_quoted(cell) else None
