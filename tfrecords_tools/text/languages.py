"""What kind of text a set of captions is, for the tools that are made for one kind."""

import collections
import unicodedata
from collections.abc import Sequence

import regex

_SAMPLE = 5000
# Java's tokenizer drops combining marks, such as Indic vowel signs, and spoils the Turkish İ.
# The three marks that are let through belong to emoji.
_BEYOND_OFFICIAL = regex.compile(r"[^\P{L}\p{Latin}]|[^\P{M}\ufe0e\ufe0f\u20e3]|İ")
_BEYOND_ENGLISH = regex.compile(r"[^\P{L}a-zA-Z]")
_ENGLISH = "a an the of with and is are on at to its his her two"
_OTHER = (
    "ein eine einem einer der das und mit auf un une le les des et dans sur el la los una con en y um uma "
    "com em di il che een het och og med na w z se bir ve yang dan sedang seorang egy ja ang ng sa"
)


def suits_official_tokenizer(captions: Sequence[str]) -> bool:
    """Whether the metrics' Java tokenizer keeps these captions' words: 99% are in plain Latin letters."""
    return _share(_BEYOND_OFFICIAL, captions) <= 0.01


def is_english(captions: Sequence[str]) -> bool:
    """Whether captions look English, judged by their letters and their commonest words."""
    words = collections.Counter(word for caption in _sample(captions) for word in caption.lower().split())
    english, other = (sum(words[word] for word in common.split()) for common in (_ENGLISH, _OTHER))
    return english >= other and (_share(_BEYOND_ENGLISH, captions) <= 0.2 or english > 0.2 * words.total())


def script(captions: Sequence[str]) -> str | None:
    """The script of most of the letters, such as LATIN. None if there are no letters."""
    letters = regex.findall(r"\pL", "".join(captions[:100]))
    names = (unicodedata.name(letter, "").partition(" ")[0] for letter in letters)
    counts = collections.Counter(
        "CJK" if name.startswith(("HIRAGANA", "KATAKANA")) else name for name in names
    )
    return max(counts, key=counts.__getitem__, default=None)


def _share(pattern: regex.Pattern, captions: Sequence[str]) -> float:
    sample = _sample(captions)
    return sum(bool(pattern.search(caption)) for caption in sample) / max(1, len(sample))


def _sample(captions: Sequence[str]) -> Sequence[str]:
    return captions[:: 1 + len(captions) // _SAMPLE]
