"""Reads the text formats of GloVe, word2vec and fastText: a word and its numbers on each line."""

import io
from collections.abc import Collection

import numpy as np

from tfrecords_tools.io import files, paths
from tfrecords_tools.io.errors import UserError, require

_MAX_LINE = 2**20  # Characters. A line of 4,096 numbers has a twentieth of that.


def read(path: str, words: Collection[str]) -> dict[str, np.ndarray]:
    """The vectors of those of the lower-case `words` that a UTF-8 file has. The file is streamed.

    A word that the file has only with capitals takes the first such vector.
    """
    wanted, found, width = set(words), {}, 0
    with io.TextIOWrapper(files.open_bytes(paths.expand(path)), "utf-8-sig", errors="replace") as file:
        for number, line in enumerate(iter(lambda: file.readline(_MAX_LINE), ""), 1):
            fields = [*filter(None, line.rstrip("\n").replace("\t", " ").split(" "))]  # No other white space.
            # word2vec's files begin with their sizes.
            is_header = not width and len(fields) == 2 and all(map(str.isdecimal, fields))
            if not fields or is_header:
                continue
            word, is_first = fields[0].lower(), not width
            width = width or len(fields) - 1
            if is_first or (word in wanted and (word not in found or word == fields[0])):
                vector = _vector(fields, width, f"Line {number:,} of {path}")
                if word in wanted and len(fields) == width + 1:  # A longer line is a phrase with spaces.
                    found[word] = vector
    require(found, f"{path} has no vector for any word of the vocabulary. Give --word_vectors another file.")
    return found


def _vector(fields: list[str], width: int, where: str) -> np.ndarray:
    try:
        vector = np.array(fields[1:][-width:], np.float32)
    except ValueError:
        vector = np.zeros(0, np.float32)
    if not width or len(vector) != width or not np.isfinite(vector).all():
        raise UserError(
            f"{where} is not a word and its numbers. Give --word_vectors a whole text file in UTF-8: "
            "unpack an archive, and save word2vec's binary format as text."
        )
    return vector
