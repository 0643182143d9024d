"""The names that a model may write besides its vocabulary, each with SigLIP's vector for it."""

import dataclasses
import io
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

from tfrecords_tools.io import files, paths, storage
from tfrecords_tools.io.errors import UserError, require
from tfrecords_tools.text.pieces import single_spaced

FILE = "lexicon.npz"  # In a run folder or an export.
MAX_NAMES, MAX_CHARACTERS = 20_000, 200

OWN_PRIOR = 3.0  # In logits. A user's own name wins over a general one that is about as likely.

# A thing takes the place of a thing, and a place that of a place. A picture's kind is its whole caption. A
# person is only looked for.
Kind = Literal["thing", "place", "picture", "person"]


class Name(NamedTuple):
    noun: str  # "broccoli"
    article: str  # "a"
    singular: str  # "serving of broccoli"
    plural: str  # "servings of broccoli"
    kind: Kind
    prior: float  # Added to SigLIP's logit, so that the word that people use wins a near tie.
    is_common: bool = False  # Whether the decoder's training captions often hold it.
    is_own: bool = False  # Whether it comes from a user's file.

    @classmethod
    def of(cls, noun: str, kind: Kind = "thing", prior: float = 0.0, counted_as: str = "") -> "Name":
        """Inflects a noun, or the phrase that makes it countable."""
        import inflect

        english, singular = inflect.engine(), counted_as or noun
        return cls(
            noun, english.a(singular).split()[0].lower(), singular, english.plural_noun(singular), kind, prior
        )


@dataclasses.dataclass(frozen=True, eq=False)
class Lexicon:
    """Names, with their vectors [N, C]."""

    names: Sequence[Name]
    vectors: np.ndarray
    calibration: Sequence[float] = ()  # The coefficients of `confidence`, if they were fitted to the model.
    unwritten: int = 0  # So many of the first names are only compared with the others, and never written.

    @classmethod
    def read(cls, path: str) -> "Lexicon":
        content = files.read_bytes(path)
        try:
            with np.load(io.BytesIO(content), allow_pickle=False) as stored:
                names = map(Name._make, zip(*(stored[field].tolist() for field in Name._fields), strict=True))
                rest = stored["calibration"].tolist(), int(stored["unwritten"])
                return cls([*names], stored["vectors"].astype(np.float32), *rest)
        except Exception as error:  # NumPy and zipfile raise many kinds.
            raise UserError(f"{path} is damaged ({error}). Restore it from a copy.") from None

    def save(self, path: str) -> None:
        arrays: dict[str, Any] = dict(zip(Name._fields, zip(*self.names, strict=True), strict=True))
        arrays |= {"calibration": self.calibration, "unwritten": self.unwritten}
        np.savez_compressed(content := io.BytesIO(), vectors=self.vectors.astype(np.float16), **arrays)
        storage.write_bytes(path, content.getvalue())

    def with_own_names(self, nouns: Sequence[str]) -> "Lexicon":
        """Adds a user's names. This runs SigLIP's text tower."""
        from tfrecords_tools.encoders import siglip_text

        names = [Name.of(noun, prior=OWN_PRIOR)._replace(is_own=True) for noun in nouns]
        vectors = np.concatenate([self.vectors, siglip_text.embed([*map(prompt, names)])])
        return dataclasses.replace(self, names=[*self.names, *names], vectors=vectors)


def prompt(name: Name) -> str:
    """The text that SigLIP matches with a photo of the thing."""
    return (
        f"a photo of {name.article} {name.noun}" if name.singular == name.noun else f"a photo of {name.noun}"
    )


def read_names(path: paths.Path) -> list[str]:
    """The names in a user's text file, which has one on each line."""
    path = paths.expand(path)
    names = [*dict.fromkeys(filter(None, map(single_spaced, files.read_text(path, flag=None).splitlines())))]
    require(names, f"{path} holds no names. Write one on each line.")
    require(len(names) <= MAX_NAMES, f"{path} has over {MAX_NAMES:,} names, the limit. Give fewer.")
    for name in names:
        require(
            len(name) <= MAX_CHARACTERS and any(map(str.isalnum, name)),
            f"{path}: {name[:40]!r} is no name of up to {MAX_CHARACTERS} characters. Write one a line.",
        )
    return names
