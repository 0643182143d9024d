"""Reads WordNet 3.0's nouns from the files of Debian's wordnet-base and wordnet-sense-index."""

import collections
import dataclasses
import functools
import pathlib

FOLDER = pathlib.Path("/usr/share/wordnet")
# The lexicographer files that are used here, by their numbers.
_CATEGORIES = {5: "animal", 6: "artifact", 8: "body", 13: "food", 17: "object", 18: "person", 20: "plant"}


@dataclasses.dataclass(frozen=True)
class Synset:
    words: tuple[str, ...]  # The usual one first.
    category: str | None
    hypernyms: tuple[str, ...]  # Offsets.
    is_individual: bool
    usages: tuple[str, ...]  # Offsets of slang, obscenity, trade name and the like.
    gloss: str


class WordNet:
    """`synsets` has the nouns by offset. `senses` has each word's noun synsets, the commonest first."""

    def __init__(self, folder: pathlib.Path = FOLDER) -> None:
        lines = (folder / "data.noun").read_text().splitlines()
        self.synsets = {line[:8]: _synset(line) for line in lines if not line.startswith(" ")}
        self.senses: dict[str, list[str]] = collections.defaultdict(list)
        # How often each word was tagged in the SemCor corpus: by noun synset, as "verb", or as "modifier".
        self.counts: dict[str, collections.Counter[str]] = collections.defaultdict(collections.Counter)
        rows = [line.split() for line in (folder / "index.sense").read_text().splitlines()]
        for key, offset, _, count in sorted(rows, key=lambda row: int(row[2])):
            word, _, kind = key.replace("_", " ").partition("%")
            self.counts[word][{"1": offset, "2": "verb"}.get(kind[0], "modifier")] += int(count)
            if kind.startswith("1"):
                self.senses[word].append(offset)
        self.ancestors = functools.cache(self._ancestors)
        # How many synsets are of each kind, itself included.
        self.kinds = collections.Counter(kind for offset in self.synsets for kind in self.ancestors(offset))

    def is_a(self, offset: str, *kinds: str) -> bool:
        """Whether a synset is one of these kinds, each given as "word.sense", such as "room.1"."""
        named = (kind.partition(".") for kind in kinds)
        return any(self.senses[word][int(sense) - 1] in self.ancestors(offset) for word, _, sense in named)

    def _ancestors(self, offset: str) -> frozenset[str]:
        return frozenset([offset]).union(*map(self.ancestors, self.synsets[offset].hypernyms))


def _synset(line: str) -> Synset:
    head, _, gloss = line.partition(" | ")
    fields = head.split()
    end = 4 + 2 * int(fields[3], 16)
    pointers = [*zip(fields[end + 1 :: 4], fields[end + 2 :: 4], fields[end + 4 :: 4], strict=True)]
    return Synset(
        words=tuple(word.replace("_", " ") for word in fields[4:end:2]),
        category=_CATEGORIES.get(int(fields[1])),
        hypernyms=tuple(offset for symbol, offset, _ in pointers if symbol in ("@", "@i")),
        is_individual=any(symbol == "@i" for symbol, _, _ in pointers),
        usages=tuple(offset for symbol, offset, words in pointers if (symbol, words) == (";u", "0000")),
        gloss=gloss,
    )
