"""What the metrics do not say of a set of captions: how long, varied, new and well formed they are."""

import unicodedata
from collections.abc import Mapping, Sequence, Set

from tfrecords_tools.text.word_lists import BAD_ENDINGS, FUNCTION_WORDS

_SHOWN = {
    "images": ("Images", ",.0f"),
    "exact_match": ("Exact matches", ".1%"),
    "length": ("Words per caption", ".1f"),
    "distinct_captions": ("Distinct captions", ",.0f"),
    "distinct_words": ("Distinct words", ",.0f"),
    "copied": ("Copied from training", ".1%"),
    "repeats": ("Repeat a content word", ".1%"),
    "bad_endings": ("Bad endings", ".1%"),
    "constant_Bleu_4": ("Constant BLEU-4", ".1f"),
    "constant_CIDEr": ("Constant CIDEr", ".1f"),
}
LABELS = tuple(label for label, _ in _SHOWN.values())


def describe(
    captions: Sequence[Sequence[str]], training: Set[tuple[str, ...]] | None, english: bool = True
) -> dict[str, float]:
    """Computes the statistics of tokenized captions.

    Args:
        captions: Each caption's words.
        training: The training captions' words. Without them, `copied` is left out.
        english: If false, `repeats` is left out, since only English function words are known.

    Returns:
        The statistics by their JSON keys.
    """
    count = len(captions)
    statistics = {
        "length": sum(map(len, captions)) / count,
        "distinct_captions": len(set(map(tuple, captions))),
        "distinct_words": len({word for words in captions for word in words}),
        "bad_endings": sum(words[-1] in BAD_ENDINGS for words in captions if words) / count,
    }
    if english:
        statistics["repeats"] = sum(map(_repeats_a_content_word, captions)) / count
    if training is not None:
        statistics["copied"] = sum(tuple(words) in training for words in captions) / count
    return statistics


def exact_match(captions: Sequence[str], references: Sequence[Sequence[str]]) -> float:
    """The share of captions that are one of their image's references, with its case and punctuation."""

    def as_read(text: str) -> list[str]:
        return unicodedata.normalize("NFC", text).split()

    pairs = zip(captions, references, strict=True)
    return sum(as_read(caption) in map(as_read, truth) for caption, truth in pairs) / len(captions)


def labelled(statistics: Mapping[str, float]) -> dict[str, str]:
    """The statistics as a table shows them, with scores × 100."""
    shown = {key: 100 * x if key.startswith("constant_") else x for key, x in statistics.items()}
    return {label: format(shown[key], form) for key, (label, form) in _SHOWN.items() if key in shown}


def _repeats_a_content_word(words: Sequence[str]) -> bool:
    content = [word for word in words if word not in FUNCTION_WORDS]
    return len(set(content)) < len(content)
