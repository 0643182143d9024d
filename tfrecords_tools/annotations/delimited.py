"""CSV, TSV and their kin as people save them: any separator, a title above, a header or none."""

import ast
import collections
import contextlib
import csv
import dataclasses
import io
import json
import re
import warnings
from collections.abc import Iterator
from typing import Any

from tfrecords_tools.annotations import columns
from tfrecords_tools.annotations.listing import CaptionedImage, Listing, skipped, texts, tolerates
from tfrecords_tools.annotations.source import Source
from tfrecords_tools.io.errors import UserError, require

# What a spreadsheet runs. `vrcda caption` writes a ' before such a cell, and one more if it has some already.
FORMULA = re.compile(r"'* *[=+\-@\t\r]")

_FORMATS = {"\t": "TSV", ",": "CSV", ";": "CSV with semicolons", "|": "CSV with bars"}
_SAMPLE = 200  # Lines that the separator and the header are judged from, and the most that a cell spans.
_STRING = re.compile(r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\"""")
_JSON_CELL = re.compile(r'\[?\s*\{\s*"(text|caption)"\s*:|\[\s*".*"\s*,\s*"')
_FILE_NAME = re.compile(r"\S\.\w{1,5}$|^[^\s\d]*\d\S*$")  # With any extension, or one word with a digit.
_LIST = re.compile(rf"\[\s*+(?:(?:{_STRING.pattern})[\s,]*+)*+\]")


@dataclasses.dataclass(frozen=True, slots=True)
class _Row:
    line: int
    text: str
    cells: list[str]  # With their spaces, and without the empty ones at the end.
    unclosed: bool  # Whether a cell opens a quote that nothing closes.

    @property
    def has_photo(self) -> bool:
        return any(map(columns.names_photo, self.cells))


def read(path: str, text: str, source: Source) -> Listing:
    lines = io.StringIO(text, newline="").readlines()
    separator = max(_FORMATS, key=lambda candidate: _fit(list(_rows(lines[:_SAMPLE], candidate))))
    rows = list(_rows(lines, separator))
    if wide := next((row for row in rows if len(row.cells) > columns.MAX_COLUMNS), None):
        raise UserError(f"{path}, line {wide.line} has over 1,000 cells, the limit. Write a line an image.")
    if not any(len(row.cells) > 1 for row in rows):
        return _names_alone(path, rows, source)
    header, start = _header(rows[:_SAMPLE], source)
    above = [row for row in rows[:start] if row.cells is not header]
    rows = _without_repeated_headers(path, rows[start:], header)
    if not rows:
        return Listing(_FORMATS[separator], [])
    numbered = [int(name) for name in source.caption_columns if re.fullmatch(r"[0-9]{1,3}", name)]
    widest = max(len(row.cells) for row in rows)
    width = max([len(header) or _width(path, rows, source), *(n for n in numbered if n <= widest)])
    cells: list[tuple[str, list[Any]]] = [(f"line {row.line}", _padded(row.cells, width)) for row in rows]
    table = columns.Table(_FORMATS[separator], path, _padded(header, width), cells)
    layout = columns.find(table, source)
    fragments = _fragments(rows, layout.image)
    kept, bad_rows = [], []
    for row, (place, values) in zip(rows, cells, strict=True):
        try:
            require(
                row.line not in fragments,
                f"{path}, {place} names no photo, unlike the others. Fix this line.",
            )
            _check_quotes(path, row, values[layout.image], separator)
            if len(row.cells) > width:
                _require_one_caption(path, row, width, layout.captions == [width - 1], source)
                values[-1] = row.text.split(separator, width - 1)[-1].strip().rstrip(separator)
            kept.append((place, values))
        except UserError as error:
            bad_rows.append(str(error))
    notes = [f"{path}: the table is read from line {rows[0].line} on."] if above else []
    notes += skipped(bad_rows, len(kept))
    if "log_prob" in header:  # `vrcda caption` wrote it, so a cell is one caption, and names are none.
        kept = [(place, [*map(_unescaped, values)]) for place, values in kept]
        layout = dataclasses.replace(layout, unused=[n for n in layout.unused if not n.startswith("name_")])
    else:
        for index in layout.captions:
            _expand_lists([values for _, values in kept], index)
    listing = columns.read(dataclasses.replace(table, rows=kept), source, layout)
    return dataclasses.replace(listing, notes=[*notes, *listing.notes])


def _without_repeated_headers(path: str, rows: list[_Row], header: list[str]) -> list[_Row]:
    """Joined files each bring a header. One that differs may put the columns in another order."""
    names, kept = [cell.strip().casefold() for cell in header], []
    for row in rows:
        cells = [cell.strip().casefold() for cell in row.cells]
        if cells == names:
            continue
        is_short = not row.has_photo and all(len(cell.split()) < 3 and not cell.isdigit() for cell in cells)
        require(
            sorted(cells) != sorted(names) and not (is_short and columns.names_columns(cells)),
            f"{path}, line {row.line} is the header of another table. Save each table in a file of its own, "
            "and give --annotations all of them.",
        )
        kept.append(row)
    return kept


def _names_alone(path: str, rows: list[_Row], source: Source) -> Listing:
    """A file of one column, which only serves where no captions are needed."""
    require(
        columns.mostly(lambda row: row.has_photo, rows),
        f"{path} is in no known caption format. The simplest has lines such as: photo.jpg,A dog runs. "
        f"{columns.PASTE}",
    )
    require(not source.needs_captions, f"{path} lists photos but has no captions. {columns.PASTE}")
    names = [row.cells[0].strip() for row in rows if row.has_photo]
    return Listing("a list of photos", [CaptionedImage(name, name, None, ()) for name in names])


def _fragments(rows: list[_Row], image: int) -> set[int]:
    """The few lines with words where the others name a photo, such as the rest of a wrapped caption."""
    names = {row.line: "".join(row.cells[image : image + 1]).strip() for row in rows}
    odd = {line: name for line, name in names.items() if not columns.names_photo(name)}
    if not tolerates(len(odd), len(rows) - len(odd)):
        return set()
    return {line for line, name in odd.items() if name and not _FILE_NAME.search(name)}


def _check_quotes(path: str, row: _Row, name: str, separator: str) -> None:
    in_name = '"' in name and (row.unclosed or not columns.names_photo(name))
    require(
        not in_name and not (row.unclosed and separator in ",;"),
        f"{path}, line {row.line} has a quote that is not closed, or not doubled. "
        'Write such a caption as "A ""Stop"" sign".',
    )


def _rows(lines: list[str], separator: str) -> Iterator[_Row]:
    """The rows that hold anything. Quotes that are not CSV's own, as in `"Stop" sign`, stay in the text."""
    start = 0
    while start < len(lines):
        line, span, unclosed = lines[start], 1, False
        cells = line.rstrip("\r\n").split(separator)
        if any(cell.lstrip().startswith('"') for cell in cells):
            if quoted := _quoted(lines[start : start + _SAMPLE], separator):
                cells, span = quoted
            else:
                unclosed = line.count('"') % 2 == 1
        while cells and not cells[-1].strip():
            cells.pop()
        if cells:
            yield _Row(start + 1, line, cells, unclosed)
        start += span


def _quoted(lines: list[str], separator: str) -> tuple[list[str], int] | None:
    """The first row's cells and its number of lines, unless a stray quote breaks it or swallows rows."""
    lines[0] = lines[0].rstrip() + "\n" if lines[0].count('"') % 2 == 0 else lines[0]
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    try:
        cells = next(reader)
    except csv.Error:
        return None
    inner = [line.split(separator) for cell in cells for line in cell.splitlines()[1:] if line.strip()]
    has_photos = any(columns.names_photo(cell) for parts in inner for cell in parts[:-1])
    has_ids = inner and all(len(parts) > 1 and _are_like_ids(parts[0], cells[0]) for parts in inner)
    return None if has_photos or has_ids else (cells, reader.line_num)


def _are_like_ids(one: str, other: str) -> bool:
    """Whether both are single words with a digit in them and the same punctuation, as `a_1` and `b_22`."""
    are_ids = all(re.fullmatch(r"[^\s\d]*\d\S*", cell) for cell in (one, other))
    return are_ids and re.sub(r"[^\W_]", "", one) == re.sub(r"[^\W_]", "", other)


def _fit(rows: list[_Row]) -> tuple[int, int, int]:
    """How well a separator does: the photos and the column names it sets apart, and its rows of one width."""
    parted = [row.cells[: columns.MAX_COLUMNS] for row in rows if len(row.cells) > 1]
    clean = [[cell for cell in cells if not set(cell) & set(_FORMATS)] for cells in parted]
    return (
        sum(any(map(columns.names_photo, cells)) for cells in clean),
        max((sum(map(columns.is_named, cells)) for cells in clean[:20]), default=0),
        max(collections.Counter(map(len, parted)).values(), default=0),
    )


def _header(rows: list[_Row], source: Source) -> tuple[list[str], int]:
    """The columns' names, if there are any, and the index of the first row of data."""
    flagged = {name.strip().casefold() for name in (source.image_column or "", *source.caption_columns)}
    flagged = {name for name in flagged if name and not name.isdigit()}

    def known(index: int) -> int:
        return sum(
            columns.is_named(cell)
            or columns.is_named(cell, source.caption_patterns)
            or cell.strip().casefold() in flagged
            for cell in rows[index].cells
        )

    wide = [index for index, row in enumerate(rows) if len(row.cells) > 1]
    first_photo = next((index for index in wide if rows[index].has_photo), None)
    while first_photo and not known(first_photo - 1) and _is_data(rows[first_photo - 1]):
        first_photo -= 1
    candidates = wide[:20] if first_photo is None else [index for index in wide if index < first_photo]
    best = max(candidates, key=lambda index: (known(index), index if first_photo else -index), default=None)
    if best is None:
        return [], first_photo or 0
    if known(best) or first_photo is not None:
        return rows[best].cells, best + 1 if known(best) else first_photo or 0
    # Images without extensions, under unknown names or none. Data has a number in it, or a sentence.
    is_data = any(re.search(r"^\s*\d|\d\d|\S+ \S+ \S", cell) for cell in rows[best].cells)
    return ([], best) if is_data else (rows[best].cells, best + 1)


def _is_data(row: _Row) -> bool:
    """Whether a row has a sentence and a file name, though not one with a photo's extension."""
    cells = [cell.strip() for cell in row.cells]
    names = [cell for cell in cells if _FILE_NAME.search(cell) and re.search(r"[^\W\d]", cell)]
    return bool(names) and any(columns.is_prose(cell) for cell in cells if cell not in names)


def _width(path: str, rows: list[_Row], source: Source) -> int:
    """The columns of a table with no header. A space after a separator shows that a caption goes on."""
    if all(row.cells[1].startswith(" ") for row in rows if len(row.cells) > 1 and '"' not in row.text):
        widths = [len(row.cells) for row in rows]  # Here every separator has a space after it.
        narrowest = min(width for width in widths if width > 1) if max(widths) > 1 else 2
        for row in rows:
            if len(row.cells) > narrowest and '"' not in row.text:
                _require_one_caption(path, row, narrowest, bool(source.caption_columns), source)
    else:
        widths = [max(2, 1 + sum(not cell.startswith(" ") for cell in row.cells[1:])) for row in rows]
    return max(2, min(widths) if source.caption_columns else max(widths))


def _require_one_caption(path: str, row: _Row, width: int, ends_in_caption: bool, source: Source) -> None:
    """Refuses a row with too many cells, unless they are plainly the rest of its one caption."""
    goes_on = source.caption_columns or all(re.match(r" |\d{3}\b", cell) for cell in row.cells[width:])
    verbatim = all(cell.strip() in row.text for cell in row.cells) and not row.text.lstrip().startswith('"')
    if not (ends_in_caption and goes_on and verbatim):
        raise UserError(
            f"{path}, line {row.line} has {len(row.cells)} cells where {width} are expected. "
            "Put captions that hold the separator in quotes. Or give "
            f"--caption_columns={width} if the rest of a line is one caption, "
            f"and --caption_columns={width},{width + 1},... if it is several."
        )


def _padded(cells: list[str], width: int) -> list[str]:
    return [cell.strip() for cell in cells[:width]] + [""] * (width - len(cells))


def _unescaped(cell: str) -> str:
    return cell.removeprefix("'") if FORMULA.match(cell) else cell


def _expand_lists(rows: list[list[Any]], index: int) -> None:
    """Reads cells that hold several captions.

    pandas saves a whole column like `['A dog.', 'A pup.']`, and Label Studio single cells as JSON.
    """
    if all(_LIST.fullmatch(row[index]) for row in rows if row[index]):
        for row in rows:
            row[index] = [_unquoted(string) for string in _STRING.findall(row[index])]
        return
    for row in rows:
        if _JSON_CELL.match(row[index]):
            with contextlib.suppress(ValueError):
                row[index] = list(texts(json.loads(row[index])))


def _unquoted(string: str) -> str:
    for parse in (json.loads, ast.literal_eval):
        with contextlib.suppress(ValueError, SyntaxError), warnings.catch_warnings(action="ignore"):
            return parse(string)
    return string[1:-1]
