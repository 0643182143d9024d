"""Which files `--annotations` means: its paths, patterns and splits, and the caption files in a folder."""

import os
import posixpath
import re
from collections.abc import Sequence

from tfrecords_tools.annotations import columns, lines, sidecars, splits
from tfrecords_tools.annotations.source import Source
from tfrecords_tools.io import files, paths
from tfrecords_tools.io.errors import require

TFDS = "tfds:"
METADATA = re.compile(r"(.*/)?metadata\.(csv|jsonl|parquet)", re.IGNORECASE)
_CAPTION_FILE = re.compile(r".*(\.(jsonl?|[ct]sv|token)|(token|captions)\.txt)(\.gz)?", re.IGNORECASE)
_AT_TOP = re.compile(r"(annotations/)?[^/]*", re.IGNORECASE)
_SHARD = re.compile(r"(.*)\.(parquet|tar|tar\.gz|tgz)", re.IGNORECASE)
_ABOUT_SHARDS = re.compile(r".*(stats|infos?|sizes)\.json", re.IGNORECASE)
_UNNAMED_JSON = re.compile(r"(.*/)?(?![^/]*caption)[^/]*\.json", re.IGNORECASE)
_MAX_TABLES = 100  # A folder with more text files has one for each photo.


def given(source: Source) -> list[tuple[str | None, str]]:
    """Each path of --annotations once, with the split that it is fixed to."""
    found = []
    # The flag has split at every comma, which a path may hold.
    for entry in paths.split(",".join(source.annotations), lambda entry: bool(_resolve(entry)[2])):
        split, path, matches = _resolve(entry)
        hint = f" For tensorflow-datasets, write {TFDS}{path}." if re.fullmatch(r"\w+", path) else ""
        require(matches or path.startswith(TFDS), f"{path} does not exist.{hint}")
        found += [(split, paths.absolute(match)) for match in matches] or [(split, path)]
    return list(dict.fromkeys(found))


def _resolve(entry: str) -> tuple[str | None, str, list[str]]:
    """The split and the path in `train=x.json`, and what exists by that path or pattern."""
    prefix, equals, rest = entry.partition("=")
    split = splits.parse_split(prefix) if equals and not files.exists(entry) else None
    path = paths.expand(rest if split else entry)
    return split, path, [path] if files.exists(path) else files.glob(path)


def is_tfds(path: str) -> bool:
    return path.startswith(TFDS) or all(
        files.is_file(os.path.join(path, name)) for name in ("dataset_info.json", "features.json")
    )


def caption_files(path: str, source: Source) -> list[str]:
    """What to read for a path: a folder's caption files or shards, or else the path itself."""
    if not files.is_folder(path) or is_tfds(path):
        return [path]
    names = files.walk(path)
    found = list(filter(METADATA.fullmatch, names))
    if not found and not sidecars.has_text_pairs(names):
        if sidecars.json_pairs(names):  # Then another JSON file is a table only if its name says so.
            names = [name for name in names if not _UNNAMED_JSON.fullmatch(name)]
        shards = _shards(names)
        names = [name for name in names if not (shards and _ABOUT_SHARDS.fullmatch(name))]
        if found := _tables(path, names, source):
            named = splits.of_files(found)
            is_one_set = len(found) == 1 or (all(named) and len(set(named)) == len(named))
        else:
            found = shards
            is_one_set = len({_folders_but_splits(name) for name in shards}) <= 1
        require(
            is_one_set, f"{path} holds several caption files ({', '.join(found[:6])}). Name the right ones."
        )
    return [os.path.join(path, name) for name in found] or [path]


def _shards(names: Sequence[str]) -> list[str]:
    """The tar and Parquet files. img2dataset writes a table beside each tar, which is not needed."""
    by_stem = {match[1]: match[0] for match in map(_SHARD.fullmatch, sorted(names)) if match}
    return list(by_stem.values())


def _tables(folder: str, names: Sequence[str], source: Source) -> list[str]:
    """The files that list captions: those at the top if any are, and those named for captions if any are."""
    found = list(filter(_CAPTION_FILE.fullmatch, names))
    found = list(filter(_AT_TOP.fullmatch, found)) or found
    texts = list(filter(sidecars.is_text, names))
    if len(texts) > _MAX_TABLES:
        found = list(filter(_AT_TOP.fullmatch, found))
    elif not found:
        found = [name for name in texts if _names_images(os.path.join(folder, name), source)]
        found = found if 2 * len(found) >= len(texts) or any(splits.of_files(found)) else []
    return [name for name in found if "caption" in name.lower() or "token" in name.lower()] or found


def _names_images(path: str, source: Source) -> bool:
    """Whether a text file's lines give an image before each caption, unlike one photo's own file."""
    text = files.read_text(path, source.encoding)[:50_000]
    rows = [re.split(r"[\t,;|]", line.strip()) for line in text.splitlines() if line.strip()]
    is_table = columns.mostly(lambda row: len(row) > 1 and any(map(columns.names_photo, row)), rows)
    has_tabs = columns.mostly(lambda line: "\t" in line.strip(), text.strip().splitlines())
    return is_table or has_tabs or bool(len(rows) > 1 and lines.recognise(text, source))


def _folders_but_splits(name: str) -> tuple[str, ...]:
    return tuple(folder for folder in posixpath.dirname(name).split("/") if not splits.named_in(folder))
