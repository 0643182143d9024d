"""A list of names, each with SigLIP's vector for it. A folder holds it as a table and an array."""

import dataclasses
import io
import os
import re
from collections.abc import Collection, Sequence
from typing import Literal, NamedTuple

import numpy as np

from tfrecords_tools.io import files, storage
from tfrecords_tools.io.errors import UserError

NAMES_FILE, VECTORS_FILE = "lexicon.tsv", "lexicon.npy"

# A user's own name is favoured in the retrieval. A distractor competes there, and is never written.
Role = Literal["general", "own", "distractor"]


class Name(NamedTuple):
    singular: str  # Empty for a name that is a plural, such as "scissors".
    plural: str  # Empty for a name that was typed with "the".
    article: str  # Of the singular.
    role: Role = "general"

    @classmethod
    def of(cls, typed: str, singulars: Collection[str] = ()) -> "Name":
        """The forms of a name as it was typed. `singulars` are known nouns, which tell "bus" from "skis"."""
        import inflect

        english = inflect.engine()
        parts = re.fullmatch(r"(?:(an?|the) )?(.*?)([^\W_]+)( of .*|[\W_]*)", typed, re.IGNORECASE)
        assert parts
        article, before, head, after = parts.groups("")
        noun, word = before + head + after, head.lower()
        if article.lower() == "the":
            return cls(noun, "", "the")
        stem = english.singular_noun(word) or word
        has_ending = word.endswith("s") and not word.endswith(("ss", "us", "is"))
        if (has_ending or stem in singulars) and word not in singulars and not article:
            return cls("", noun, "")
        plural = english.plural_noun(word) if word.isascii() else word
        if plural == f"{word}s" and word.endswith("s"):
            plural = f"{word}es"
        kept = max(n for n in range(len(word) + 1) if plural.startswith(word[:n])) or 1
        return cls(noun, before + head[:kept] + plural[kept:] + after, english.a(noun).split()[0].lower())

    @property
    def text(self) -> str:
        return self.singular or self.plural

    @property
    def prompt(self) -> str:
        """The text that SigLIP matches with a photo of the thing."""
        return " ".join(filter(None, ["a photo of", self.article, self.text]))


@dataclasses.dataclass(frozen=True, eq=False)
class Lexicon:
    names: Sequence[Name]
    vectors: np.ndarray  # [N, C]

    @classmethod
    def of(cls, names: Sequence[Name]) -> "Lexicon":
        """Runs SigLIP's text tower on the names."""
        from tfrecords_tools.encoders import siglip_text

        return cls(names, siglip_text.embed([name.prompt for name in names]))

    @classmethod
    def read(cls, folder: str) -> "Lexicon":
        table, array = (files.read_bytes(os.path.join(folder, name)) for name in (NAMES_FILE, VECTORS_FILE))
        try:
            names = [Name._make(line.split("\t")) for line in table.decode().splitlines()[1:]]
            vectors = np.load(io.BytesIO(array), allow_pickle=False)
            if len(names) != len(vectors):
                raise ValueError(f"it has {len(names):,} names and {len(vectors):,} vectors")
        except (ValueError, TypeError, EOFError) as error:
            raise UserError(
                f"The lexicon in {folder} is damaged ({error}). Restore it from a copy. "
                "To add names, give --names."
            ) from None
        return cls(names, vectors.astype(np.float32))

    def save(self, folder: str) -> None:
        np.save(array := io.BytesIO(), self.vectors.astype(np.float16))
        storage.write_bytes(os.path.join(folder, VECTORS_FILE), array.getvalue())
        table = "".join("\t".join(row) + "\n" for row in [Name._fields, *self.names])
        storage.write_bytes(os.path.join(folder, NAMES_FILE), table.encode())

    def limited_to(self, captions: Sequence[str] | None) -> "Lexicon":
        """The same names, of which those that no caption holds are distractors. With None, none is."""
        if captions is None:
            return Lexicon([name._replace(role="general") for name in self.names], self.vectors)
        forms = {_words(form) for name in self.names for form in name[:2] if form}
        firsts, lengths, held = {form[0] for form in forms}, {*map(len, forms)}, set[tuple[str, ...]]()
        for words in map(_words, captions):
            starts = (start for start, word in enumerate(words) if word in firsts)
            held |= forms.intersection(words[start : start + n] for start in starts for n in lengths)
        roles: list[Role] = [
            "distractor" if held.isdisjoint(map(_words, n[:2])) else "general" for n in self.names
        ]
        return Lexicon(
            [n._replace(role=role) for n, role in zip(self.names, roles, strict=True)], self.vectors
        )

    def with_own_names(self, typed: Sequence[str]) -> "Lexicon":
        """Adds a user's names, which take the place of any that are spelt alike."""
        singulars = {name.singular.lower().rpartition(" ")[2] for name in self.names}
        own = Lexicon.of([Name.of(text, singulars)._replace(role="own") for text in typed])
        taken = {name.text.lower() for name in own.names}
        kept = [n for n, name in enumerate(self.names) if name.text.lower() not in taken]
        names = [*(self.names[n] for n in kept), *own.names]
        return Lexicon(names, np.concatenate([self.vectors[kept], own.vectors]))


def _words(text: str) -> tuple[str, ...]:
    return tuple(re.findall(r"\w+", text.lower()))
